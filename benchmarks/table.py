"""The rows of the benchmark's table, and their Markdown."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.markdown import print_heading, print_row

HEADS = ("What", "Input", "spinecad", "Measured against", "Ratio", "Target", "Result")


@dataclass(frozen=True)
class Row:
    """`at_most` or `at_least` is the target: for the ratio if there is a peer, else for our figure itself."""

    what: str
    input: str
    ours: float
    unit: str = "s"
    peer: str = ""
    """The peer or floor, measured in the same run and in the same unit."""
    theirs: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.ours / self.theirs if self.theirs else None

    @property
    def met(self) -> bool | None:
        """None when there is no target. A ratio that could not be taken meets none."""
        if self.at_most is None and self.at_least is None:
            return None
        judged = self.ours if self.theirs is None else self.ratio
        if judged is None:
            return False
        return judged <= self.at_most if self.at_most is not None else judged >= self.at_least

    def cells(self) -> tuple[str, ...]:
        unit = f" {self.unit}" if self.theirs is None else "x"
        limits = {"at most": self.at_most, "at least": self.at_least}
        return (
            self.what,
            self.input,
            f"{figure(self.ours)} {self.unit}",
            self.peer if self.theirs is None else f"{self.peer}: {figure(self.theirs)} {self.unit}",
            "" if self.ratio is None else f"{figure(self.ratio)}x",
            "".join(f"{words} {limit:g}{unit}" for words, limit in limits.items() if limit is not None),
            {None: "", True: "met", False: "**missed**"}[self.met],
        )


def figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def print_table(rows: Iterable[Row]) -> list[Row]:
    """Print each row as it comes. Returns those that missed their targets."""
    missed = []
    print_heading(*HEADS)
    for row in rows:
        print_row(*row.cells())
        if row.met is False:
            missed.append(row)
    return missed
