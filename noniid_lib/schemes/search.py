"""Finding the setting that gives a wanted Hellinger distance."""

from collections.abc import Callable
from itertools import pairwise
from math import exp, log
from typing import Any, TypeVar

from pydantic import BaseModel

from noniid_lib.errors import RequestError
from noniid_lib.notes import Note

Tuned = TypeVar("Tuned", bound=BaseModel)

TOLERANCE = 0.01
_AIM = 0.002
_CALLS = 60


def tune(scheme: Tuned, measure: Callable[[Tuned], float]) -> tuple[Tuned, tuple[Note, ...]]:
    """A copy of the scheme with its `tunable` field set, in place of `hellinger`, to give that distance."""
    tuned: Any = scheme
    goal, (field, low, high) = tuned.hellinger, tuned.tunable
    found: dict[float, float] = {}

    def with_setting(setting: float) -> Tuned:
        return scheme.model_copy(update={field: setting, "hellinger": None})

    def miss(position: float) -> float:
        """Positions run from 0 to 1. Settings keep few digits, so that the one reported is the one used."""
        exact = low * exp(position * log(high / low)) if low else position * high
        setting = float(min(max(float(f"{exact:.4g}"), low), high))
        if setting not in found:
            found[setting] = measure(with_setting(setting))
        return found[setting] - goal

    _search(miss)
    best = min(found, key=lambda setting: abs(found[setting] - goal))
    if abs(found[best] - goal) > TOLERANCE:
        least, most = min(found.values()), max(found.values())
        jumps = ", with gaps" if least < goal < most else ""
        raise RequestError(
            f"no {field} gives a Hellinger distance within {TOLERANCE} of {goal:g}. The nearest found is "
            f"{found[best]:.3f}, at {field} {best:g}; these settings give from {least:.3f} to "
            f"{most:.3f}{jumps}. Ask for a distance that can be had, or change the seed or the scheme."
        )
    text = f"{field} {best:g} gives a Hellinger distance of {found[best]:.3f}, for the {goal:g} asked for."
    return with_setting(best), (Note("search", text),)


def _search(miss: Callable[[float], float]) -> None:
    """Try positions until one misses by little. Whole rows and repairs make the curve uneven, even jumpy."""
    tried = {0.5: miss(0.5)}
    for call in range(_CALLS):
        best = min(map(abs, tried.values()))
        if best <= (_AIM if call < 12 else TOLERANCE):
            return
        gaps = list(pairwise(sorted(tried)))
        crossings = [(a, b) for a, b in gaps if tried[a] * tried[b] < 0]
        if wide := [(a, b) for a, b in crossings if b - a > 1e-3]:
            a, b = wide[0]
            position = a + (b - a) * min(max(tried[a] / (tried[a] - tried[b]), 0.15), 0.85)
        elif not crossings and (ends := [end for end in (0.0, 1.0) if end not in tried]):
            position = ends[0]
        elif best <= TOLERANCE or (not crossings and call >= (8 if best > 5 * TOLERANCE else 20)):
            return
        else:
            # The curve jumps over the goal or stops short of it. It may come near in a gap not yet tried.
            a, b = max(gaps, key=lambda gap: (gap[1] - gap[0]) / min(abs(tried[end]) for end in gap))
            position = (a + b) / 2
        tried[position] = miss(position)
