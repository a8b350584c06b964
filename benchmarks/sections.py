"""The benchmark's sections. Each is a module of this package with one function:

def rows(inputs: Inputs) -> Iterator[Row]
"""

TABLE = (
    "analysis",  # A warm worker, and its memory.
    "tenfold",  # Ten times the slices.
    "cold_start",  # analyze on one scan.
    "cohort",  # analyze on thirty scans and two cores.
    "node_reception",  # Beside Orthanc.
    "review_opening",  # The first time, beside later ones.
)
"""The table of docs/performance.md, in its order."""

FURTHER = (
    "commands",  # The Python call, simulate, evaluate and demo.
    "tier_two",  # Beside the paper's network.
    "console_worklist",
    "console_review",
    "node_latency",  # From the last image to the last result.
    "node_backlog",  # Throughput, and reception meanwhile.
    "node_flood",  # A CT among a flood of other objects, and the memory that a large object takes.
    "node_queue",  # Ten times the jobs, and how fast the commands start.
)
"""These run only when `--only` names them."""

SECTIONS = TABLE + FURTHER
