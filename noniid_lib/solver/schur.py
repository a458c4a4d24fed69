"""The classes × classes system that is left once each device's own equality is eliminated.

With a weight d for each cell, its matrix is Σ size² · (diag(d) − d dᵀ / Σd) over the devices: the Laplacian
of a graph on the classes. Newton's method weighs cells 0 or 1, and the interior-point method in between.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noniid_lib.arrays import Floats, conjugate_gradients
from noniid_lib.solver.problem import Block, Problem

_DENSE_CLASSES = 200
# One class equality is redundant in each connected part of the graph. This lifts those zero eigenvalues.
_LIFT = 1 + 1e-14


class Schur:
    """The system for each block's weights, with `damping` added to its diagonal."""

    def __init__(self, problem: Problem, weights: list[NDArray[Any]], damping: Floats) -> None:
        self.parts = [
            (block, d, d.sum(axis=0, dtype=np.float64)) for block, d in zip(problem.blocks, weights, strict=True)
        ]
        self.damping, self.classes = damping, len(damping)
        self.stalled = False

    def solve(self, right: Floats, tolerance: float) -> Floats:
        """Few classes are solved directly. Many are iterated, until no residual exceeds the tolerance."""
        if self.classes <= _DENSE_CLASSES:
            return np.asarray(np.linalg.solve(self._dense, right), np.float64)
        if not self.stalled and (found := self._iterate(right, tolerance)) is not None:
            return found
        # Iteration is slow on long thin graphs, and those are the ones that factorise with little fill.
        self.stalled = True
        return self._factors(right)

    @cached_property
    def _dense(self) -> Floats:
        links = sum((_links(*part) for part in self.parts), np.zeros((self.classes, self.classes)))
        links = links + links.T
        np.fill_diagonal(links, 0)
        return np.diag(links.sum(axis=0) * _LIFT + self.damping) - links

    @cached_property
    def _diagonal(self) -> Floats:
        own = sum(block.class_sums(d * (1 - d / total) * block.size**2) for block, d, total in self.parts)
        return own * _LIFT + self.damping

    def _times(self, vector: Floats) -> Floats:
        product = self.damping * vector + (_LIFT - 1) * self._diagonal * vector
        for block, d, total in self.parts:
            shift = block.pull(vector)
            shift -= (shift * d).sum(axis=0) / total
            shift *= d
            product += block.class_rows(shift)
        return product

    def _iterate(self, right: Floats, tolerance: float) -> Floats | None:
        steps = islice(conjugate_gradients(self._times, right, self._diagonal), max(100, self.classes // 4))
        return next((found for found, residual, _ in steps if np.abs(residual).max() <= tolerance), None)

    @cached_property
    def _factors(self) -> Callable[[Floats], Floats]:
        from scipy.sparse import csr_array, diags_array, vstack
        from scipy.sparse.linalg import splu

        pieces = []
        for block, d, total in self.parts:
            starts = np.arange(0, d.size + 1, len(d))
            entries = ((d * block.size / np.sqrt(total)).T.ravel(), block.label.T.ravel(), starts)
            pieces.append(csr_array(entries, shape=(len(total), self.classes)))
        roots = vstack(pieces)
        links = roots.T @ roots
        links -= diags_array(links.diagonal())
        matrix = diags_array(links.sum(axis=0) * _LIFT + self.damping) - links
        return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def _links(block: Block, d: NDArray[Any], total: Floats) -> Floats:
    """Added to its transpose, this gives the weight of the edge between each two classes."""
    (width, devices), classes = d.shape, block.classes
    roots = d * (block.size / np.sqrt(total))
    if classes <= 4 * width:
        matrix = np.zeros(devices * classes)
        matrix[block.label + np.arange(0, len(matrix), classes)] = roots
        rows = matrix.reshape(devices, classes)
        return rows.T @ rows / 2
    links = np.zeros(classes**2)
    for cell in range(1, width):
        pairs = block.label[:cell] * classes + block.label[cell]
        np.add.at(links, pairs.ravel(), (roots[:cell] * roots[cell]).ravel())
    return links.reshape(classes, classes)
