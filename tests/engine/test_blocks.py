import numpy as np
from numba import njit

from ogive_engine import blocks


@njit
def _exp_and_log(values):
    out = np.empty((2, len(values)))
    for at in range(0, len(values), blocks.WIDTH):
        powers = blocks.exp(blocks.load(values, at))
        blocks.store(out, (0, at), powers)
        blocks.store(out, (1, at), blocks.log(powers))
    return out


def test_exp_and_log_agree_with_numpy():
    values = np.append(np.linspace(-699, 699, 4_000), np.linspace(-1, 1, 4_000))
    powers, logs = _exp_and_log(values)
    np.testing.assert_allclose(powers, np.exp(values), rtol=1e-12)
    np.testing.assert_allclose(logs, np.log(powers), rtol=1e-14, atol=1e-15)
