"""CPU time and memory to find the anatomy of a 512 x 512 scan that is spine from end to end, at two lengths.

    python benchmarks/anatomy_size.py [SLICE_MM]

The scan is the phantom, repeated. Memory is the peak beyond what the scan itself takes.
"""

import resource
import sys
import time
from dataclasses import replace

import numpy as np

from pipeline.anatomy import find_anatomy
from pipeline.phantom import make_phantom
from pipeline.volume import AIR_HU, Volume


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main(slice_mm: float) -> None:
    phantom = make_phantom(vertebrae=5).volume
    there_and_back = np.r_[0 : len(phantom.hu), len(phantom.hu) - 2 : 0 : -1]
    hu = np.full((3000, 512, 512), AIR_HU, dtype=np.int16)
    for z, section in enumerate(hu):
        at = int(z * slice_mm / phantom.geometry.thickness_mm) % len(there_and_back)
        section[128:384, 128:384] = phantom.hu[there_and_back[at]]
    before_gb = peak_gb()
    for count in (300, 3000):
        positions = np.outer(np.arange(count), [0, 0, slice_mm])
        geometry = replace(phantom.geometry, positions_lps_mm=positions, thickness_mm=slice_mm)
        started = time.process_time()
        find_anatomy(Volume(hu[:count], geometry))
        print(f"{count} slices: {time.process_time() - started:.1f} s CPU, {peak_gb() - before_gb:.2f} GB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 0.625)
