import numpy as np
import pytest

from ogive_engine.banks.by_item import inverse


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_the_inverse_of_small_blocks_is_numpys(rank):
    random = np.random.default_rng(rank)
    roots = random.normal(size=(200, 2, rank)) * 10.0 ** random.integers(-4, 4, (200, 1, 1))
    signs = random.choice([-1, 1], (200, 1, rank))  # an observed information may be indefinite
    blocks = (roots * signs) @ roots.transpose(0, 2, 1)
    expected = np.linalg.pinv(blocks, rtol=1e-12, hermitian=True)
    np.testing.assert_allclose(inverse(blocks), expected, rtol=1e-7)
