"""Reading a NIfTI, NRRD or MetaImage file."""

import gzip
import math
import re
import zlib
from pathlib import Path

import SimpleITK as sitk

from dicom_node.datasets.problems import DatasetError

_CHUNK_BYTES = 1 << 20


def read_image(path: Path) -> sitk.Image:
    reader = read_image_header(path)
    if reader.HasMetaDataKey("vox_offset"):
        _require_whole_nifti(path, reader)
    try:
        return reader.Execute()
    except RuntimeError as error:
        raise DatasetError(f"it is truncated or corrupt ({_last_words(error)})") from None


def read_image_header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise DatasetError(f"it cannot be read as an image ({_last_words(error)})") from None
    return reader


def states_no_orientation(header: sitk.ImageFileReader) -> bool:
    """Whether it is a NIfTI file with neither of the two transforms, so that ITK can only guess."""
    codes = ("qform_code", "sform_code")
    return all(header.HasMetaDataKey(code) and header.GetMetaData(code) == "0" for code in codes)


def _require_whole_nifti(path: Path, header: sitk.ImageFileReader) -> None:
    """ITK reads a short NIfTI file without a word, and leaves in the rest whatever the memory held."""
    values = math.prod(
        int(header.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(header.GetMetaData("dim[0]")))
    )
    expected = float(header.GetMetaData("vox_offset")) + values * int(header.GetMetaData("bitpix")) / 8
    size = path.stat().st_size
    if path.suffix.lower() == ".gz":
        try:
            with gzip.open(path) as file:
                size = sum(map(len, iter(lambda: file.read(_CHUNK_BYTES), b"")))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DatasetError(f"it is truncated or corrupt ({error})") from None
    if size < expected:
        raise DatasetError(f"it is truncated: it has {size:,} of {expected:,.0f} bytes")


def _last_words(error: RuntimeError) -> str:
    """ITK's message, without the source file and the address that it starts with."""
    said = " ".join(str(error).split("ERROR: ")[-1].split())
    return re.sub(r"^\w+\(0x\w+\): ", "", said)
