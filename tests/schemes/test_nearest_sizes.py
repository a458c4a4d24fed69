from itertools import product

import numpy as np
import pytest

from noniid_lib.counts.plan import Demand
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError
from noniid_lib.schemes.qp_sizing import nearest_sizes


@pytest.mark.parametrize("seed", range(40))
def test_sizes_are_as_even_as_a_search_of_every_placement_finds(seed):
    rng = np.random.default_rng(seed)
    allowed, counts = rng.random((4, 4)) < 0.25, rng.integers(1, 6, 4) ** 2 // 3 + 1
    allowed[np.arange(4), rng.permutation(4)] = True
    possible = {(0, 0, 0, 0)}
    for label in np.repeat(np.arange(4), counts):
        steps = np.eye(4, dtype=int)[allowed[:, label]]
        possible = {tuple(sizes + step) for sizes, step in product(possible, steps)}
    possible = {sizes for sizes in possible if min(sizes) >= 2}
    given = Table.from_dense(allowed * 0, allowed), np.full(4, counts.sum() / 4), Demand(counts, "abcd", 2), rng
    if possible:
        sizes = nearest_sizes(*given)
        assert tuple(sizes) in possible
        assert sizes @ sizes == min(np.dot(other, other) for other in possible)
    else:
        with pytest.raises(InfeasibleError, match="can get only"):
            nearest_sizes(*given)
