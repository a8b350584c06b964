"""How well a scan is compared with its prior, on the public patients who have two scans.

All lesions are simulated, but for the focus in hcc-009. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from benchmarks import changed_scans
from benchmarks.markdown import print_heading, print_row
from dicom_node.reading.scan import read_scan
from pipeline.cascade import find_lesions
from pipeline.cases import Case, LabelledScan
from pipeline.comparison import AnalysedScan, compare
from pipeline.evaluation.change import change_metrics, evaluate_change
from pipeline.findings import ChangeKind, Findings
from pipeline.imaging.filters import smooth
from pipeline.imaging.threads import set_thread_count
from pipeline.imaging.volume import AIR_HU, Volume
from pipeline.model import load_model
from pipeline.simulation import find_sites
from pipeline.simulation.diffuse import add_diffuse_sclerosis
from pipeline.simulation.draws import Draws

# The thresholds were set on the other three pairs, and revised once after these two had been measured.
LATE_PAIRS = ("hcc-005", "tcga-bc-a3kf")
SEED = 2027
TARGETS = {"unchanged": 0.95, "new": 0.9, "doubled": 0.9}
LESIONS_PER_DRAW = 12
WITH_FOCUS = "hcc-009"
# Candidates from this score up stand in for real lesions, as the real pairs have only one.
CANDIDATE_SCORE = 0.05
CHANGED = (ChangeKind.NEW, ChangeKind.LARGER, ChangeKind.SMALLER)
LOWER_KV_GAIN, SHARPENING = 1.2, 1.5
model = cache(load_model)


@dataclass(frozen=True)
class Scans:
    folder: Path

    @property
    def with_two(self) -> list[str]:
        return sorted(each.name for each in (self.folder / "second-scans").iterdir())

    def both_ways(self) -> Iterator[tuple[str, AnalysedScan, AnalysedScan]]:
        for patient in self.with_two:
            one, other = (analysed(self.folder / each / patient) for each in ("scans", "second-scans"))
            yield from ((patient, one, other), (patient, other, one))


@cache
def analysed(folder: Path) -> AnalysedScan:
    return analyse(read_scan(sorted(folder.iterdir())).volume)


def analyse(volume: Volume) -> AnalysedScan:
    """With the candidates under the threshold, as a node keeps them."""
    findings = find_lesions(volume, model(), threshold=CANDIDATE_SCORE)
    return AnalysedScan(volume, replace(findings, threshold=model().info.threshold))


def changes(findings: Findings, *, reported: bool) -> Counter[ChangeKind]:
    own = (each for each in findings.lesions if each.is_reported(findings.threshold) == reported)
    return Counter(each.change.kind for each in own if each.change)


def untouched(scans: Scans, _: argparse.Namespace) -> bool:
    """The real pairs as they are, and what comparing them costs."""
    print_heading(
        "Pair, each way round", "Vertebrae", "Agreement", "Marks", "Candidates", "Analysing", "Comparing"
    )
    met = True
    for patient, scan, prior in scans.both_ways():
        # Afresh, as a node has them: nothing of either scan's anatomy is kept.
        analysing = _least_seconds(partial(find_lesions, scan.volume, model()))
        comparing = _least_seconds(lambda: compare(replace(scan), [replace(prior)]))  # noqa: B023
        findings = compare(scan, [prior])
        comparison, marks = findings.comparison, changes(findings, reported=True)
        assert comparison
        print_row(
            patient,
            comparison.refusal or str(sum(each is not None for each in comparison.registrations)),
            f"{comparison.agreement:.2f}",
            _listed(marks + Counter(resolved=len(comparison.resolved))),
            _listed(changes(findings, reported=False)),
            f"{analysing:.2f} s",
            f"{comparing:.2f} s",
        )
        met &= not (comparison.refusal or comparison.resolved or any(marks[kind] for kind in CHANGED))
        met &= comparing <= analysing
        if patient == WITH_FOCUS:
            densest = max(findings.lesions, key=lambda each: each.score)
            met &= (
                densest.place.level == "T12" and getattr(densest.change, "kind", None) is ChangeKind.UNCHANGED
            )
    return met


def lesions(scans: Scans, given: argparse.Namespace) -> bool:
    """Simulated lesions in one scan of each real pair, or in both."""
    cases = [
        Case(
            f"{each}/{patient}",
            patient,
            partial(LabelledScan, analysed(scans.folder / each / patient).volume),
        )
        for patient in scans.with_two
        for each in ("scans", "second-scans")
    ]
    results = evaluate_change(cases, model(), Draws(given.draws, given.seed, lesions=LESIONS_PER_DRAW))
    met = True
    for name, own in (
        ("All five", results),
        (" and ".join(LATE_PAIRS), [each for each in results if each.patient in LATE_PAIRS]),
    ):
        metrics = change_metrics(own)
        assert metrics
        simulated = metrics["simulated"]
        print_heading(
            name, "Lesions", "Marked", "Called right, of those", "All calls", "Volume now over then"
        )
        for course, found in simulated["courses"].items():
            share, ratio = found["right"] / max(found["marked"], 1), found["volume_ratio"]
            print_row(
                course,
                *(str(found[key]) for key in ("lesions", "marked")),
                f"{found['right']} ({share:.1%})",
                _listed(found["calls"]),
                "{1:.2f} ({0:.2f} to {2:.2f})".format(*ratio) if ratio else "",
            )
            met &= own is not results or share >= TARGETS.get(course, 0)
        print(f"\nFaint new lesions: {json.dumps(simulated['faint_new'])}")
        print(f"Other marks in {simulated['comparisons']} comparisons: {_listed(simulated['other_marks'])}")
        print(f"Refused: {len(metrics['refused'])}")
        met &= not metrics["refused"]
    return met


def technique(scans: Scans, given: argparse.Namespace) -> bool:
    """The real pairs with one scan of each altered. Any change that is then reported is false."""
    rng, totals = np.random.default_rng(given.seed), defaultdict[str, Counter[str]](Counter)
    agreement: dict[str, float] = {}
    for patient, scan, other in list(scans.both_ways())[::2]:
        for name, volume in _alterations(other, rng):
            altered = analyse(volume)
            for now, then in ((scan, altered), (altered, scan)):
                findings = compare(now, [then])
                comparison, marks = findings.comparison, changes(findings, reported=True)
                assert comparison
                totals[name].update({str(kind): count for kind, count in marks.items()})
                totals[name].update(resolved=len(comparison.resolved), refused=bool(comparison.refusal))
                agreement[name] = min(agreement.get(name, 1), comparison.agreement)
                if comparison.refusal:
                    print(f"{patient}, {name}: {comparison.refusal}")
    print_heading("One scan altered", "Lowest agreement", "Marks in ten comparisons")
    for name, counts in totals.items():
        print_row(name, f"{agreement[name]:.2f}", _listed(counts))
    return not any(counts["refused"] for counts in totals.values())


def _alterations(scan: AnalysedScan, rng: np.random.Generator) -> Iterator[tuple[str, Volume]]:
    volume, anatomy = scan.volume, scan.anatomy
    yield "5 mm slices", changed_scans.with_thick_slices(volume)
    yield "50 HU more noise", changed_scans.with_noise(volume, changed_scans.LOW_DOSE_NOISE_HU, rng)
    hu = volume.hu.astype(np.float32)
    sharper = hu + SHARPENING * (hu - smooth(hu, (0, 1, 1)))
    yield "A sharp kernel", Volume(sharper.clip(AIR_HU).astype(np.int16), volume.geometry)
    denser = hu + (LOWER_KV_GAIN - 1) * (hu - 50).clip(0)
    yield "Bone 20% denser, as at 100 kV", Volume(denser.astype(np.int16), volume.geometry)
    yield "Bent sideways by 17 degrees", changed_scans.with_scoliosis(volume, anatomy, rng).volume
    diffuse = add_diffuse_sclerosis(
        volume, anatomy, find_sites(volume, anatomy), seed=int(rng.integers(2**31))
    )
    yield "Diffuse sclerosis, which is a true change", diffuse.volume


def strangers(scans: Scans, _: argparse.Namespace) -> bool:
    """Every two scans of different patients, first scans and second alike."""
    folders = sorted(scans.folder.glob("*scans/*/"))
    outcomes, closest = Counter[str](), (0.0, "")
    for at, (one, other) in enumerate(
        pair for pair in combinations(folders, 2) if pair[0].name != pair[1].name
    ):
        one, other = (one, other) if at % 2 else (other, one)
        comparison = compare(analysed(one), [analysed(other)]).comparison
        assert comparison
        outcomes[comparison.refusal or "ACCEPTED"] += 1
        closest = max(closest, (comparison.agreement, f"{one.name} with {other.name}"))
    print_heading("Two different patients", "Pairings")
    for outcome, count in outcomes.most_common():
        print_row(outcome, str(count))
    print(f"\nThe highest agreement is {closest[0]:.2f}, of {closest[1]}.")
    return not outcomes["ACCEPTED"]


def _least_seconds(work: Callable[[], object]) -> float:
    """The processor time of the quicker of two runs."""
    seconds = []
    for _ in range(2):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds)


def _listed(counts: dict) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()) if count) or "none"


def main(arguments: Sequence[str] | None = None) -> int:
    sections = {each.__name__: each for each in (untouched, lesions, technique, strangers)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.change", description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=Path("../shared/ct"), help="holds scans/ and second-scans/"
    )
    parser.add_argument("--only", choices=sections, action="append", help="run only these parts")
    parser.add_argument("--draws", type=int, default=4, help="for each pair, each way round")
    parser.add_argument("--seed", type=int, default=SEED)
    given = parser.parse_args(arguments)
    set_thread_count(1)
    torch.set_num_threads(1)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    missed = [name for name in given.only or sections if not sections[name](Scans(given.folder), given)]
    if missed:
        print(f"\nMissed a target: {', '.join(missed)}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
