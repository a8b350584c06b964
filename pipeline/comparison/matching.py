"""Finding each bone of a scan in its prior, and telling whether the two are of one person."""

import numpy as np

from pipeline.comparison.pair import Pair
from pipeline.comparison.rigid import Fit, register
from pipeline.comparison.search import Guess, guess_places

# A bone that agrees this well is the same bone of the same person.
# A vertebra's own neighbour can reach 0.84. docs/comparison-method.md says what strangers reach.
SAME_BONE, MOSTLY_SHOWN = 0.87, 0.6
# No other guess need be tried after one as good as this. A healthy bone reaches 0.95 or more.
BEYOND_DOUBT = 0.93
# Beside such a bone it is known which vertebra lies where, and this is enough to trust a fit.
FITTED = 0.75
# So many of the likeliest guesses are tried before the two are given up.
MOST_GUESSES = 6
# How far posture can move a bone from where a neighbour's fit puts it: so much, and more with distance.
POSTURE_MM, POSTURE_PER_MM = 6, 0.15


def match_bones(pair: Pair) -> tuple[dict[int, Fit], float]:
    """The fit of each bone that the prior shows, by its index, and the best agreement that was found.

    One bone is found beyond doubt, and the others from it, a bone at a time toward the head and the feet.
    With no such bone, as in a stranger's scan, none is fitted.
    """
    bones, guesses = pair.scan.bones, guess_places(pair)
    tried = []
    for guess in guesses[:MOST_GUESSES]:
        fit = register(pair, bones[guess.bone], guess.registration)
        if fit and fit.shown >= MOSTLY_SHOWN:
            tried.append((guess.bone, fit))
            if fit.agreement >= BEYOND_DOUBT:
                break
    if not tried:
        return {}, 0
    first, best = max(tried, key=lambda each: each[1].agreement)
    if best.agreement < SAME_BONE:
        return {}, best.agreement
    fits = {first: best}
    for onward in (range(first - 1, -1, -1), range(first + 1, len(bones))):
        last = first
        for at in onward:
            if found := _beside(pair, at, last, fits[last], guesses):
                fits[at], last = found, at
    return fits, max(each.agreement for each in fits.values())


def _beside(pair: Pair, at: int, neighbour: int, known: Fit, guesses: list[Guess]) -> Fit | None:
    """Fit a bone from where its neighbour puts it, or failing that from a guess of its own near there."""
    bone, start = pair.scan.bones[at], known.registration
    centre = bone.centre_lps_mm
    reach_mm = POSTURE_MM + POSTURE_PER_MM * np.linalg.norm(centre - pair.scan.bones[neighbour].centre_lps_mm)
    own = [
        guess.registration
        for guess in guesses
        if guess.bone == at
        and np.linalg.norm(guess.registration.to_prior(centre) - start.to_prior(centre)) < reach_mm
    ]
    fits = []
    for each in (start, *own):
        if fit := register(pair, bone, each):
            if fit.agreement >= SAME_BONE:
                return fit
            fits.append(fit)
    return max((fit for fit in fits if fit.agreement >= FITTED), key=lambda fit: fit.agreement, default=None)
