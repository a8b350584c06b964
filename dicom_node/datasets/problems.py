"""What is wrong with a set of cases, gathered so that all of it can be mended in one go."""

from collections.abc import Iterator
from contextlib import contextmanager


class DatasetError(ValueError):
    """Each problem is a sentence that names its file or case."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class Problems:
    def __init__(self) -> None:
        self._found: list[str] = []

    def __len__(self) -> int:
        return len(self._found)

    def add(self, problem: str) -> None:
        self._found.append(problem)

    @contextmanager
    def gathered(self, where: str | None = None) -> Iterator[None]:
        """Keep the problems that the block raises, each with `where` before it, and carry on."""
        try:
            yield
        except DatasetError as error:
            self._found += [f"{where}: {problem}" if where else problem for problem in error.problems]

    def refuse(self) -> None:
        if self._found:
            raise DatasetError(*dict.fromkeys(self._found))
