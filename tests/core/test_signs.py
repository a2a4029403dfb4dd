import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

from emlr_kit.core.columns import Columns
from emlr_kit.core.signs import (
    constrain_leaves,
    obey_by_covariance,
    obey_by_factor,
    pack_signs,
    read_signs,
    sign_workspace,
)
from emlr_kit.core.tables import Table
from emlr_kit.core.terms.lags import Lag


def problem(seed, singular=False):
    """A design with a level and correlated columns, a target, and signs that some terms share."""
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 16)
    X = rng.normal(size=(rng.integers(3, 30) if singular else 60, d)) @ rng.normal(size=(d, d))
    if singular:
        X[:, 0] = [X[:, 1], -2 * X[:, 1], 0, 3][seed % 4]
    y = X @ rng.normal(size=d) + rng.normal(size=len(X))
    groups = rng.integers(0, d + 1, d) if seed % 3 else np.arange(1, d + 1)
    signs = np.append(0, groups * rng.choice([-1, 1], d + 1)[groups])
    return np.column_stack([np.ones(len(X)), X]), y, signs


def bounded(design, y, signs):
    """SciPy's solution, with each gain as a variable in place of its first term."""
    change = np.eye(len(signs))
    low, high = np.full(len(signs), -np.inf), np.full(len(signs), np.inf)
    for sign in set(signs) - {0}:
        first, *others = np.flatnonzero(signs == sign)
        change[first, others] = -1
        (low if sign > 0 else high)[first] = 0
    return change @ lsq_linear(design @ change, y, (low, high), method="bvls", tol=1e-14).x


def gains(signs, equation):
    return np.array([np.sign(sign) * equation[signs == sign].sum() for sign in set(signs) - {0}])


@pytest.mark.parametrize("by_factor", [True, False])
def test_the_equation_is_that_of_bounded_least_squares(by_factor):
    held = 0
    for seed in range(200):
        design, y, signs = problem(seed)
        equation, work = np.linalg.lstsq(design, y)[0], sign_workspace(signs, len(signs))
        if by_factor:
            obey_by_factor(signs, design, equation, work)
        else:
            obey_by_covariance(signs, np.linalg.inv(design.T @ design), equation, work)
        expected = bounded(design, y, signs)
        np.testing.assert_allclose(equation, expected, atol=1e-5)
        at_zero = gains(signs, expected) < 1e-12
        assert (gains(signs, equation)[at_zero] == 0).all()
        assert (gains(signs[::-1], equation[::-1]) >= 0).all()
        assert not np.signbit(equation[equation == 0]).any()
        held += at_zero.sum()
    assert held > 200


def test_singular_information_still_gives_the_least_error():
    for seed in range(200):
        design, y, signs = problem(seed, singular=True)
        equation = np.linalg.lstsq(design, y)[0]
        obey_by_factor(signs, design, equation, sign_workspace(signs, len(signs)))
        assert (gains(signs, equation) >= 0).all()
        ours, best = (np.sum((design @ e - y) ** 2) for e in (equation, bounded(design, y, signs)))
        assert ours <= best + 1e-6 * (y @ y)


def test_the_columns_units_do_not_matter():
    design, y, signs = problem(3)
    units = 10.0 ** np.random.default_rng(0).integers(-12, 12, len(signs))
    equation = np.linalg.lstsq(design, y)[0] / units
    assert obey_by_factor(signs, design * units, equation, sign_workspace(signs, len(signs)))
    np.testing.assert_allclose(equation * units, bounded(design, y, signs), atol=1e-5)


def test_an_equation_that_obeys_is_left_without_a_look_at_the_covariance():
    signs, equation = np.array([0, 1, -2, 1]), np.array([-5.0, -1.0, 0.0, 3.0, -7.0])
    unknown, work = np.full((5, 5), np.nan), sign_workspace(signs, 5)
    assert not obey_by_covariance(signs, unknown, equation, work)
    assert not obey_by_factor(signs, unknown, equation, work)
    assert equation.tolist() == [-5, -1, 0, 3, -7]


@pytest.mark.parametrize("variance", [0.0, 1.0])
def test_a_singular_covariance_still_gives_the_signs(variance):
    signs, equation = np.array([0, 1, -2]), np.array([1.0, -1.0, 2.0])
    assert obey_by_covariance(signs, np.full((3, 3), variance), equation, sign_workspace(signs, 3))
    assert np.isfinite(equation).all() and equation[1] >= 0 >= equation[2]


def test_leaves_keep_the_sign_of_a_total_gain_and_move_no_slope_that_is_fixed():
    lags = Lag("a", 1, 0.0, -9, 9), Lag("a", 2, 3.0, -9, 9)
    columns = Columns(("a", "b", "c"), ("a", "b", "c"), {}, {}, True, terms=lags)
    movable = np.array([False, True, False, True, True])
    signs = pack_signs(np.array([-1, 0, 1]), columns, movable)
    assert signs.tolist() == [0, 0, 0, 0, -1, -1]
    information = np.random.default_rng(0).normal(size=(2, 6, 6))
    given = np.array([[0, 1, 0, 3, -4.0], [0, 1, 0, 3, -2]])
    level, slopes = constrain_leaves(np.zeros(2), given, information, signs, movable)
    assert level[0] == 0 and (slopes[0] == given[0]).all()
    assert level[1] != 0 and slopes[1, 3] == -slopes[1, 4] and not slopes[1, ~movable].any()


COLUMNS = Columns.infer(Table(pd.DataFrame({"mode": list("abab"), "flow": 1.0, "temp": range(4)})))


def test_signs_are_read_by_name_or_position():
    assert read_signs({"temp": "-", 1: 1.0}, COLUMNS).tolist() == [1, -1]
    assert read_signs(None, COLUMNS).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, -1], "must give"),
        ({"Flow": 1}, "nearest name is 'flow'"),
        ({"mode": 1}, "'mode' holds categories"),
        ({"flow": 2}, "for 'flow', but is 2"),
        ({"flow": False}, "but is False"),
        ({"flow": "up"}, "but is 'up'"),
    ],
)
def test_bad_signs_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        read_signs(given, COLUMNS)
