"""Time every feature through every interface, beside its peer or floor, and print a Markdown table.

Exits 1 if a target is missed. Without SCANS_FOLDER, the phantom stands in for the real scans.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from benchmarks.inputs import Inputs
from benchmarks.sections import SECTIONS
from benchmarks.table import print_table


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "scans", nargs="?", type=Path, metavar="SCANS_FOLDER", help="the scans of public-split.csv"
    )
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=SECTIONS, metavar="SECTION", help=", ".join(SECTIONS)
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here for the next run")
    given = parser.parse_args(arguments)
    if given.scans and not given.scans.is_dir():
        parser.error(f"{given.scans} is not a folder")
    with tempfile.TemporaryDirectory(prefix="spinecad-benchmark-") as scratch:
        inputs = Inputs(given.scans, given.keep or Path(scratch, "inputs"), Path(scratch))
        sections = (import_module(f"benchmarks.{name}") for name in given.only)
        missed = print_table(row for section in sections for row in section.rows(inputs))
    for row in missed:
        print(f"Missed: {row.what} ({row.input})", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
