"""How well diffuse sclerosis is told from normal marrow on the public scans, and how true its volume is.

All the disease is simulated. The one threshold that is fitted to these patients, `over_ribs_hu`, is chosen
again for each patient from the others. Exits 1 if an untouched scan is called diffuse, or 200 HU is missed.
"""

import argparse
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_heading, print_row
from dicom_node.reading.scan import read_scan
from dicom_node.reading.scan_facts import read_scan_facts
from pipeline.anatomy import find_anatomy
from pipeline.cascade import find_lesions
from pipeline.cases import LabelledScan
from pipeline.imaging.volume import Mask, Volume
from pipeline.lesions.diffuse.sclerosis import SclerosisParameters, judge_sclerosis, typical_marrow_hu
from pipeline.lesions.diffuse.vertebral_bone import SOFT_TISSUE_HU, measure_vertebrae
from pipeline.lesions.diffuse.whole_vertebrae import examine_vertebrae
from pipeline.model import load_model
from pipeline.model.folder import Model
from pipeline.scan_facts import ScanFacts
from pipeline.simulation import find_sites, insert_lesions
from pipeline.simulation.diffuse import DiffuseDisease, add_diffuse_sclerosis
from pipeline.stages.density import measure_density

MARGINS_HU = np.arange(-50, 65, 5)
SHIPPED = MARGINS_HU.tolist().index(SclerosisParameters().over_ribs_hu)
UNTOUCHED, YOUNG = "Untouched", "Untouched, with all bone scaled until marrow is 300 to 320 HU"
YOUNG_HU, SCALED_FROM_HU = 300, 190
DISEASES = {
    "Even, 150 HU added": DiffuseDisease((150, 150), mottle_hu=0),
    "Even, 200 HU added": DiffuseDisease((200, 200), mottle_hu=0),
    "Mottled, 200 HU added": DiffuseDisease((200, 200)),
    "Mottled, 200 to 480 HU added": DiffuseDisease(),
}
MUST_BE_FOUND = list(DISEASES)[1:]
# Osteoporotic, ordinary and dense marrow.
SPREAD_SCANS = ("hcc-005", "lidc-0003", "crlm-1004")
LESION_COUNTS = (1, 12, 24, 48)
SHARES_OF_BONE = (0.2, 0.4, 0.6, 0.8, 1)


@dataclass(frozen=True)
class Verdict:
    patient: str
    condition: str
    marrow_hu: float
    diffuse: Mask
    """From the pixels alone, at each of `MARGINS_HU`."""
    diffuse_with_header: bool
    volume_error: float | None
    """Of the outlines without the cascade's help, as a share of the truth."""


def judge(patient: str, condition: str, scan: LabelledScan, facts: ScanFacts) -> Verdict:
    anatomy = find_anatomy(scan.volume)
    density, vertebrae = measure_density(anatomy), measure_vertebrae(anatomy)

    def diffuse_at(margin_hu: float) -> bool:
        parameters = SclerosisParameters(over_ribs_hu=margin_hu)
        return judge_sclerosis(anatomy, density, vertebrae, ScanFacts(), parameters).diffuse

    least, most = diffuse_at(MARGINS_HU[0]), diffuse_at(MARGINS_HU[-1])
    diffuse = np.array([least if least == most else diffuse_at(each) for each in MARGINS_HU])
    error = None
    if scan.lesions and diffuse[SHIPPED]:
        lesions = examine_vertebrae(scan.volume, anatomy, density).lesions
        error = sum(each.measurements.volume_ml for each in lesions) / _true_ml(scan) - 1
    with_header = judge_sclerosis(anatomy, density, vertebrae, facts).diffuse
    return Verdict(patient, condition, typical_marrow_hu(vertebrae), diffuse, with_header, error)


def verdicts_on(folder: Path) -> Iterator[Verdict]:
    """On one scan as it is, and but for a second scan, as it would be with denser bone and with disease."""
    scan = read_scan(sorted(folder.iterdir()))
    volume, patient, facts = scan.volume, folder.name, read_scan_facts(scan.source.dataset)
    yield (untouched := judge(patient, UNTOUCHED, LabelledScan(volume), facts))
    if folder.parent.name != "scans":
        return
    if untouched.marrow_hu > SCALED_FROM_HU:
        young = LabelledScan(_with_denser_bone(volume, untouched.marrow_hu))
        yield judge(patient, YOUNG, young, replace(facts, age_years=25))
    anatomy, sites = find_anatomy(volume), find_sites(volume)
    for condition, disease in DISEASES.items():
        diseased = add_diffuse_sclerosis(volume, anatomy, sites, disease, seed=zlib.crc32(patient.encode()))
        yield judge(patient, condition, diseased, facts)


def margin_without(patient: str, verdicts: Sequence[Verdict]) -> int:
    """The middle of the margins that make fewest mistakes on the other patients, as an index."""
    mistakes = sum(
        each.diffuse != (each.condition != UNTOUCHED)
        for each in verdicts
        if each.patient != patient and each.condition in (UNTOUCHED, *MUST_BE_FOUND)
    )
    return int(np.median(np.flatnonzero(mistakes == np.min(mistakes))))


def spread(folder: Path, model: Model) -> Iterator[tuple[str, str]]:
    """Each step from one lesion to a wholly sclerotic spine, and what the whole cascade makes of it."""
    volume, seed = read_scan(sorted(folder.iterdir())).volume, zlib.crc32(folder.name.encode())
    anatomy, sites = find_anatomy(volume), find_sites(volume)

    def cell(scan: LabelledScan) -> str:
        findings = find_lesions(scan.volume, model)
        return f"{findings.total_volume_ml:.1f} of {_true_ml(scan):.1f} ml, {findings.pattern}"

    scan, drawn = LabelledScan(volume), 0
    for count in LESION_COUNTS:
        scan, drawn = insert_lesions(scan, seed=seed + count, count=count - drawn, sites=sites), count
        yield f"Lesions drawn: {count}", cell(scan)
    for share in SHARES_OF_BONE:
        disease = DiffuseDisease(share_of_bone=share)
        yield (
            f"Patches in {share:.0%} of bone",
            cell(add_diffuse_sclerosis(volume, anatomy, sites, disease, seed=seed)),
        )


def _true_ml(scan: LabelledScan) -> float:
    return sum(lesion.outline.volume_ml(scan.volume.geometry) for lesion in scan.lesions)


def _with_denser_bone(volume: Volume, marrow_hu: float) -> Volume:
    """All that is over soft tissue, scaled alike: ribs, texture and contrast too."""
    gain = np.float32((YOUNG_HU - marrow_hu) / (marrow_hu - SOFT_TISSUE_HU))
    added_hu = gain * np.clip(volume.hu - SOFT_TISSUE_HU, 0, 1000)
    return Volume(volume.hu + added_hu.astype(np.int16), volume.geometry)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diffuse", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scans/ and second-scans/")
    parser.add_argument("--only", choices=("verdicts", "spread"), help="print one of the two tables")
    given, missed = parser.parse_args(), False

    if given.only != "spread":
        verdicts = [each for folder in sorted(given.folder.glob("*scans/*/")) for each in verdicts_on(folder)]
        margins = {each.patient: margin_without(each.patient, verdicts) for each in verdicts}
        print(f"Margins chosen: {sorted({int(MARGINS_HU[at]) for at in margins.values()})} HU")
        print_heading(
            "Scan", "Called diffuse", "Out of fold", "With age and kV", "Volume error", "Wrong out of fold"
        )
        for condition in (UNTOUCHED, YOUNG, *DISEASES):
            own = [each for each in verdicts if each.condition == condition]
            as_shipped = [bool(each.diffuse[SHIPPED]) for each in own]
            called = [bool(each.diffuse[margins[each.patient]]) for each in own]
            wrong = [
                each.patient
                for each, call in zip(own, called, strict=True)
                if call != (condition in DISEASES)
            ]
            errors = [each.volume_error for each in own if each.volume_error is not None]
            print_row(
                condition,
                f"{sum(as_shipped)} of {len(own)}",
                f"{sum(called)} of {len(own)}",
                f"{sum(each.diffuse_with_header for each in own)} of {len(own)}",
                f"{min(errors):+.0%} to {max(errors):+.0%}, median {np.median(errors):+.0%}"
                if errors
                else "",
                ", ".join(wrong),
            )
            missed |= bool(wrong) and condition in (UNTOUCHED, *MUST_BE_FOUND)
    if given.only != "verdicts":
        model = load_model()
        columns = [dict(spread(given.folder / "scans" / name, model)) for name in SPREAD_SCANS]
        print_heading("Reported of true volume", *SPREAD_SCANS)
        for step in columns[0]:
            print_row(step, *(column[step] for column in columns))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
