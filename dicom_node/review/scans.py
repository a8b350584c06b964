"""A review's pixels: its decoded scans, and the outlines that the helper process makes on them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dicom_node.config.settings import Settings
from dicom_node.review.errors import ReviewError
from dicom_node.review.helper_process import HelperProcess
from dicom_node.review.scan_cache import OVERVIEW_FILE, cache_folder, note_use
from dicom_node.review.state import Review
from dicom_node.runtime.stores import Stores
from pipeline.findings import Lesion, Outcome


class ReviewScans:
    """A series is named by its index in the review."""

    def __init__(self, settings: Settings, stores: Stores) -> None:
        self._settings, self._stores = settings, stores
        self._helper = HelperProcess(settings)

    def close(self) -> None:
        self._helper.close()

    def decoded_folder(self, review: Review, at: int) -> Path:
        """The folder of one of the review's scans. The series is decoded into it if it is not cached."""
        if review.result.outcome == Outcome.NOT_ANALYSED:
            raise ReviewError("this scan was not analysed, so there is nothing to show")
        folder = cache_folder(self._stores.scratch, review.result.folder, review.series[at].series_id)
        if not folder.exists():
            job_input, findings = review.series[at].job_input, review.document.series[at].findings
            self._helper.call("dicom_tasks.decode_scan", self._settings, job_input, findings, folder)
        note_use(folder)
        return folder

    def overview(self, review: Review, at: int) -> Path:
        """The picture of the spine, with the levels as the reader counts them."""
        folder = self.decoded_folder(review, at)
        if (count := review.marks.count) is None:
            return folder / OVERVIEW_FILE
        path = folder / f"{count.vertebra}-{count.level}-{OVERVIEW_FILE}"
        if not path.exists():
            self._helper.call("cache_filling.draw_overview", review.marks.corrected.series[at].findings, path)
        return path

    def prepare_for_clicks(self, review: Review, at: int) -> None:
        self._helper.start("outlining_tasks.prepare_for_clicks", self.decoded_folder(review, at))

    def outlined(self, review: Review, at: int, task: str, *arguments: Any) -> Lesion:
        """The lesion that one of `outlining_tasks` gives, compared with the prior if there is one."""
        folder, document = self.decoded_folder(review, at), review.document
        lesion: Lesion = self._helper.call(f"outlining_tasks.{task}", folder, *arguments)
        if document.prior is None or lesion.change:
            return lesion
        findings = document.series[at].findings
        lesion = self._helper.call("outlining_tasks.compared", folder, findings, lesion, document.prior)
        before = review.marks.outlined.get(lesion.number)
        if before and before.change and lesion.change:
            # Another outline leaves it the same lesion, found in the same way.
            change = replace(
                lesion.change,
                prior_number=lesion.change.prior_number or before.change.prior_number,
                marked_by_comparison=before.change.marked_by_comparison,
            )
            return replace(lesion, change=change)
        return lesion
