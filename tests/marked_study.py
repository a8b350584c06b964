"""Studies with lesions placed by hand, taken through the real index, planner and result builder."""

from dataclasses import replace

import numpy as np
from pydicom.uid import generate_uid

from dicom_node.reading.job_input import JobInput
from dicom_node.reading.stored import read_stored
from dicom_node.results.document.findings_codec import encode_findings
from dicom_node.service.processes.building import Builder
from pipeline.findings import Place, Vertebra
from storage.queues import builds, jobs
from tests.dicom_node.planning.bench import INCOMPLETE_S, Bench
from tests.dicom_node.results.examples import ball, findings_of
from tests.storage.rows import table
from tests.tiny_ct import tiny_series

LEVELS = {"L3": 15, "L2": 45, "L1": 75, "T12": 105, "T11": 135, "T10": 165, "T9": 195, "T8": 225}
"""The height of each vertebra's centre in millimetres."""
CHEST_MM, ABDOMEN_MM = (90, 240), (0, 150)
"""The ranges of the two series. Both show T11 and T12."""
MARROW_HU, VERTEBRA_ML = 140, 10


def _region(level):
    return "lumbar" if level.startswith("L") else "thoracic"


class MarkedStudy(Bench):
    radius_mm = 8
    """Of the lesions that the next analysis finds."""

    def __init__(self, folder, data=None, **settings):
        super().__init__(data or folder / "data", **settings)
        self._folder, self._found, self.has_console = folder, {}, False
        self._study = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}

    def add_series(self, range_mm, lesions=(), *, hu=500, diffuse=(), attributes=(), late=0, **findings):
        """Send a series in which the worker will find a lesion at each of these levels.

        At those of them that are also in `diffuse`, it stands for diffuse sclerosis. So many of the
        lowest images as `late` says are not sent.
        """
        number, (low, high) = len(self._found) + 1, range_mm
        series = tiny_series(
            self._folder / f"ct-{number}",
            (high - low) // 5,
            slice_mm=5,
            from_mm=low,
            **{"SeriesNumber": number, **self._study, **dict(attributes)},
        )
        self._found[number] = lesions, hu, diffuse, findings
        self.send(series.files[late:])
        return series

    def work(self):
        """Do every job and build, as a worker would."""
        self.wait(INCOMPLETE_S)
        while job := jobs.claim(self.database, self.planner.model, 60):
            scan = read_stored(self.stores, JobInput.model_validate(job.input))
            with self.database.writing() as connection:
                jobs.finish(connection, job, encode_findings(self._findings(scan)))
                build = builds.claim_after(connection, job.lease, job.series_id, 60)
            self.build(build)
        self.build()

    def build(self, claimed=None):
        if not claimed:
            self.wait(0)
        while build := claimed or builds.claim(self.database, 60):
            Builder(self.planner.settings, self.stores, 0.5, lambda: self.has_console).run(build, {})
            claimed = None
            self.wait(0)

    def stored_images(self, series_id):
        rows = (row for row in table(self.database, "instances") if row.series_id == series_id)
        return [self.stores.files.root / row.file for row in rows]

    def _findings(self, scan):
        levels, hu, diffuse, others = self._found[scan.source.dataset.SeriesNumber]
        volume, heights = scan.volume, scan.volume.geometry.heights_mm
        outlines = [
            ball(volume, (int(np.searchsorted(heights, LEVELS[each])), 8, 8), self.radius_mm, hu)
            for each in levels
        ]
        in_view = [(level, z) for level, z in reversed(LEVELS.items()) if heights[0] < z < heights[-1]]
        found = findings_of(
            volume,
            outlines,
            [Place(level, _region(level), "left", "body") for level in levels],
            vertebrae=tuple(
                Vertebra((32, 32, z), level, _region(level), MARROW_HU, VERTEBRA_ML) for level, z in in_view
            ),
            canal_lps_mm=tuple((32, 44, z) for z in heights.tolist()),
        )
        indices = {level: at for at, (level, _) in enumerate(in_view)}
        lesions = tuple(
            replace(lesion, vertebra_index=indices.get(level), diffuse=level in diffuse)
            for lesion, level in zip(found.lesions, levels, strict=True)
        )
        return replace(found, lesions=lesions, **others)
