"""How well vertebrae are named, against the model-labelled centres of the public scans, and how stably.

Each scan is measured untouched and with each change of `changed_scans`. Names are judged only on scans whose
levels are marked as certain. Exits 1 if the held-out patients miss a target.
"""

import argparse
import json
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.changed_scans import ChangedScan, changed_scans, offset_lps_mm
from benchmarks.public_split import anatomy_groups
from dicom_node.reading.scan import read_scan
from pipeline.anatomy import Anatomy, NoSpine, find_anatomy
from pipeline.imaging.geometry import Floats
from pipeline.imaging.volume import Volume
from pipeline.lesions.place import place_lesion

LEAST_IN_MASK, LEAST_NAMED, LEAST_RIGHT = 0.98, 0.95, 0.98
# A short scan may show no landmark to count from, so no share of its vertebrae has to be named.
MAY_GO_UNNAMED = ("short",)
# A changed or second scan is judged at the vertebrae whose centres lie this far inside it.
INSIDE_MM = 8
COLUMNS = {
    "Centres in the mask": ("in_mask", "centres"),
    "Named": ("named", "certain"),
    "Names that are right": ("right", "named"),
    "Same as untouched": ("same", "compared"),
    "Another name": ("renamed", "compared"),
}


def level_at(anatomy: Anatomy | None, point_lps_mm: Floats) -> str | None:
    """The level that a lesion at a point would get."""
    if anatomy is None or _voxel(anatomy, point_lps_mm) is None:
        return None
    return place_lesion(anatomy, point_lps_mm[None])[0].level


def against_reference(
    anatomy: Anatomy | None, scan: ChangedScan, labels: dict, inside_mm: float
) -> Counter[str]:
    counts: Counter[str] = Counter()
    for vertebra in labels["vertebrae"]:
        centre = scan.moved(np.array([vertebra["x"], vertebra["y"], vertebra["z"]], dtype=float))
        if _depth_in_scan_mm(scan.volume, centre) < inside_mm:
            continue
        voxel = anatomy and _voxel(anatomy, centre)
        counts.update(centres=1, in_mask=int(bool(anatomy and voxel and anatomy.mask[voxel])))
        if labels["levels_certain"]:
            level = level_at(anatomy, centre)
            counts.update(certain=1, named=int(level is not None), right=int(level == vertebra["level"]))
    return counts


def against_first(first: Anatomy, other: Anatomy | None, scan: ChangedScan) -> Counter[str]:
    """Of the first scan's vertebrae, how many have the same name or none in both, and how many two names."""
    counts: Counter[str] = Counter()
    for vertebra in first.vertebrae:
        centre = scan.moved(np.array(vertebra.centre_lps_mm))
        if _depth_in_scan_mm(scan.volume, centre) >= INSIDE_MM:
            levels = {vertebra.level, level_at(other, centre)}
            counts.update(compared=1, same=int(len(levels) == 1), renamed=int(len(levels - {None}) == 2))
    return counts


def measure(folder: Path, case: str, labels: dict) -> Iterator[tuple[str, Counter[str]]]:
    """The name of each condition, and the counts under it."""
    volume = read_scan(sorted((folder / "scans" / case).iterdir())).volume
    first = find_anatomy(volume)
    yield "untouched", against_reference(first, ChangedScan(volume), labels, inside_mm=-np.inf)
    for condition, changed in changed_scans(volume, first, zlib.crc32(case.encode())):
        anatomy = _anatomy_or_none(changed.volume)
        counts = against_reference(anatomy, changed, labels, INSIDE_MM)
        yield condition, counts + against_first(first, anatomy, changed)
    if (folder / "second-scans" / case).is_dir():
        volume = read_scan(sorted((folder / "second-scans" / case).iterdir())).volume
        second = find_anatomy(volume)
        offset_mm = offset_lps_mm(first, second)
        yield "second scan", against_first(first, second, ChangedScan(volume, lambda at: at + offset_mm))


def row(title: str, counts: Counter[str]) -> str:
    cells = [
        f"{counts[part]} of {counts[whole]}" if counts[whole] else "" for part, whole in COLUMNS.values()
    ]
    return f"| {' | '.join([title, *cells])} |"


def meets_targets(condition: str, counts: Counter[str]) -> bool:
    return (
        counts["in_mask"] >= LEAST_IN_MASK * counts["centres"]
        and (condition in MAY_GO_UNNAMED or counts["named"] >= LEAST_NAMED * counts["certain"])
        and counts["right"] >= LEAST_RIGHT * counts["named"]
        and (condition not in ("shifted", "second scan") or counts["same"] == counts["compared"])
    )


def _anatomy_or_none(volume: Volume) -> Anatomy | None:
    try:
        return find_anatomy(volume)
    except NoSpine:
        return None


def _depth_in_scan_mm(volume: Volume, point_lps_mm: Floats) -> float:
    """From a point to the nearer of the scan's first and last slices; negative outside the scan."""
    low_mm, high_mm = volume.geometry.heights_mm[[0, -1]] - point_lps_mm @ volume.geometry.normal
    return float(min(-low_mm, high_mm))


def _voxel(anatomy: Anatomy, point_lps_mm: Floats) -> tuple[int, ...] | None:
    """The voxel of the anatomy's grid that holds a point, if any does."""
    index = np.rint(anatomy.grid.geometry.to_index(point_lps_mm)).astype(int)
    return tuple(index) if np.all((index >= 0) & (index < anatomy.mask.shape)) else None


def main() -> int:
    groups = anatomy_groups()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.anatomy", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scans.json, scans/ and second-scans/")
    parser.add_argument("--only", choices=groups, help="measure one group of patients")
    given = parser.parse_args()
    labels = json.loads((given.folder / "scans.json").read_bytes())

    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    print(f"| Scan | {' | '.join(COLUMNS)} |\n{'| --- ' * (len(COLUMNS) + 1)}|")
    for group in [given.only] if given.only else groups:
        for case in groups[group]:
            for condition, counts in measure(given.folder, case, labels[case]):
                print(row(f"{case}, {condition}", counts), flush=True)
                totals[group, condition] += counts
    for (group, condition), counts in totals.items():
        print(row(f"**All {group}**, {condition}", counts))
    met = [
        meets_targets(condition, counts)
        for (group, condition), counts in totals.items()
        if group == "held-out"
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
