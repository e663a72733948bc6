import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.errors import RefusedError
from vfl.preparation import cap_label, prepare


def largest_leverage(*columns):
    """By the singular value decomposition, which the product does not use."""
    design = np.column_stack([np.ones(len(columns[0])), *columns])
    left, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return (left[:, sizes > 1e-3] ** 2).sum(axis=1).max()


def normal(rows=200, columns=4):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.mark.parametrize("outlier", [1e3, -1e12])
def test_an_outlier_is_capped_and_so_is_later_data(outlier):
    data = normal()
    capped = data.copy()
    data[7, 1] = outlier
    capped[7, 1] = np.clip(outlier, np.delete(data[:, 1], 7).min(), np.delete(data[:, 1], 7).max())
    preparation = prepare(data)
    matrix = preparation.transform(data)
    np.testing.assert_allclose(matrix, (capped - capped.mean(0)) / capped.std(0), atol=1e-12)
    assert preparation.transform([[0, outlier * 5, 0, 0]])[0, 1] == matrix[7, 1]
    (notice,) = preparation.notices
    assert notice.startswith("Column 'x1': capped")


def test_outliers_that_hide_each_other_or_span_columns_cost_no_column():
    data = normal()
    data[:3, 0] = 1e9, 1e6, -1e3
    data[5, 1:] = 1e4
    data[9, 2] = np.nan
    matrix = prepare(data).transform(data)
    assert matrix.shape == (200, 4)
    assert largest_leverage(matrix) <= 0.9


def test_a_total_that_is_wrong_in_one_row_is_dropped():
    data = normal()
    data[:, 3] = data[:, 0] + data[:, 1]
    assert prepare(data).notices == []
    data[np.argmin(np.abs(data).sum(axis=1)), 3] += 0.5
    preparation = prepare(data)
    assert len(preparation.names) == 3
    assert "x2" in preparation.names
    assert "left out to keep a row from being singled out" in preparation.notices[0]
    assert largest_leverage(preparation.transform(data)) <= 0.9


def test_two_categories_that_differ_in_one_row():
    home = ["a", "b", "c", "d"] * 30
    data = {"home": home, "work": ["b", *home[1:]], "n": normal(120)[:, 0]}
    preparation = prepare(data)
    matrix = preparation.transform(data)
    assert largest_leverage(matrix) <= 0.9
    assert np.linalg.matrix_rank(matrix) == 5  # the four places and the number are all still there
    assert "singled out" in preparation.notices[0]


@given(seed=st.integers(0, 10**6), rows=st.integers(12, 150), columns=st.integers(1, 25))
def test_no_prepared_row_is_over_the_limit(seed, rows, columns):
    rng = np.random.default_rng(seed)
    kinds = [
        lambda: rng.standard_cauchy(rows) ** 3,
        lambda: np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
        lambda: rng.lognormal(0, 3, rows) * (rng.random(rows) < 0.2),
        lambda: rng.choice(list("aaaabbbccde"), rows),
    ]
    data = {f"c{at}": kinds[rng.integers(4)]() for at in range(columns)}
    matrix = prepare(data).transform(data)
    assert largest_leverage(matrix) <= 0.9 + 1e-9
    for column in matrix.T:
        assert rows - np.unique(column, return_counts=True)[1].max() >= 10


def test_an_ordinary_label_is_unchanged():
    data = normal()
    for label in (data[:, 3] * 1e-6, data[:, 0] * 2 + 5):
        capped, notices = cap_label(label, data[:, :3])
        assert (capped.tolist(), notices) == (label.tolist(), [])


@pytest.mark.parametrize("columns", [0, 3])
def test_an_outlying_label_is_capped(columns):
    data, label = normal()[:, :columns], normal()[:, 3].copy()
    label[4] = 1e6
    capped, notices = cap_label(label, data)
    assert capped[4] == np.delete(label, 4).max()
    assert np.count_nonzero(capped != label) == 1
    assert "Capped 1 outlying label" in notices[0]


def test_a_label_that_stands_out_only_beside_the_columns():
    data = normal()
    label = data[:, 0] + 1e-3 * data[:, 3]
    label[np.argmin(np.abs(label))] += 1
    capped, _ = cap_label(label, data[:, :3])
    assert np.count_nonzero(capped != label) == 1
    assert largest_leverage(data[:, :3], capped) <= 0.9


def test_a_label_that_rests_on_one_row_is_refused():
    with pytest.raises(RefusedError, match="a few rows"):
        cap_label(np.array([5.0] + [0.0] * 199), normal())
