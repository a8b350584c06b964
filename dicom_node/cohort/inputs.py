"""Finding the scans in a tree of DICOM, NIfTI, NRRD and MetaImage files."""

import stat
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dicom_node.cohort.dicom_files import find_dicom_scans, with_damaged_files
from dicom_node.cohort.input_scan import InputScan, PassedOver
from dicom_node.datasets.scans.names import IMAGE_SUFFIXES, is_label_name
from dicom_node.datasets.scans.stored_voxels import StoredVoxels
from dicom_node.reading.file_names import is_named_as_dicom, name_patterns
from dicom_node.reading.folder import searched_path, walk_files, why_not_opened
from dicom_node.reading.series.eligibility import OWN_RESULT
from dicom_node.reading.series.notes import list_reasons
from dicom_node.results.folder_files import is_written_by_analyze

_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".zst", ".iso")
_OTHER_VOLUMES = (".hdr", ".mnc", ".mgh", ".mgz", ".gipl", ".gipl.gz", ".vtk", ".npy", ".npz", ".h5")
_EMPTY_FOLDER = "a folder with no scan in it"


@dataclass(frozen=True)
class Inputs:
    root: Path
    """The folder that was searched, or the folder of the one file."""
    scans: list[InputScan]
    passed_over: list[PassedOver]
    unreadable: dict[Path, str]
    """Each damaged file or closed folder with its reason, whether or not it belongs to a scan."""


def find_inputs(path: Path, out: Path, on_file: Callable[[], None] = lambda: None) -> Inputs:
    """Search a folder to any depth, or one file. Hidden folders and the results in `out` get no row."""
    path = searched_path(path)
    passed_over: list[PassedOver] = []
    closed: dict[Path, str] = {}
    folders: list[Path] = []

    def note(error: OSError) -> None:
        closed[Path(error.filename)] = why_not_opened(Path(error.filename), error)

    def skip(item: Path) -> bool:
        try:
            is_folder = stat.S_ISDIR(item.stat().st_mode)
        except OSError as error:  # Such as a link to a file that is gone.
            note(error)
            return True
        if is_folder and not item.name.startswith("."):
            folders.append(item)
        return is_folder and item.name.startswith(".")

    images, others, earlier_results = [], [], set()
    for file in walk_files(path, on_error=note, skip=skip):
        name = file.name.lower()
        if is_written_by_analyze(file):
            earlier_results.add(file.parent)
        elif name.endswith(IMAGE_SUFFIXES):
            parts = file.relative_to(path).parts or [name]
            images.append(InputScan(file, _files_of(file), None, any(map(is_label_name, parts))))
        elif name.endswith(_OTHER_VOLUMES):
            passed_over.append(PassedOver(file, "not DICOM, NIfTI (.nii), NRRD or MetaImage"))
        elif name.endswith(_ARCHIVES):
            passed_over.append(PassedOver(file, "an archive, which must be unpacked first"))
        else:
            others.append(file)
    passed_over += [
        PassedOver(folder, OWN_RESULT)
        for folder in sorted(earlier_results)
        if not folder.resolve().is_relative_to(out.resolve())
    ]

    image_files = {file for image in images for file in image.files}
    passed_over = [each for each in passed_over if each.path not in image_files]
    series, damaged = find_dicom_scans((file for file in others if file not in image_files), path, on_file)
    unreadable = closed | damaged
    patterns = name_patterns(file for scan in series for file in scan.files) if closed else set()
    series = with_damaged_files(
        series, [*damaged, *(file for file in closed if is_named_as_dicom(file, patterns))]
    )
    taken = {file for scan in series for file in scan.files} if unreadable else set()
    reasons = defaultdict(list)
    for file, reason in unreadable.items():
        if file not in taken:
            reasons[file.parent if file in damaged and file != path else file].append(reason)
    passed_over += [PassedOver(each, list_reasons(why), skipped=False) for each, why in reasons.items()]
    scans = sorted(series + images, key=lambda scan: scan.path)
    listed = [*(file for scan in scans for file in scan.files), *(each.path for each in passed_over)]
    passed_over += _without_a_row(folders, [*listed, *earlier_results], path, out)
    return Inputs(path if path.is_dir() else path.parent, scans, passed_over, unreadable)


def _without_a_row(folders: list[Path], listed: list[Path], root: Path, out: Path) -> list[PassedOver]:
    """The outermost folders with nothing listed in them: a failed export, or a second link to one folder."""
    innermost = {root, *listed, *(path.parent for path in listed)} & {root, *folders}
    accounted = {each for folder in innermost for each in (folder, *folder.parents)}
    targets, results = {folder.resolve(): folder for folder in accounted}, out.resolve()
    passed_over, searches_out = [], root.resolve().is_relative_to(results)
    for folder in folders:
        target = folder.resolve()
        holds_results = results.is_relative_to(target) or (
            target.is_relative_to(results) and not searches_out
        )
        if folder not in accounted and folder.parent in accounted and not holds_results:
            same = targets.get(target)
            passed_over.append(PassedOver(folder, f"the same folder as {same}" if same else _EMPTY_FOLDER))
    return passed_over


def _files_of(image: Path) -> tuple[Path, ...]:
    """With the file that holds the voxels of a .mhd or .nhdr header."""
    with suppress(OSError):  # Reading the image will say so.
        return tuple(dict.fromkeys([image, StoredVoxels.of(image).file]))
    return (image,)
