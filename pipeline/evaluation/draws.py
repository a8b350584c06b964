"""Repeatable insertions of simulated lesions into a case."""

import hashlib
from dataclasses import dataclass

from pipeline.cases import Case, LabelledScan
from pipeline.simulation import STYLES, Sites, insert_lesions


@dataclass(frozen=True)
class Draws:
    per_scan: int = 0
    seed: int = 0
    styles: tuple[str, ...] = tuple(STYLES)
    lesions: int | None = None
    """How many in each draw; None leaves it to the simulator."""

    @property
    def numbers(self) -> range:
        return range(1, self.per_scan + 1)

    def insert(self, case: Case, scan: LabelledScan, number: int, sites: Sites) -> LabelledScan:
        """The same lesions for the same seed, case and number, whatever other cases there are."""
        digest = hashlib.sha256(f"{self.seed}/{case.name}/{number}".encode()).digest()
        return insert_lesions(
            scan, seed=int.from_bytes(digest[:4]), count=self.lesions, styles=self.styles, sites=sites
        )
