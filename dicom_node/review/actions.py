"""What a reader can do in a review. A change is refused unless it names the review's current version.

A review belongs to a study's result, and is reached through any of that result's series.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Connection, Row

from dicom_node.config.settings import Settings
from dicom_node.results.document.marks import Marks
from dicom_node.results.document.result_document import ResultDocument, Verdict
from dicom_node.results.inputs import ResultInput
from dicom_node.results.stored import document_of
from dicom_node.review.errors import ReviewError
from dicom_node.review.helper_process import HelperProcess
from dicom_node.review.scan_cache import cache_folder
from dicom_node.review.state import Review, ReviewedSeries, version_of
from dicom_node.runtime.stores import Stores
from pipeline.findings import Outcome
from pipeline.imaging.geometry import Point
from storage.records import audit, events, instances, results, reviews, studies
from storage.records.audit import Actor

_SCANNER_TAGS = ("Manufacturer", "ManufacturerModelName", "StationName")


class ReviewActions:
    def __init__(self, settings: Settings, stores: Stores) -> None:
        self._settings, self._stores = settings, stores
        self._helper = HelperProcess(settings)

    def close(self) -> None:
        self._helper.close()

    def open(self, series_id: int) -> Review:
        with self._stores.database.reading() as connection:
            current, automatic, row = _rows(connection, series_id)
            # A signed result is made from the images of the result that was reviewed.
            inputs = ResultInput.model_validate(current.input).series
            listed = [(studies.get_series(connection, each.series_id), each.job_input) for each in inputs]
        document = _document(self._stores, automatic.id, automatic.folder)
        # By UID, since a result that a later analysis confirms may list its series in another order.
        places = {each.series_uid: at for at, each in enumerate(document.series)}
        listed.sort(key=lambda pair: places.get(pair[0].series_uid, 0))
        series = tuple(ReviewedSeries(each.id, each.description, used) for each, used in listed)
        return Review(automatic, series, Marks.decode(document, row.draft if row else None), row)

    def decoded_folder(self, review: Review, series_id: int) -> Path:
        """The folder of one of the review's scans. The series is decoded into it if it is not cached."""
        if review.result.outcome == Outcome.NOT_ANALYSED:
            raise ReviewError("this scan was not analysed, so there is nothing to show")
        folder = cache_folder(self._stores.scratch, review.result.folder, series_id)
        if not folder.exists():
            at = review.index_of(series_id)
            job_input, findings = review.series[at].job_input, review.document.series[at].findings
            self._helper.call("dicom_tasks.decode_scan", self._settings, job_input, findings, folder)
        os.utime(folder)
        return folder

    def prepare_for_clicks(self, review: Review, series_id: int) -> None:
        self._helper.start("outlining_tasks.prepare_for_clicks", self.decoded_folder(review, series_id))

    def judge(
        self, actor: Actor, series_id: int, version: str, number: int, verdict: Verdict | None
    ) -> Review:
        review = self.open(series_id)
        with self._changing(review, series_id, version) as connection:
            if not 1 <= number <= len(review.marks.lesions):
                raise ReviewError(f"there is no mark {number}")
            audit.record(connection, actor, "judged a mark", series_id, f"{number}: {verdict or 'undecided'}")
            return _save(connection, review, review.marks.with_verdict(number, verdict))

    def add(self, actor: Actor, series_id: int, version: str, point_lps_mm: Point) -> tuple[Review, int]:
        """Outline and accept the lesion at a point of this series. Returns the review and its number."""
        review = self.open(series_id)
        folder, at = self.decoded_folder(review, series_id), review.index_of(series_id)
        lesion = self._helper.call("outlining_tasks.lesion_at", folder, point_lps_mm)
        if prior := review.document.prior:
            findings = review.document.series[at].findings
            lesion = self._helper.call("outlining_tasks.compared", folder, findings, lesion, prior)
        marks, number = review.marks.with_added(lesion, at)
        with self._changing(review, series_id, version) as connection:
            audit.record(connection, actor, "added a lesion", series_id, f"mark {number}")
            return _save(connection, review, marks), number

    def sign_off(self, actor: Actor, reader: str, series_id: int, version: str) -> Review:
        """Record the sign-off, from which a worker makes the verified result. `reader` is a full name."""
        review = self.open(series_id)
        with self._changing(review, series_id, version) as connection:
            if review.is_signed:
                raise ReviewError(f"{review.signed_by} has already signed this off")
            if undecided := review.marks.undecided:
                numbers = ", ".join(str(each.number) for each in undecided)
                raise ReviewError(f"these have no verdict yet: {numbers}")
            images = [
                image
                for each in review.series
                for image in instances.get_instances(connection, each.job_input.instance_ids)
            ]
            if any(image.lost for image in images):
                raise ReviewError(
                    "stored images are missing or damaged, so no signed result can be made: "
                    "send the study again"
                )
            tally = review.marks.tally()
            reviews.save_draft(connection, review.result, review.marks.encode())
            reviews.sign(
                connection,
                review.result,
                reader=reader,
                organisation=self._settings.review.organisation or self._settings.ae_title,
                scanner=_scanner(images),
                month=time.strftime("%Y-%m"),
                tally=tally,
            )
            summary = f"{tally.accepted} of {tally.reported} accepted, {tally.raised + tally.added} added"
            if diffuse := len(review.document.findings.diffuse_lesions):
                kept = len(review.marks.standing.findings.diffuse_lesions)
                summary += f"; diffuse sclerosis accepted in {kept} of {diffuse} vertebrae"
            for each in review.series:
                events.record(connection, each.series_id, "signed off", f"by {actor.name}: {summary}")
            audit.record(connection, actor, "signed off", series_id, f"result {review.result.id}: {summary}")
            return replace(review, row=reviews.review_of(connection, review.result))

    @contextmanager
    def _changing(self, review: Review, series_id: int, version: str) -> Iterator[Connection]:
        """A transaction with the study locked, in which `review` is still the stored one."""
        with self._stores.database.writing() as connection:
            studies.lock_series(connection, series_id)
            _, automatic, row = _rows(connection, series_id)
            if not version == review.version == version_of(automatic, row):
                raise ReviewError(
                    "the review was changed elsewhere, or the study was analysed again: look at it afresh"
                )
            yield connection


def _rows(connection: Connection, series_id: int) -> tuple[Row, Row, Row | None]:
    """A series' current result, the automatic result that is reviewed, and the review if there is one."""
    current = results.result_of_series(connection, series_id)
    if current is None:
        raise ReviewError(f"job {series_id} has no result to review")
    row = reviews.review_of(connection, current)
    return current, results.get_result(connection, row.result_id) if row else current, row


@lru_cache(maxsize=8)
def _document(stores: Stores, result_id: int, folder: str) -> ResultDocument:
    """The document, cached as every slice needs it. `folder` is in the key because IDs can be reused."""
    return document_of(stores, result_id)


def _save(connection: Connection, review: Review, marks: Marks) -> Review:
    changed = replace(review, marks=marks)
    unsent_changes = changed.signed_by is not None and not changed.is_signed
    reviews.save_draft(connection, review.result, marks.encode(), unsent_changes=unsent_changes)
    return replace(changed, row=reviews.review_of(connection, review.result))


def _scanner(images: list[Row]) -> str:
    tags = images[0].header.get("tags", {}) if images else {}
    return " ".join(filter(None, map(tags.get, _SCANNER_TAGS)))[:200] or "not named"
