"""Scaling a table of weights to given totals. The result is the nearest table in KL divergence."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from noniid_lib.arrays import Floats, Ints, conjugate_gradients
from noniid_lib.counts.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TOLERANCE = 0.01
"""Rows by which all totals together may miss. Well under one, so that rounding can still meet them."""

_COOLING = 3
_NEWTON_STEPS = 50
_LONGEST_STEP = 3.0
_GRADIENT_STEPS = 100
_FAINTEST = -200.0


def scale_classes(logs: Table, counts: Ints) -> Table:
    """Share each class among its cells, in proportion to weights that are given as logarithms."""
    weights = logs.with_values(np.exp(np.maximum(_below_peak(logs.value, logs.label, logs.classes), _FAINTEST)))
    return weights.with_values(weights.value * (counts[logs.label] / weights.class_totals()[logs.label]))


def scale_both(logs: Table, sizes: Ints, counts: Ints) -> Table:
    """Give each device and each class a factor, such that both kinds of total are met.

    Class totals always are. Sizes come out wrong where forbidden cells bar them, so callers check those.

    Sinkhorn's alternation stalls on the weights of a small alpha. So this flattens the weights, and sharpens
    them in stages, each of which Newton's method solves from the answer to the last.
    """
    from scipy.sparse import csr_array

    used = (sizes > 0)[logs.device] & (counts > 0)[logs.label]
    cells = logs.where(used)
    if not used.any() or sizes[cells.widths == 0].any() or np.delete(counts, cells.label).any():
        return scale_classes(logs, counts)
    value = _below_peak(_below_peak(cells.value, cells.label, cells.classes), cells.device, cells.devices)
    stages = int(np.log(max(-value.min() / 4, 1)) / np.log(_COOLING))
    value /= _COOLING**stages
    for stage in range(stages, -1, -1):
        value = _below_peak(value, cells.device, cells.devices)
        weights = np.exp(np.maximum(value, _FAINTEST))
        kernel = csr_array((weights, cells.label, cells.starts), shape=(cells.devices, cells.classes))
        factors, solved = _class_factors(kernel, sizes.astype(np.float64), counts.astype(np.float64))
        if not stage or not solved:
            break
        value = (value + np.log(factors)[cells.label]) * _COOLING
    scaled = np.full(len(used), -np.inf)
    scaled[used] = np.log(weights * factors[cells.label] * _ratio(sizes, kernel @ factors)[cells.device])
    return scale_classes(logs.with_values(np.maximum(scaled, 2 * _FAINTEST)), counts)


def _below_peak(values: Floats, keys: Ints, size: int) -> Floats:
    peaks = np.full(size, -np.inf)
    np.maximum.at(peaks, keys, values)
    return values - peaks[keys]


def _ratio(above: Floats | Ints, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)


def _class_factors(kernel: csr_array, sizes: Floats, counts: Floats) -> tuple[Floats, bool]:
    """Minimise the dual, Σ sizes · log(kernel @ factors) − Σ counts · log(factors), over the logarithms."""
    across, squares = kernel.T, kernel.power(2).T
    factors = np.ones(len(counts))
    for _ in range(_NEWTON_STEPS):
        sums = kernel @ factors
        scales = _ratio(sizes, sums)
        totals = factors * (across @ scales)
        lack = counts - totals
        if np.abs(lack).sum() < TOLERANCE / 2:
            return factors, True
        # Damping that fades with the error keeps the step finite where classes barely share a device.
        diagonal = totals + 0.1 * np.abs(lack) + 1e-12 * (counts + 1)
        bend = _ratio(scales, sums)

        def hessian(x: Floats, diagonal: Floats = diagonal, f: Floats = factors, bend: Floats = bend) -> Floats:
            return diagonal * x - f * (across @ (bend * (kernel @ (f * x))))

        steps = conjugate_gradients(hessian, lack, diagonal - factors**2 * (squares @ bend))
        for step, _, error in islice(steps, _GRADIENT_STEPS + 1):  # noqa: B007
            if error < 1e-3:
                break
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        for _ in range(30):
            growth = np.log1p(_ratio(kernel @ (factors * np.expm1(step)), sums))
            if (sizes * growth).sum() - (counts * step).sum() <= -0.1 * (lack * step).sum():
                break
            step /= 2
        factors = factors * np.exp(step)
    return factors, False
