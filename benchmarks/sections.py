"""The benchmark's sections, in the order of the table.

A section is a module of this package with one function:

    def rows(inputs: Inputs) -> Iterator[Row | Aside]
"""

SECTIONS = (
    "analysis",  # A warm worker, and its profile.
    "commands",  # analyze from cold, the Python call, simulate, evaluate and demo.
    "cohort",  # analyze on thirty scans and two cores.
    "tier_two",  # Beside the paper's network.
    "training",  # A short run.
    "tenfold",  # Ten times the slices and the lesions.
    "console_worklist",
    "console_review",
    "node_reception",  # Beside Orthanc.
    "node_latency",  # From the last image to the last result.
    "node_backlog",  # Throughput, and reception meanwhile.
    "node_flood",  # A CT among a flood of other objects, and the memory that a large object takes.
    "node_queue",  # Ten times the jobs, and how fast the commands start.
)
