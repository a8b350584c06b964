"""Finding the DICOM series in a folder that may contain other files too."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dicom_node.reading.errors import NotDicom, ReadError
from dicom_node.reading.file_names import is_attribute_file, is_named_as_dicom, name_patterns
from dicom_node.reading.headers.files import DicomFile, open_file
from dicom_node.reading.series.assessment import Assessment, assess_series

# This many files, enough for one large series, keep their parsed dataset to save parsing it again.
_MAX_CACHED_DATASETS = 5000


@dataclass(frozen=True, eq=False)
class FolderSeries:
    files: tuple[DicomFile, ...]
    """Pass these to `read_scan` or `analyse_series`."""

    @cached_property
    def assessment(self) -> Assessment:
        return assess_series([file.header for file in self.files])


@dataclass(frozen=True)
class FolderContents:
    series: tuple[FolderSeries, ...]
    """In order of patient, study and series number."""
    unreadable: dict[Path, str]
    """Files that appear to be DICOM but are too damaged to name their series, each with the reason."""


def find_series(path: Path, *, on_file: Callable[[], None] = lambda: None) -> FolderContents:
    """Group a file, or the files at any depth in a folder, into series by their headers."""
    if not path.exists():
        raise ReadError(f"{path} does not exist")
    path, errors = searched_path(path), list[OSError]()
    contents = group_series(walk_files(path, on_error=errors.append), named=path, on_file=on_file)
    closed = {Path(error.filename): why_not_opened(Path(error.filename), error) for error in errors}
    return FolderContents(contents.series, closed | contents.unreadable)


def searched_path(path: Path) -> Path:
    """A DICOMDIR stands for its folder."""
    return path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path


def why_not_opened(path: Path, error: OSError) -> str:
    return f"{path.name} cannot be opened: {error.strerror}"


def group_series(
    paths: Iterable[Path], *, named: Path | None = None, on_file: Callable[[], None] = lambda: None
) -> FolderContents:
    """Group files into series. `named` is one that the user gave, and so is meant to be DICOM."""
    found: dict[tuple[str, str], list[DicomFile]] = {}
    unreadable: dict[Path, str] = {}
    others: dict[Path, str] = {}
    for count, each in enumerate(paths):
        try:
            file = open_file(each)
        except NotDicom as error:
            others[each] = str(error)
        except OSError as error:
            unreadable[each] = why_not_opened(each, error)
        except ReadError as error:
            unreadable[each] = str(error)
        else:
            key = (file.header.study_uid, file.header.series_uid)
            found.setdefault(key, []).append(file if count < _MAX_CACHED_DATASETS else file.without_dataset())
        on_file()
    patterns = name_patterns(file.path for files in found.values() for file in files)
    unreadable |= {
        each: reason for each, reason in others.items() if each == named or is_named_as_dicom(each, patterns)
    }
    series = [each for files in found.values() for each in _by_patient(files)]
    return FolderContents(tuple(sorted(series, key=_order)), unreadable)


def _by_patient(files: list[DicomFile]) -> list[FolderSeries]:
    """Split one series' files by Patient ID if they have several. An empty ID alone causes no split."""
    patients: dict[str, list[DicomFile]] = {}
    for file in files:
        patients.setdefault(file.header.identity.patient_id, []).append(file)
    groups = patients.values() if len(patients.keys() - {""}) > 1 else [files]
    return [FolderSeries(tuple(group)) for group in groups]


def _order(series: FolderSeries) -> tuple[str, ...]:
    header = series.files[0].header
    number = header.tags.get("SeriesNumber", "").zfill(12)
    return header.identity.patient_id, header.study_date, header.study_uid, number, header.series_uid


def walk_files(
    path: Path,
    *,
    on_error: Callable[[OSError], None] | None = None,
    skip: Callable[[Path], bool] = lambda path: False,
) -> Iterator[Path]:
    """Yield the regular files under `path`, sorted, following links. `skip` applies to folders too."""
    if path.is_file():
        yield path
        return
    seen = {path.resolve()}
    for root, folders, names in os.walk(path, onerror=on_error, followlinks=True):
        # A link may lead back to a folder above it.
        targets = {Path(root, name).resolve(): name for name in sorted(folders) if not skip(Path(root, name))}
        folders[:] = [name for target, name in targets.items() if target not in seen]
        seen |= targets.keys()
        files = (Path(root, name) for name in sorted(names) if not is_attribute_file(name))
        yield from (file for file in files if not skip(file) and file.is_file())
