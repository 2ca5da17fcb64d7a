"""The program's whitening, read from its data and done again in NumPy, one step at a time."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag


def stored(data, name):
    if not len(data[f"{name}_rows"]):
        return data[f"{name}_dense"]
    rows, columns = data[f"{name}_rows"] - 1, data[f"{name}_columns"] - 1
    return sparse.csr_array((data[f"{name}_values"], columns, rows))


def step_matrix(data, step):
    (dense, values, rows), (dense_end, values_end, rows_end) = data["step_stored"][step : step + 2] - 1
    height, width = (int(np.diff(data[name][step])[0]) + 1 for name in ("step_writes", "step_reads"))
    if dense_end > dense:
        return data["step_dense"][:height, dense:dense_end]
    parts = data["step_values"][values:values_end], data["step_columns"][values:values_end] - 1
    return sparse.csr_array((*parts, data["step_rows"][rows:rows_end] - 1), (height, width))


def affine_map(data, hyper_z, hyper, weights):
    """The coefficients at z = 0, and their Jacobian in z."""
    sources = np.concatenate([[1], hyper, weights])[data["source"] - 1]
    inflation = data["inflation_shares"] @ sources ** data["source_power"]
    penalty = stored(data, "penalty")
    precision = data["curvature"] / inflation[data["entry_direction"] - 1]
    precision = precision + penalty @ weights[: penalty.shape[1]]
    aim = data["target_drift"] @ np.append(1, hyper_z * (1 + (hyper_z / 6) ** 4) ** -0.25)
    work = np.zeros((data["P"], 1 + len(aim)))
    drawn = used = 0
    for step, width in enumerate(data["step_width"]):
        first, last = data["step_reads"][step]
        result = step_matrix(data, step) @ work[first - 1 : last]
        if width:
            own = slice(drawn, drawn + len(result))
            runs = precision[used : used + len(result) * width].reshape(-1, width, width)
            root = block_diag(*np.linalg.inv(np.linalg.cholesky(np.abs(runs) if width == 1 else runs)))
            result[:, 0] += aim[own]
            result = root.T @ (root @ (result / inflation[own, None]))
            result[:, 1:][:, own] += root.T
            drawn, used = own.stop, used + len(result) * width
        first, last = data["step_writes"][step]
        work[first - 1 : last] = result
    return work[data["slot"] - 1, 0], work[data["slot"] - 1, 1:]
