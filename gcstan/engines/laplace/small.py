"""Algebra on one tiny matrix a row, with the rows on the last axis. LAPACK would take a call for each."""

from collections.abc import Iterable, Sequence

import numpy as np

from gcstan.arrays import Floats


def times(array: Floats, vectors: Floats) -> Floats:
    """Sums over the axis before the rows: a dot product, a matrix times a vector, and so on."""
    total = array[..., 0, :] * vectors[0]
    for j in range(1, len(vectors)):
        total += array[..., j, :] * vectors[j]
    return np.asarray(total)


def product(left: Floats, right: Floats) -> Floats:
    return times(left[:, None], right)


def transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(0, 1)


def carried(matrices: Floats, basis: Floats) -> Floats:
    """B′MB."""
    return product(transposed(basis), product(matrices, basis))


def identity(size: int) -> Floats:
    return np.eye(size)[..., None]


def diagonal(matrices: Floats) -> Floats:
    return np.asarray(matrices.diagonal().T)


def norm(array: Floats) -> Floats:
    """The root of each row's sum of squares."""
    flat = array.reshape(-1, array.shape[-1])
    return np.abs(flat[0]) if len(flat) == 1 else np.sqrt(times(flat, flat))


def cholesky(matrices: Floats, least: Floats | float) -> Floats:
    """Lower roots, with no pivot's square below ``least``."""
    root, floors = np.zeros(matrices.shape), np.broadcast_to(least, len(matrices))
    for j, floor in enumerate(floors):
        rest = matrices[j:, j] - times(root[j:, :j], root[j, :j]) if j else matrices[:, 0]
        root[j, j] = np.sqrt(np.maximum(rest[0], floor))
        root[j + 1 :, j] = rest[1:] / root[j, j]
    return root


def inverse(lower: Floats) -> Floats:
    result = np.zeros(lower.shape)
    for j in range(len(lower)):
        result[j, j] = 1 / lower[j, j]
        if j:
            result[j, :j] = -result[j, j] * times(transposed(result[:j, :j]), lower[j, :j])
    return result


def affine(start: Floats, slopes: Floats, z: Sequence[Floats], among: Iterable[int]) -> Floats:
    """start + Σ slopes[k]·z[k], for nodes z that broadcast."""
    for k in among:
        start = start + slopes[k] * z[k]
    return start
