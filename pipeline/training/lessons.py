"""Which scans are redrawn for the committee and for each of the network's lessons, and their examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import joblib
import numpy as np

from pipeline.stages.committee import Committee
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.cohort import Prepared
from pipeline.training.examples import Examples, draw_examples
from pipeline.training.processes import Progress, in_processes
from pipeline.training.settings import TrainingSettings

COMMITTEE_SCANS = 72
# A lesson is a few fresh scans and the steps taken after them. Its examples stay for this many lessons,
# which bounds their memory at about 1.5 GB however many cases there are.
SCANS_PER_LESSON = 24
LESSONS_REMEMBERED = 10

Draw = tuple[int, list[int]]
"""A case's number, and a seed."""


@dataclass(frozen=True)
class Lessons:
    """Examples are drawn once, and kept in the checkpoint until they are forgotten."""

    cases: Sequence[Prepared]
    settings: TrainingSettings
    checkpoint: Checkpoint

    def __len__(self) -> int:
        return -(-len(self.cases) * self.settings.rounds // self._scans_each)

    def for_committee(self, on_progress: Progress) -> Examples:
        return self._examples("committee", self._draws(stream=0)[:COMMITTEE_SCANS], None, on_progress)

    def for_network(self, lesson: int, committee: Committee) -> Examples:
        draws = self._draws(stream=1)[lesson * self._scans_each :][: self._scans_each]
        return self._examples(f"lesson-{lesson}", draws, committee)

    def forget(self, lesson: int) -> None:
        self.checkpoint.drop(f"lesson-{lesson}")

    @property
    def _scans_each(self) -> int:
        return min(SCANS_PER_LESSON, len(self.cases))

    def _draws(self, stream: int) -> list[Draw]:
        """Each case `rounds` times, shuffled within each round."""
        rng = np.random.default_rng([self.settings.seed, stream])
        order = np.concatenate([rng.permutation(len(self.cases)) for _ in range(self.settings.rounds)])
        return [(int(case), [self.settings.seed, stream, number]) for number, case in enumerate(order)]

    def _examples(
        self,
        name: str,
        draws: Sequence[Draw],
        committee: Committee | None,
        on_progress: Progress = lambda phase, done, total: None,
    ) -> Examples:
        if kept := self.checkpoint.examples(name):
            return kept
        styles = self.settings.inserted_styles
        jobs = [
            joblib.delayed(_draw)(self.cases[case], case, seed, styles, committee) for case, seed in draws
        ]
        drawn = list(in_processes(jobs, "Running tier 1", on_progress))
        return self.checkpoint.keep(name, Examples.joined(drawn))


def _draw(
    prepared: Prepared, case: int, seed: Sequence[int], styles: Sequence[str], committee: Committee | None
) -> Examples:
    return draw_examples(*prepared.load(), case, seed, styles, committee)
