"""Detecting faults that show only in the decoded values."""

import numpy as np

from dicom_node.reading.pixels.hounsfield import Hounsfield
from pipeline.imaging.geometry import Floats
from pipeline.imaging.volume import AIR_HU

# In 32 real scans cropped to the spine, some with metal, no slice had over 0.02 of outlying pixels.
_CORRUPT_SHARE = 0.08
# More than the corners outside a round field of view, which are 0.21 of the image.
_WRONG_SIGN_SHARE = 0.25
_SOFT_TISSUE_SHARE, _FAT_OR_AIR_SHARE = 0.25, 0.01


def lacks_intercept(hu: Hounsfield) -> bool:
    """Whether the values are plainly HU + 1024 or so: no air or fat anywhere, and a peak near 1000.

    That peak is soft tissue. Bone cannot mimic it, since its histogram falls steadily from marrow upward.
    """
    sample = _sample(hu)
    if not sample.size or np.mean(sample < -80) > 0.001:
        return False
    return bool(np.mean(abs(sample - 1025) < 125) > 0.05 + 3 * np.mean(abs(sample - 675) < 125))


def has_wrong_sign(hu: Hounsfield) -> bool:
    """Whether much of the scan reads as metal, as fat and lung do when signed values claim to be unsigned."""
    sample = _sample(hu)
    return bool(np.count_nonzero(sample > 2900) > _WRONG_SIGN_SHARE * sample.size)


def looks_like_hu(hu: Hounsfield) -> bool:
    """Whether much of the body reads as fat or soft tissue, beside something as dark as fat or air.

    A material map has no negative values, and a windowed or normalised picture has neither in its place.
    """
    sample = _sample(hu)
    body = sample[sample > -500]
    has_soft_tissue = np.count_nonzero(abs(body) < 150) > _SOFT_TISSUE_SHARE * body.size
    return bool(has_soft_tissue and np.count_nonzero(sample < -50) > _FAT_OR_AIR_SHARE * sample.size)


def _sample(hu: Hounsfield) -> Hounsfield:
    """Some of the values, without padding."""
    sample = hu[:: max(1, len(hu) // 16), ::4, ::4]
    return sample[sample > AIR_HU]


def corrupt_slices(hu: Hounsfield) -> list[int]:
    """The indices of slices that differ widely from both neighbours in places where those two agree.

    Lossless JPEG and JPEG 2000 have no checksum, so a damaged stream decodes to nonsense without an error.
    """
    return [int(index) + 1 for index in np.flatnonzero(_outlier_shares(hu) > _CORRUPT_SHARE)]


def _outlier_shares(hu: Hounsfield) -> Floats:
    step = max(1, min(hu.shape[1:]) // 32)
    sample = hu[:, ::step, ::step].astype(np.int32)
    below, own, above = sample[:-2], sample[1:-1], sample[2:]
    return ((abs(below - above) < 100) & (abs(own - below) > 300)).mean(axis=(1, 2))
