"""What goes into a comparison."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.anatomy import Anatomy, find_anatomy
from pipeline.comparison.bones import Bone, find_bones
from pipeline.findings import Findings
from pipeline.imaging.grid import Grid, resample
from pipeline.imaging.volume import Mask, Volume

# Around the canal, the first holds the processes. The second holds the sacral wings and the promontory.
MARGIN_MM, SACRAL_MARGIN_MM = 60, 85


@dataclass(frozen=True, eq=False)
class AnalysedScan:
    """One series, with its own findings as the cascade gave them or as they were stored."""

    volume: Volume
    findings: Findings
    """Its lesions may include candidates under its threshold, and in a prior those that a reader added."""

    @cached_property
    def anatomy(self) -> Anatomy:
        """Findings do not hold it, so it is found again. A prior's is never needed. Raises `NoSpine`."""
        return find_anatomy(self.volume)

    @cached_property
    def bones(self) -> list[Bone]:
        return find_bones(self.anatomy, self.findings)

    @cached_property
    def grid(self) -> Grid:
        """The box around the examined spine, for a prior."""
        has_sacrum = any(each.region == "sacral" for each in self.findings.vertebrae)
        margin_mm = SACRAL_MARGIN_MM if has_sacrum else MARGIN_MM
        return resample(self.volume, np.array(self.findings.canal_lps_mm), pixel_mm=1, margin_mm=margin_mm)

    @cached_property
    def examined(self) -> Mask:
        """For each section of `grid`, whether it was examined."""
        canal = np.rint(self.grid.geometry.to_index(self.findings.canal_lps_mm)[:, 0])
        return np.isin(np.arange(len(self.grid.hu)), canal) & self.grid.real
