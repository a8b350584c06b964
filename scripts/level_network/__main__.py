"""Train the network that finds discs and levels, on the development patients of the public scans.

Each member is trained without a share of the patients, and is then scored on them.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

from benchmarks.public_split import anatomy_groups
from dicom_node.reading.scan import read_scan
from pipeline.anatomy import grow_spine, refine_spine
from pipeline.anatomy.levels.counting import S1, count_vertebrae
from pipeline.anatomy.levels.naming import LEAST_SHORTFALL
from pipeline.anatomy.levels.network import WEIGHTS_FILE, Weights, read_projections
from pipeline.anatomy.levels.projections import STEP_MM
from pipeline.simulation.phantom import body_centres_lps_mm, make_phantom
from scripts.level_network.augmentation import Variant, draw_variant
from scripts.level_network.examples import Example, make_example
from scripts.level_network.training import train_member

MEMBERS = 4
SCORED_VARIANTS = 15


def read_examples(folder: Path, labels: dict) -> Iterator[tuple[str, Example]]:
    for case in anatomy_groups()["development"]:
        spine = refine_spine(grow_spine(read_scan(sorted((folder / "scans" / case).iterdir())).volume))
        centres = {
            each["level"]: np.array([each[axis] for axis in "xyz"]) for each in labels[case]["vertebrae"]
        }
        yield case, make_example(spine, centres, levels_certain=labels[case]["levels_certain"])


def phantom_example() -> Example:
    spine = refine_spine(grow_spine(make_phantom(vertebrae=17, lesions=False).volume))
    return make_example(spine, body_centres_lps_mm(), levels_certain=True)


def score(variants: Sequence[Variant], weights: Weights) -> Counter[str]:
    """How many of the reference's vertebrae one member names in some variants, and how many of them right."""
    counts: Counter[str] = Counter()
    for variant in (each for each in variants if each.levels_certain):
        position, (low, high) = variant.position, variant.labelled
        followed = np.ones(len(position) * STEP_MM, dtype=bool)
        count = count_vertebrae(read_projections(variant.projections, [weights]), followed)
        for middle in np.arange(low + 1, high):
            if position[0] < middle < position[-1]:
                at = np.searchsorted(count.discs_mm, np.searchsorted(position, middle) * STEP_MM)
                certain = (count.shortfall[at] < LEAST_SHORTFALL).sum() == 1
                right = certain and count.levels[at] == int(middle)
                counts.update(vertebrae=1, named=int(certain), right=int(right))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.level_network", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scans.json and scans/")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="the file to write")
    parser.add_argument("--variants", type=int, default=80, help="how many to draw of each scan")
    parser.add_argument("--steps", type=int, default=2500, help="how many to train each member for")
    given = parser.parse_args()
    labels = json.loads((given.folder / "scans.json").read_bytes())
    torch.set_num_threads(1)  # the layers are too small to gain from more

    rng, variants = np.random.default_rng(0), {}
    for case, example in read_examples(given.folder, labels):
        # Few scans show the sacrum, so each of them counts twice.
        count = given.variants * (2 if example.labelled[0] < S1 else 1)
        variants[case] = [draw_variant(example, rng) for _ in range(count)]
    cases = sorted(variants, key=lambda case: (-len(variants[case]), case))
    example = phantom_example()
    phantoms = [draw_variant(example, rng) for _ in range(given.variants)]

    tensors, totals = {}, Counter[str]()
    for member in range(MEMBERS):
        left_out = cases[member::MEMBERS]
        seen = phantoms + [each for case in cases if case not in left_out for each in variants[case]]
        weights = train_member(seen, steps=given.steps, seed=member).export()
        tensors |= {f"{member}.{name}": values.astype(np.float16) for name, values in weights.items()}
        for case in left_out:
            counts = score(variants[case][:SCORED_VARIANTS], weights)
            print(f"{case}, left out of member {member}: {dict(counts)}", flush=True)
            totals += counts
    print(f"All, each left out: {dict(totals)}")
    credits = sorted({"{collection}, doi:{doi}, {licence}".format(**labels[case]) for case in cases})
    save_file(tensors, given.out, {"credits": "\n".join(credits)})


if __name__ == "__main__":
    main()
