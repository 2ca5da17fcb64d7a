"""The program's whitening, read from its data and done again in NumPy, one step at a time."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit


def stored(data, name, width):
    rows, columns = data[f"{name}_rows"] - 1, data[f"{name}_columns"] - 1
    return sparse.csr_array((data[f"{name}_values"], columns, rows), (len(rows) - 1, width))


def step_matrix(data, step):
    (dense, values, rows), (dense_end, values_end, rows_end) = data["step_stored"][step : step + 2] - 1
    height, width = (int(np.diff(data[name][step])[0]) + 1 for name in ("step_writes", "step_reads"))
    if dense_end > dense:
        return data["step_dense"][:height, dense:dense_end]
    parts = data["step_values"][values:values_end], data["step_columns"][values:values_end] - 1
    return sparse.csr_array((*parts, data["step_rows"][rows:rows_end] - 1), (height, width))


def drift_terms(data, hyper_z):
    anchor = data["drift_anchor"]
    x = data["drift_standardise"] @ (expit(anchor + data["hyper_spread"] @ hyper_z) - expit(anchor))
    return np.append(1, x * (1 + (x / 6) ** 4) ** -0.25)[data["drift_pairs"] - 1].prod(axis=1)


def affine_map(data, hyper_z, hyper, weights):
    """The coefficients at z = 0, and their Jacobian in z."""
    sources = np.concatenate([hyper, weights])[data["source"] - 1]
    inflation = data["inflation_shares"] @ np.append(1, sources ** data["source_power"])
    precision = data["curvature"] / inflation[data["entry_kind"] - 1]
    precision = precision + stored(data, "penalty", len(weights)) @ weights
    aim, kind = data["target_drift"] @ drift_terms(data, hyper_z), data["kind"] - 1
    noise, leaning = np.eye(len(aim)), data["leaning"] - 1
    gain = 1 / np.abs(precision[kind[leaning]] * inflation[kind[leaning]])
    noise[leaning] += (gain - 1)[:, None] * stored(data, "lean", len(aim)).toarray()
    work = np.zeros((data["P"], 1 + len(aim)))
    drawn, used = 0, data["n_single"]
    for step, width in enumerate(data["step_width"]):
        first, last = data["step_reads"][step]
        result = step_matrix(data, step) @ work[first - 1 : last]
        if width:
            own = slice(drawn, drawn + len(result))
            if width == 1:
                root = sparse.diags_array(np.abs(precision[kind[own]]) ** -0.5)
            else:
                runs = precision[used : used + len(result) * width].reshape(-1, width, width)
                root, used = block_diag(*np.linalg.inv(np.linalg.cholesky(runs))), used + runs.size
            result[:, 0] += aim[own]
            result = root.T @ (root @ (result / inflation[kind[own], None]))
            result[:, 1:] += root.T @ noise[own]
            drawn = own.stop
        first, last = data["step_writes"][step]
        work[first - 1 : last] = result
    return work[data["slot"] - 1, 0], work[data["slot"] - 1, 1:]
