"""From a label scheme to its count table, with no rows involved."""

from dataclasses import replace

import numpy as np

from noniid_lib.counts.plan import Demand, realise
from noniid_lib.counts.skew import measure
from noniid_lib.counts.table import Table
from noniid_lib.randomness import stream


def demand_of(counts, **floors):
    return Demand(np.array(counts), [f"c{label}" for label in range(len(counts))], **floors)


def plan_of(scheme, counts, seed=0, **floors):
    return scheme.build(demand_of(counts, **floors), stream(seed, "scheme"))


def realised(scheme, counts, seed=0, **floors):
    """The devices × classes matrix, and the notes."""
    plan = plan_of(scheme, counts, seed, **floors)
    table, notes = realise(plan, demand_of(counts, **floors), stream(seed, "rounding"))
    return table.dense(), plan.notes + notes


def matrix_of(scheme, counts, seed=0, **floors):
    return realised(scheme, counts, seed, **floors)[0]


def skew_of(matrix):
    """Of a matrix that has no column of unlabelled rows."""
    table = Table.from_dense(np.asarray(matrix))
    return measure(replace(table, classes=table.classes + 1))
