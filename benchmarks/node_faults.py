"""The long fault run.

python -m benchmarks.node_faults [--many-machines] [--series 200] [--kills 100] [--seed 0]
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

from tests.fault_run import fault_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--many-machines", action="store_true", help="PostgreSQL, S3, two receivers, three workers"
    )
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    folder, started = Path(tempfile.mkdtemp(prefix="spinecad-faults-")), time.monotonic()
    print(f"Working in {folder}, which is kept if the run fails.", flush=True)
    counts = fault_run(folder, **vars(parser.parse_args()))
    print(json.dumps(counts | {"seconds": round(time.monotonic() - started)}, indent=2))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
