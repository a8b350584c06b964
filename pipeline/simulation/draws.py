"""Reproducible draws. A draw is a copy of a scan with random simulated lesions inserted."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.anatomy import NoSpine
from pipeline.cases import Case, LabelledScan
from pipeline.simulation import STYLES, find_sites, insert_lesions


@dataclass(frozen=True)
class Draws:
    per_scan: int = 0
    seed: int = 0
    styles: tuple[str, ...] = STYLES
    lesions: int | None = None
    """The number of lesions in each draw; None lets the simulator choose."""

    def insert(self, case: Case, scan: LabelledScan, left_out: dict[str, str]) -> Iterator[LabelledScan]:
        """Yield each draw of a scan. A scan with no spine yields none, and its reason is put in `left_out`.

        A draw's lesions depend only on the seed, the case's name and the draw's number.
        """
        if not self.per_scan:
            return
        try:
            sites = find_sites(scan.volume)
        except NoSpine as error:
            left_out[case.name] = str(error)
            return
        for number in range(1, self.per_scan + 1):
            seed = self.seed_for(case, number)
            yield insert_lesions(scan, seed=seed, count=self.lesions, styles=self.styles, sites=sites)

    def seed_for(self, case: Case, number: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{case.name}/{number}".encode()).digest()[:4])
