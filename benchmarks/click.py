"""How well a reader's click outlines the simulated lesions that the model missed in the public scans.

Each lesion gets one click at a random point of its inner part, and for comparison one at its very middle.
A refused click has a Dice of 0. Untouched marrow and discs are clicked too, and should be refused.
Exits 1 if the median Dice of the first clicks is under the target.
"""

import argparse
import csv
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks.markdown import print_heading, print_row
from dicom_node.reading.scan import read_scan
from dicom_node.results.document.findings_codec import LEAST_SCORE
from pipeline.anatomy.vertebra_labels import label_points, voxels_of
from pipeline.cascade import find_lesions
from pipeline.cases import KnownLesion, LabelledScan
from pipeline.evaluation.matching import match_findings
from pipeline.findings import Lesion
from pipeline.imaging.geometry import Geometry, Point, rounded_point
from pipeline.imaging.volume import Outline, Volume
from pipeline.lesions.from_click import ClickableScan, NoOutline
from pipeline.lesions.source_outline import nearest_inside
from pipeline.model import load_model
from pipeline.model.folder import Model
from pipeline.simulation import Sites, find_sites, insert_lesions

TARGET_DICE = 0.7
SPINE_PER_LESION_MM = 20
# An outline has leaked if more than this share of it lies further than that from the lesion.
LEAKED_SHARE, LEAKED_MM = 0.2, 3
NORMAL_CLICKS = 10
FAINT_HU = 200
SITES = {
    "Body": ("body", "cortex", "endplate"),
    "Pedicle, arch or process": ("pedicle", "arch", "process"),
    "Sacrum": ("sacrum",),
}


@dataclass(frozen=True, eq=False)
class Trial:
    known: KnownLesion
    dice: float
    leaked: bool
    refused: bool
    on_candidate: bool
    dice_from_middle: float


def missed_lesions(scan: LabelledScan, model: Model) -> tuple[list[KnownLesion], list[Lesion]]:
    """The lesions of 0.3 ml or more that get no mark, and the candidates that a review would hide."""
    found, threshold = find_lesions(scan.volume, model, threshold=LEAST_SCORE).lesions, model.info.threshold
    marks = [each for each in found if each.is_reported(threshold)]
    matches = match_findings(scan, [each.centre_lps_mm for each in marks])
    missed = [
        scan.lesions[at]
        for at in np.flatnonzero(matches.counted & ~matches.hits.any(axis=0))
        # One inside a mark's outline, as in diffuse sclerosis, needs no click.
        if sum(scan.lesions[at].outline.shared_voxels(each.outline) for each in marks)
        < scan.lesions[at].outline.mask.sum() / 2
    ]
    return missed, [each for each in found if not each.is_reported(threshold)]


def inner_point(outline: Outline, geometry: Geometry, rng: np.random.Generator) -> Point:
    """A random voxel of those that lie at least half as deep in an outline as its deepest."""
    depth_mm = ndimage.distance_transform_edt(np.pad(outline.mask, 1), geometry.spacing_zyx_mm)
    voxel = rng.choice(np.argwhere(depth_mm >= depth_mm.max() / 2)) - 1 + outline.corner_zyx
    return rounded_point(geometry.to_lps(voxel))


def middle_point(outline: Outline, geometry: Geometry) -> Point:
    return rounded_point(nearest_inside(outline, geometry, outline.points_lps_mm(geometry).mean(axis=0)))


def dice(found: Lesion | None, truth: Outline) -> float:
    if found is None:
        return 0
    return float(2 * found.outline.shared_voxels(truth) / (found.outline.mask.sum() + truth.mask.sum()))


def has_leaked(outline: Outline, truth: Outline, geometry: Geometry) -> bool:
    away_mm, _ = KDTree(truth.points_lps_mm(geometry)).query(outline.points_lps_mm(geometry))
    return bool(np.mean(away_mm > LEAKED_MM + 1e-6) > LEAKED_SHARE)


def click(scan: ClickableScan, point: Point, candidates: Sequence[Lesion] = ()) -> Lesion | None:
    with suppress(NoOutline):
        return scan.lesion_at(point, candidates)
    return None


def trials_in(volume: Volume, sites: Sites, model: Model, seed: int) -> Iterator[Trial]:
    count, rng = round(sites.examined_mm / SPINE_PER_LESION_MM), np.random.default_rng(seed)
    scan = insert_lesions(LabelledScan(volume), seed=seed, count=count, sites=sites)
    missed, candidates = missed_lesions(scan, model)
    if not missed:
        return
    clickable, geometry = ClickableScan.on(scan.volume), volume.geometry
    for known in missed:
        truth = known.outline
        found = click(clickable, inner_point(truth, geometry, rng), candidates)
        yield Trial(
            known,
            dice(found, truth),
            leaked=found is not None and has_leaked(found.outline, truth, geometry),
            refused=found is None,
            on_candidate=found is not None and found.number > 0,
            dice_from_middle=dice(click(clickable, middle_point(truth, geometry), candidates), truth),
        )


def normal_points(scan: ClickableScan, seed: int) -> Iterator[tuple[str, Point]]:
    """Random points in the discs and in the marrow of the bodies, clear of cortex and endplates."""
    anatomy, rng = scan.anatomy, np.random.default_rng(seed)
    inside_bodies = anatomy.examined_mask & ~anatomy.sacrum & (anatomy.body_depth_mm > 5)
    voxels = rng.choice(voxels_of(inside_bodies), 2000)
    from_endplate_mm = label_points(anatomy, voxels).from_endplate_mm
    for tissue, where in (("Marrow", from_endplate_mm > 3), ("Disc", from_endplate_mm < -2)):
        for point in anatomy.grid.geometry.to_lps(voxels[where][:NORMAL_CLICKS]):
            yield tissue, rounded_point(point)


def print_trials(name: str, trials: Sequence[Trial]) -> None:
    if trials:
        low, median, high = np.percentile([each.dice for each in trials], [25, 50, 75])
        print_row(
            name,
            str(len(trials)),
            f"{median:.2f} ({low:.2f} to {high:.2f})",
            f"{np.mean([each.leaked for each in trials]):.0%}",
            str(sum(each.refused for each in trials)),
            f"{np.median([each.dice_from_middle for each in trials]):.2f}",
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.click", description=__doc__)
    parser.add_argument("scans", type=Path, help="holds a folder of DICOM files for each public patient")
    parser.add_argument("--split", choices=("train", "validation", "test"), default="test")
    parser.add_argument("--rounds", type=int, default=3, help="how often each scan gets new lesions")
    parser.add_argument("--seed", type=int, default=1)
    given, model = parser.parse_args(), load_model()

    trials: list[Trial] = []
    refused: dict[str, list[bool]] = {"Marrow": [], "Disc": []}
    for row in csv.DictReader(Path(__file__).with_name("public-split.csv").read_text().splitlines()):
        if row["split"] != given.split:
            continue
        untouched = ClickableScan.on(read_scan(sorted((given.scans / row["case"]).iterdir())).volume)
        sites = find_sites(untouched.volume, untouched.anatomy)
        seed = zlib.crc32(f"{row['case']} {given.seed}".encode())
        for turn in range(given.rounds):
            trials += trials_in(untouched.volume, sites, model, seed + turn)
        for tissue, point in normal_points(untouched, seed):
            refused[tissue].append(click(untouched, point) is None)

    print_heading(
        "Missed lesions", "Number", "Median Dice (quartiles)", "Leaked", "Refused", "From the middle"
    )
    print_trials("All", trials)
    for name, named in SITES.items():
        print_trials(name, [each for each in trials if each.known.site in named])
    faint = [each for each in trials if (each.known.contrast_hu or 0) < FAINT_HU]
    print_trials(f"Under {FAINT_HU} HU added", faint)
    print_trials(f"{FAINT_HU} HU or more added", [each for each in trials if each not in faint])
    print_trials("On a hidden candidate", [each for each in trials if each.on_candidate])
    print()
    for tissue, answers in refused.items():
        print(f"{tissue}, untouched: {sum(answers)} of {len(answers)} clicks refused")
    return int(not trials or np.median([each.dice for each in trials]) < TARGET_DICE)


if __name__ == "__main__":
    sys.exit(main())
