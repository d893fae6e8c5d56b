"""The quick ways of coding a table give what the plain ones do."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import chaidcart as cc
from chaidcart.data.infer import extremes
from chaidcart.data.repeats import factorize
from chaidcart.data.table import as_table

ROWS = 30_000
LABELS = {
    "prefixes": ["", "\0", "\0\0", None, "é", *("a" * size for size in range(1, 40))],
    "one byte apart": ["a" * k + "b" + "a" * (49 - k) for k in range(50)],
    "the most": [str(k) for k in range(127)],
    "too many": [str(k) for k in range(128)],
    "no bytes": ["", None],
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("dtype", ["str", "string", object, pd.ArrowDtype(pa.string())], ids=str)
def test_long_text_is_factorized_as_by_pandas(labels, dtype):
    drawn = np.array(labels, object)[np.random.default_rng(0).integers(len(labels), size=ROWS)]
    column = pd.Series(drawn, dtype=dtype)
    for form in column, column[7:-3], column[::-1], pd.concat([column[5:], column[:9]]):
        values = as_table(form.to_frame()).column(0)
        codes, distinct = factorize(values)
        assert len(set(distinct)) == len(distinct) == len(set(labels) - {None})
        decoded = np.array([*distinct, None], object)[codes]
        assert decoded.tolist() == [None if pd.isna(v) else v for v in form.tolist()]


def test_equal_objects_are_one_label():
    values = np.array(["ab", "".join("ab"), None, np.nan, 2, 2.0] * ROWS, object)
    codes, distinct = factorize(values)
    assert codes.tolist() == [0, 0, -1, -1, 1, 1] * ROWS
    assert distinct.tolist() == ["ab", 2]


def test_new_levels_give_one_warning_at_the_callers_line():
    X = pd.DataFrame({"a": list("xy") * 5, "b": list("uv") * 5, "c": list("pq") * 5})
    model = cc.CHAIDClassifier().fit(X, [0, 1] * 5)
    with pytest.warns(UserWarning) as caught:
        model.predict(pd.DataFrame({"a": ["x", "z"], "b": ["w", "t"], "c": ["p", None]}))
    assert [warning.filename for warning in caught] == [__file__]
    assert str(caught[0].message).startswith(
        "Column 'a' has a level new to the model in 1 row, such as 'z'; "
        "column 'b' has a level new to the model in 2 rows, such as 'w'. "
    )


@pytest.mark.parametrize(
    "model",
    [
        cc.CHAIDRegressor(),
        cc.CARTRegressor(),
        cc.RandomForestRegressor(3),
        cc.GradientBoostingRegressor(n_estimators=5, max_bins=4),
        cc.BaggingRegressor(Ridge(solver="lsqr", tol=1e-13), 2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_declared_columns_leave_the_rest_of_a_matrix_sparse(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 6)) * (rng.random((900, 6)) < 0.3)
    x[:, 3], x[:, 1] = rng.choice([-4, 0, 2, 5, 7, 9], 900), rng.choice([0, 1, 3], 900)
    y = 2 * np.isin(x[:, 3], [0, 7]) + x[:, 0] + (x[:, 1] == 1) + rng.normal(0, 0.1, 900)
    x[::11, 3] = np.nan
    new, weight = x.copy(), rng.integers(0, 9, 900)
    new[::7, 3] = 6
    model.set_params(nominal=[3], ordinal={1: [3, 2, 0, 1]}, random_state=0)
    predictions = []
    for form in np.asarray, sparse.csr_array:
        with pytest.warns(UserWarning, match="'x3' has a level new"):
            predictions.append(model.fit(form(x), y, weight).predict(form(new)))
    np.testing.assert_allclose(*predictions, atol=1e-6)
    for coded in model._training_data(form(x), y), model._encode(form(x)):
        assert coded.sparse.nnz == 2 * 900 + np.count_nonzero(x[:, [0, 2, 4, 5]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_frame_is_read_in_place(dtype):
    x = np.random.default_rng(0).normal(size=(3000, 200)).astype(dtype)
    frame = pd.DataFrame(x)
    pieces = pd.concat([frame[[0]].copy(), frame.iloc[:, 1:]], axis=1)
    assert np.shares_memory(as_table(frame).matrix, frame[5])
    assert as_table(pieces).matrix is None
    model = cc.CHAIDClassifier().fit(frame, x[:, 150] > 0)
    assert model.get_n_leaves() > 1
    assert np.array_equal(model.apply(frame), model.apply(pieces))
    assert np.array_equal(model.apply(np.asfortranarray(x)), model.apply(x))


@pytest.mark.parametrize("order", "CF")
def test_an_infinity_is_found_in_a_large_array(order):
    X = np.random.default_rng(0).normal(size=(3000, 400)).copy(order)
    model = cc.CHAIDClassifier().fit(X[:50], np.arange(50) % 2)
    X[5, 7] = np.nan
    assert len(model.predict(X)) == 3000 and X.flags.writeable
    X[-1, -2] = -np.inf
    with pytest.raises(ValueError, match="'x398' holds infinite"):
        model.predict(X)


@pytest.mark.parametrize("place", [0, 7, 50_000, -9, -1])
@pytest.mark.parametrize("odd", [np.nan, -np.inf, np.inf, 99.0, -99.0])
def test_the_extremes_of_a_long_column_are_found_anywhere(place, odd):
    column = np.random.default_rng(0).normal(size=100_003)
    column[place] = odd
    assert extremes(column) == (np.nanmin(column), np.nanmax(column), np.isnan(odd))


def test_a_long_column_of_missing_values_has_no_extremes():
    np.testing.assert_equal(extremes(np.full(100_003, np.nan)), (np.nan, np.nan, True))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("place", [0, 77, -1])
def test_the_extremes_of_a_long_matrix_are_found_anywhere(dtype, place):
    matrix = np.random.default_rng(0).integers(9, size=(100_003, 4)).astype(dtype)
    matrix[place, :2] = -5, 50
    floats = matrix.dtype.kind == "f"
    if floats:
        matrix[place, 2] = matrix[:, 3] = np.nan
    last = (np.nan, np.nan) if floats else (0, 8)
    expected = [-5, 0, 0, last[0]], [8, 50, 8, last[1]], [False, False, floats, floats]
    np.testing.assert_equal([part.tolist() for part in extremes(matrix)], list(expected))
