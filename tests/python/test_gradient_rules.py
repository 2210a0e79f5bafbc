"""The gradient of each operation, against finite differences and at its awkward points."""

import numpy as np
import pytest
from differentiable import CASES, SHAPE, assert_matches_differences, tables, weighted

import tilefold as fold


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    x, y = tables()
    with fold.options(backend="interp"):
        function = weighted(CASES[name], x, y)
        gradients = assert_matches_differences(function, x, y)
        assert any(gradient.any() for gradient in gradients)
        directions = np.random.default_rng(4).standard_normal((2, *SHAPE))

        def slope(x, y):
            return (np.stack(fold.grad(function, (0, 1))(x, y)) * directions).sum()

        assert_matches_differences(slope, x, y)
