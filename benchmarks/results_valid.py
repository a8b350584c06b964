"""Run dciodvfy on every object beneath a folder of results, and fail if it finds an error.

spinecad analyze ../shared/ct/scans --out results
python -m benchmarks.results_valid results
"""

import sys
from pathlib import Path

from tests.dicom_node.results.validators import dciodvfy_errors


def main(folder: Path) -> int:
    errors = {path: dciodvfy_errors(path) for path in sorted(folder.rglob("*.dcm"))}
    for path, lines in errors.items():
        for line in lines:
            print(f"{path}: {line}")
    invalid = sum(map(bool, errors.values()))
    print(f"{len(errors)} objects of {len({path.parent for path in errors})} series, {invalid} with errors")
    return 0 if errors and not invalid else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
