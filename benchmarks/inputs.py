"""The scans that the benchmark times. Each is made when a section first asks for it."""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import uid

from dicom_node.datasets.ct_writer import write_ct_series
from dicom_node.reading.headers.files import open_file
from dicom_node.reading.pixels.decoding import decode, encoded_frames
from dicom_node.reading.scan import read_scan
from pipeline.cases import LabelledScan
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Volume

SPLIT = Path(__file__).with_name("public-split.csv")
USUAL, WHOLE_SPINE, SMALL, HELD_OUT = "nsclc-r01-001", "tcga-de-a4ma", "cptac-pda-00189", "kits-00000"
UNCHANGED = ("hcc-009", "crlm-1004")
_PHANTOMS = {USUAL: (10, 1.0), WHOLE_SPINE: (17, 2.5), SMALL: (3, 2.5)}  # Vertebrae, and slice_mm.


@dataclass(frozen=True)
class InputScan:
    name: str
    folder: Path
    """Holds one series and nothing else."""

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.iterdir())

    @property
    def label(self) -> str:
        return f"{self.name}, {len(self.files):,} slices"


@dataclass(frozen=True)
class Inputs:
    """All scans are uncompressed."""

    scans: Path | None
    """The public scans; None puts a phantom in the place of each."""
    kept: Path
    scratch: Path

    def new_folder(self) -> Path:
        """An empty folder, which goes when the run ends."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def usual(self) -> InputScan:
        """About 300 thin slices."""
        return self.expanded(USUAL)

    def small(self) -> InputScan:
        return self.expanded(SMALL)

    def others(self) -> list[InputScan]:
        """The two scans whose pixels are wholly the scanner's, and one more of the test split."""
        return [self.expanded(name) for name in (*UNCHANGED, HELD_OUT)] if self.scans else []

    def expanded(self, case: str) -> InputScan:
        def write(folder: Path) -> None:
            if self.scans:
                _expand(sorted((self.scans / case).iterdir()), folder)
                return
            from pipeline.simulation.phantom import make_phantom

            vertebrae, slice_mm = _PHANTOMS.get(case, (8, 2.5))
            write_ct_series(make_phantom(vertebrae=vertebrae, slice_mm=slice_mm).volume, folder)

        return InputScan(self._name(case), self._made(case, write))

    def with_lesions(self, count: int) -> InputScan:
        """The usual scan with that many simulated lesions."""
        insert = partial(_with_lesions, count=count)
        folder = self._made(f"{USUAL}-{count}-lesions", lambda to: _change(self.usual().files, insert, to))
        return InputScan(f"{self._name(USUAL)} with {count} simulated lesions", folder)

    def with_diffuse_disease(self) -> InputScan:
        """The usual scan with simulated sclerosis of every vertebra."""
        folder = self._made(f"{USUAL}-diffuse", lambda to: _change(self.usual().files, _with_diffuse, to))
        return InputScan(f"{self._name(USUAL)} with simulated diffuse disease", folder)

    def tenfold(self) -> tuple[InputScan, InputScan]:
        """A whole spine interpolated to 3,000 slices; and first, 300 of those from its upper half."""
        large = self._made("3000-slices", lambda to: _interpolate(self.expanded(WHOLE_SPINE).files, 3000, to))

        def write_part(folder: Path) -> None:
            for path in sorted(large.iterdir())[1800:2100]:
                shutil.copy(path, folder)

        name = f"{self._name(WHOLE_SPINE)} interpolated"
        return InputScan(name, self._made("300-of-3000-slices", write_part)), InputScan(name, large)

    def _name(self, case: str) -> str:
        return case if self.scans else "phantom"

    def _made(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = self.kept / ("real" if self.scans else "phantom") / name
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
            write(unfinished)
            unfinished.rename(folder)
        return folder


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    def folder(name: str) -> Path:
        if not Path(name).is_dir():
            parser.error(f"{name} is not a folder")
        return Path(name)

    parser.add_argument(
        "scans", nargs="?", type=folder, metavar="SCANS_FOLDER", help="the scans of public-split.csv"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here for the next run")


@contextmanager
def inputs_of(arguments: argparse.Namespace) -> Iterator[Inputs]:
    with tempfile.TemporaryDirectory(prefix="spinecad-benchmark-") as scratch:
        yield Inputs(arguments.scans, arguments.keep or Path(scratch, "inputs"), Path(scratch))


def _expand(paths: list[Path], folder: Path, added_hu: dict[str, np.ndarray] | None = None) -> None:
    """Each file keeps its scanner's header. `added_hu` is by SOP Instance UID."""
    for path in paths:
        file = open_file(path)
        words = decode(next(encoded_frames(file)), file)
        if added_hu:
            words = words + np.rint(added_hu[file.header.sop_instance_uid] / file.header.frames[0].slope)
        dataset = file.dataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.add_new("PixelData", "OW", words.astype(np.int32).astype("<u2").tobytes())
        dataset.save_as(folder / path.name, enforce_file_format=True)


def _change(paths: list[Path], change: Callable[[Volume], Volume], folder: Path) -> None:
    scan = read_scan(paths)
    uids = [each.header.sop_instance_uid for each in scan.source.slices]
    _expand(paths, folder, dict(zip(uids, change(scan.volume).hu - scan.volume.hu, strict=True)))


def _with_diffuse(volume: Volume) -> Volume:
    from pipeline.anatomy import find_anatomy
    from pipeline.simulation import find_sites
    from pipeline.simulation.diffuse import add_diffuse_sclerosis

    return add_diffuse_sclerosis(volume, find_anatomy(volume), find_sites(volume), seed=0).volume


def _with_lesions(volume: Volume, count: int) -> Volume:
    from pipeline.simulation import find_sites, insert_lesions

    labelled, sites = LabelledScan(volume), find_sites(volume)
    # Not every lesion that is drawn finds room. Those that fill a vertebra would leave little for the rest.
    styles = ("round", "lobulated", "patchy", "ring")
    for seed in range(60):
        if missing := count - len(labelled.lesions):
            labelled = insert_lesions(labelled, seed=seed, count=missing, styles=styles, sites=sites)
    if len(labelled.lesions) < count:
        raise RuntimeError(f"only {len(labelled.lesions)} of {count} lesions found room")
    return labelled.volume


def _interpolate(paths: list[Path], count: int, folder: Path) -> None:
    volume = read_scan(paths).volume
    places = np.linspace(0, len(volume.hu) - 1, count)
    hu = np.empty((count, *volume.hu.shape[1:]), dtype=np.int16)
    for index, place in enumerate(places.tolist()):
        below = min(int(place), len(volume.hu) - 2)
        shares = np.float32([below + 1 - place, place - below])
        hu[index] = np.rint(shares[0] * volume.hu[below] + shares[1] * volume.hu[below + 1])
    old = volume.geometry
    positions = old.to_lps(np.outer(places, [1, 0, 0]))
    step_mm = float(np.ptp(old.heights_mm)) / (count - 1)
    write_ct_series(
        Volume(hu, Geometry(positions, old.row_step_lps_mm, old.column_step_lps_mm, step_mm)), folder
    )
