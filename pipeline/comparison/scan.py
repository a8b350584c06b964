"""What goes into a comparison."""

from dataclasses import dataclass

from pipeline.findings import Findings
from pipeline.imaging.volume import Volume


@dataclass(frozen=True, eq=False)
class AnalysedScan:
    """One series, with its own findings as the cascade gave them or as they were stored."""

    volume: Volume
    findings: Findings
    """Its lesions may include candidates under its threshold, and in a prior those that a reader added."""
