"""The change of a lesion that a reader adds, going by what the result keeps of its prior."""

from dataclasses import replace

import numpy as np

from dicom_node.results.document.prior import Prior
from dicom_node.results.document.result_document import lies_at
from dicom_node.results.pictures.reformats import sample
from pipeline.comparison import AnalysedScan, compare
from pipeline.findings import Change, ChangeKind, Findings, Lesion
from pipeline.imaging.geometry import UNIT_CORNERS
from pipeline.imaging.volume import AIR_HU, Volume

# What is not kept of the prior looks like air, and would make a lesion new. It must end this far from it.
KEPT_AROUND_MM = 3
_DARKEST_KEPT_HU = AIR_HU + 30


def change_of_added(volume: Volume, findings: Findings, lesion: Lesion, prior: Prior) -> Change:
    """`findings` are those of the series on which the lesion is outlined."""
    kept = {at: spine for at, spine in enumerate(prior.spines) if spine}
    compared = compare(
        AnalysedScan(volume, replace(findings, lesions=(lesion,))),
        [AnalysedScan(spine.volume, spine.findings) for spine in kept.values()],
    )
    change = next(each.change for each in compared.lesions if each.outline is lesion.outline)
    if change is None or change.registration is None:
        return change or Change(ChangeKind.NOT_COMPARED, reason="its vertebra could not be registered")
    registration = replace(change.registration, prior_series=list(kept)[change.registration.prior_series])

    then = kept[registration.prior_series].volume
    corners_mm = KEPT_AROUND_MM * (2 * UNIT_CORNERS - 1) * (1, 1, 0)
    there = registration.to_prior(lesion.outline.points_lps_mm(volume.geometry)[:, None] + corners_mm)
    if np.mean(sample(then, there, then.geometry.to_index(there)) < _DARKEST_KEPT_HU) > 0.1:
        return Change(ChangeKind.NOT_COMPARED, reason="outside what is kept of the prior scan")

    numbers = (
        number
        for number, old in prior.lesions.items()
        if change.kind is not ChangeKind.NEW
        and old.series_index == registration.prior_series
        and lies_at(lesion, findings, registration.from_prior(old.centre_lps_mm))
    )
    return replace(change, registration=registration, prior_number=next(numbers, None))
