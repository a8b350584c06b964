"""Time what a user waits for, each beside its peer or floor, and print a Markdown table.

Exits 1 if a target is missed. Without SCANS_FOLDER, the phantom stands in for the real scans.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from benchmarks.inputs import add_input_arguments, inputs_of
from benchmarks.sections import SECTIONS, TABLE
from benchmarks.table import print_table


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_input_arguments(parser)
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=TABLE, metavar="SECTION", help=", ".join(SECTIONS)
    )
    given = parser.parse_args(arguments)
    with inputs_of(given) as inputs:
        sections = (import_module(f"benchmarks.{name}") for name in given.only)
        missed = print_table(row for section in sections for row in section.rows(inputs))
    for row in missed:
        print(f"Missed: {row.what} ({row.input})", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
