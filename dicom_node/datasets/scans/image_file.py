"""Reading a NIfTI, NRRD or MetaImage file, and refusing what ITK would read wrongly without a word."""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.names import image_suffix
from dicom_node.datasets.scans.stored_voxels import StoredVoxels

_NOT_UTF_8 = re.compile("[\udc80-\udcff]")


def read_image(path: Path) -> sitk.Image:
    with _opened(path) as reader:
        _require_whole(StoredVoxels.of(path), reader)
        try:
            return reader.Execute()
        except RuntimeError as error:
            raise DatasetError(f"it is truncated or corrupt ({_last_words(error, reader, path)})") from None


def read_image_header(path: Path) -> sitk.ImageFileReader:
    with _opened(path) as reader:
        return reader


def states_no_orientation(header: sitk.ImageFileReader) -> bool:
    """Whether it is NIfTI with neither transform, or NRRD with no space, so that ITK can only guess."""
    keys, codes = header.GetMetaDataKeys(), ("qform_code", "sform_code")
    if header.GetFileName().endswith((".nrrd", ".nhdr")):
        return "NRRD_space" not in keys
    return all(code in keys and header.GetMetaData(code) == "0" for code in codes)


@contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    """A reader that has read the header, through a link with a plain name.

    Given a.nii.gz, ITK takes the voxels from an a.nii beside it. It aborts on a path that is not UTF-8, and
    does not know every suffix in capitals.
    """
    reader = sitk.ImageFileReader()
    try:
        with tempfile.TemporaryDirectory() as folder:
            link = Path(folder, "image" + image_suffix(path))
            if StoredVoxels.of(path).file == path:
                link.symlink_to(path.absolute())
            elif not _NOT_UTF_8.search(path.name):  # Its data files are looked for beside it.
                Path(folder, "source").symlink_to(path.absolute().parent)
                link = Path(folder, "source", path.name)
            else:
                raise DatasetError("its name is not UTF-8 text; rename it")
            reader.SetFileName(str(link))
            try:
                reader.ReadImageInformation()
            except RuntimeError as error:
                said = _last_words(error, reader, path)
                raise DatasetError(f"it cannot be read as an image ({said})") from None
            yield reader
    except OSError as error:
        raise DatasetError(f"it cannot be read: {error.strerror}") from None


def _require_whole(voxels: StoredVoxels, header: sitk.ImageFileReader) -> None:
    """ITK heeds no checksum. In what a short NIfTI file lacks, it leaves whatever the memory held."""
    if not voxels.file.is_file():  # It is missing, as ITK will say, or stands for a list of files.
        return
    size = voxels.checked_size_bytes()
    if header.HasMetaDataKey("vox_offset"):
        values = math.prod(
            int(header.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(header.GetMetaData("dim[0]")))
        )
        expected = float(header.GetMetaData("vox_offset")) + values * int(header.GetMetaData("bitpix")) / 8
        if size < expected:
            raise DatasetError(f"it is truncated: it has {size:,} of {expected:,.0f} bytes")


def _last_words(error: RuntimeError, reader: sitk.ImageFileReader, path: Path) -> str:
    """ITK's message, without its source file and address, or the reason that it takes from errno."""
    said = " ".join(str(error).split("ERROR: ")[-1].replace(reader.GetFileName(), path.name).split())
    return re.sub(r"^\w+\(0x\w+\): | Reason: .*", "", said)
