"""The prior's pixels around the spine. A result keeps them, since retention may delete the prior's images."""

import base64
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dicom_node.results.document.findings_codec import Json, findings_from_json, findings_to_json
from pipeline.findings import Findings
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import AIR_HU, Volume

# Each slice keeps a square that holds the front of the body and the processes.
HALF_SQUARE_MM = 68
# A larger one holds the sacral wings, which start this far above the centre of the first sacral segment.
HALF_SACRAL_SQUARE_MM, WINGS_ABOVE_MM = 88, 25
AHEAD_OF_CANAL_MM = 10
# Voxels are averaged in whole blocks until they are this large, which halves a thin-slice scan at least.
LEAST_VOXEL_ZYX_MM = (1.5, 0.6, 0.6)
# JPEG-LS moves no voxel further than this: about two grey levels in the pictures' window.
MOST_ERROR_HU = 10
_BRIGHTEST_HU = AIR_HU + 4095


@dataclass(frozen=True, eq=False)
class PriorSpine:
    """Part of one series of the prior, in that series' own coordinates. What is left out looks like air."""

    findings: Findings
    """The series' own, without lesions. Its canal and its geometry are those of the part that is kept."""
    slices: tuple[bytes, ...]
    """Each in JPEG-LS."""

    @classmethod
    def cut(cls, volume: Volume, findings: Findings) -> "PriorSpine":
        """The slices that the findings' canal spans, around it."""
        import imagecodecs  # Here, so that the console's port answers before it has loaded.

        canal = np.subtract(findings.canal_lps_mm, (0, AHEAD_OF_CANAL_MM, 0))
        sacrum_mm = [each.centre_lps_mm[2] for each in findings.vertebrae if each.region == "sacral"]
        in_sacrum = canal[:, 2] < max(sacrum_mm, default=-np.inf) + WINGS_ABOVE_MM
        halves_mm = np.where(in_sacrum, HALF_SACRAL_SQUARE_MM, HALF_SQUARE_MM)
        spacing_mm = np.array(volume.geometry.spacing_zyx_mm)
        centres = volume.geometry.to_index(canal)
        reaches = np.c_[np.ones(len(canal)), halves_mm[:, None] / spacing_mm[1:]]
        low = np.maximum((centres - reaches).min(axis=0), 0).astype(int)
        high = np.minimum((centres + reaches).max(axis=0) + 1, volume.hu.shape).astype(int)
        block = np.minimum(np.ceil(np.divide(LEAST_VOXEL_ZYX_MM, spacing_mm) - 0.01), high - low).astype(int)
        rows, columns = (np.arange(low[axis], high[axis] - block[axis] + 1, block[axis]) for axis in (1, 2))

        firsts, slices = [], []
        for z in range(low[0], high[0] - block[0] + 1, block[0]):
            if volume.geometry.gap_after[z : z + block[0] - 1].any():
                continue
            hu = _block_means(volume.hu[z : z + block[0], low[1] : high[1], low[2] : high[2]], block)
            nearest = np.abs(centres[:, 0] - z).argmin()
            hu[np.abs(rows - centres[nearest, 1]) > reaches[nearest, 1]] = AIR_HU
            hu[:, np.abs(columns - centres[nearest, 2]) > reaches[nearest, 2]] = AIR_HU
            unsigned = (hu.clip(AIR_HU, _BRIGHTEST_HU).round() - AIR_HU).astype(np.uint16)
            slices.append(bytes(imagecodecs.jpegls_encode(unsigned, level=MOST_ERROR_HU)))
            firsts.append(np.add((z, low[1], low[2]), (block - 1) / 2))
        source = volume.geometry
        geometry = Geometry(
            source.to_lps(firsts),
            source.row_step_lps_mm * block[1],
            source.column_step_lps_mm * block[2],
            source.thickness_mm + float((block[0] - 1) * spacing_mm[0]),
        )
        return cls(replace(findings, lesions=(), comparison=None, geometry=geometry), tuple(slices))

    @cached_property
    def volume(self) -> Volume:
        import imagecodecs

        unsigned = np.stack([imagecodecs.jpegls_decode(each) for each in self.slices])
        assert self.findings.geometry
        return Volume(unsigned.astype(np.int16) + np.int16(AIR_HU), self.findings.geometry)

    def to_json(self) -> Json:
        slices = [base64.b64encode(each).decode() for each in self.slices]
        return {"findings": findings_to_json(self.findings), "slices": slices}

    @classmethod
    def from_json(cls, stored: Json) -> "PriorSpine":
        return cls(findings_from_json(stored["findings"]), tuple(map(base64.b64decode, stored["slices"])))


def _block_means(slab: NDArray[np.int16], block_zyx: NDArray[np.intp]) -> NDArray[np.float32]:
    _, tall, wide = block_zyx.tolist()
    rows, columns = slab.shape[1] // tall, slab.shape[2] // wide
    blocks = slab[:, : rows * tall, : columns * wide].reshape(-1, rows, tall, columns, wide)
    return blocks.mean(axis=(0, 2, 4), dtype=np.float32)
