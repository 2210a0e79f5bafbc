"""Partial states: any way of cutting and merging gives the result on the whole."""

import pickle

import numpy as np
import pytest
import stored_states
from reference import REDUCTIONS

import tilefold as fold

STORED = stored_states.FOLDER / "statistics-1.bin"


def in_pieces(function, axis, ends, *arrays):
    split = fold.mergeable(function, axis)
    states = [split.partial(*pieces) for pieces in zip(*(np.split(x, ends, axis) for x in arrays), strict=True)]
    states = [pickle.loads(pickle.dumps(state)) for state in states]
    return split.finish(split.merge(states[0], split.merge(*states[1:])))


@pytest.mark.parametrize("name", [*REDUCTIONS, "logsumexp"])
@pytest.mark.parametrize(("cut", "axis"), [(0, 0), (1, None), (-1, (0, 2))])
def test_every_reduction(rng, name, cut, axis):
    x = rng.integers(-3, 9, (9, 9, 9)) / 4 + 0.125
    if name.startswith("nan"):
        np.moveaxis(x, cut, 0)[:3] = np.nan
    result = in_pieces(lambda x: getattr(fold, name)(x, axis), cut, [0, 1, 3, 3, 7], x)
    expected = getattr(fold, name)(x, axis)
    assert (type(result), result.dtype) == (type(expected), expected.dtype)
    np.testing.assert_allclose(result, expected, rtol=1e-12)


def test_a_formula_of_several_arrays(rng):
    x, w, scale = rng.normal(size=(50, 3)), rng.random(50), np.array([1, 2, 3])

    def formula(x, w):
        mean = (x * scale * w[:, None]).sum(0) / w.sum()
        return {"mean": mean, "best": x.sum(1).argmax(), "large": x.T.sum(1, where=w > 0.5) / x.shape[0]}

    result = in_pieces(formula, 0, [7, 8], x, w)
    for name, expected in formula(x, w).items():
        np.testing.assert_allclose(result[name], expected, rtol=1e-12)


def test_a_reduction_that_does_not_commute():
    def number(digits):
        return fold.reduce(lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]), (digits, digits * 0 + 10), (0, 1))[0]

    assert in_pieces(number, 0, [2, 2, 5], np.arange(1, 9)) == 12345678


def test_only_the_whole_needs_elements():
    largest = fold.mergeable(np.nanargmax)
    with pytest.raises(ValueError, match="no elements"):
        largest.finish(largest.partial(np.zeros(0)))
    with pytest.raises(ValueError, match="only NaN"):
        largest.finish(largest.partial(np.full(3, np.nan)))


def statistics(x):
    return np.nansum(x), np.nanvar(x), np.nanargmax(x), np.nanmin(x), np.nanmean(x), fold.logsumexp(np.nan_to_num(x))


def test_a_state_of_the_first_format_goes_on():
    x, split = np.array([3, np.nan, 8, -1, 4, 6]), fold.mergeable(statistics)
    state = fold.PartialState.from_bytes(STORED.read_bytes())  # The state of the first four elements.
    np.testing.assert_allclose(split.finish(split.merge(state, split.partial(x[4:]))), statistics(x), rtol=1e-14)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_states_of_every_reduction_finish_and_merge(version):
    archive, rows = np.load(stored_states.FOLDER / f"version-{version}.npz"), stored_states.STORED_ROWS
    cases = stored_states.cases()
    assert set(archive) == set(cases)
    # The interpreter has the same states, and compiles nothing.
    with fold.options(backend="interp"):
        for name, (function, arrays) in cases.items():
            data = archive[name].tobytes()
            split, state = fold.mergeable(function), fold.PartialState.from_bytes(data)
            assert state.to_bytes() == data
            rest = split.partial(*(x[rows:] for x in arrays))
            for merged, order in [
                (state, np.r_[:rows]),
                (split.merge(state, rest), np.r_[:12]),
                (split.merge(rest, state, state), np.r_[rows:12, :rows, :rows]),
            ]:
                expected = fold.fuse(function)(*(x[order] for x in arrays))
                tolerance = 8 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
                np.testing.assert_allclose(split.finish(merged), expected, rtol=tolerance, err_msg=name, strict=True)


def test_damaged_bytes_are_refused():
    data = STORED.read_bytes()
    flipped = [data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :] for i in range(len(data))]
    for damaged in [*flipped, *(data[:i] for i in range(len(data))), data + b"\0"]:
        with pytest.raises(ValueError, match="partial state"):
            fold.PartialState.from_bytes(damaged)


def scaled_by(weights):
    return lambda x: (x * weights).sum()


@pytest.mark.parametrize(
    ("function", "other"),
    [
        (lambda x: x.sum(), lambda x: (x * x).sum()),
        (lambda x: x.var(), lambda x: x.std()),
        (lambda x: (x > 1000).sum(), lambda x: (x > 2000).sum()),
        (scaled_by(np.float32(2)), scaled_by(np.float32(3))),
        (scaled_by(np.float32([1, 2])), scaled_by(np.float32([1, 3]))),
    ],
)
def test_states_of_different_functions_do_not_merge(function, other):
    x, split = np.ones((3, 2), np.float32), fold.mergeable(function)
    foreign = fold.PartialState.from_bytes(fold.mergeable(other).partial(x).to_bytes())
    for use in (lambda: split.merge(split.partial(x), foreign), lambda: split.finish(foreign)):
        with pytest.raises(ValueError, match="another function"):
            use()


def test_a_function_that_is_written_again_takes_the_state():
    def total(pieces):
        return np.sum(pieces * np.float32([1, 2]))

    state = fold.mergeable(scaled_by(np.float32([1, 2]))).partial(np.ones((3, 2), np.float32))
    again = fold.mergeable(total)
    assert again.finish(again.merge(state, again.partial(np.ones((1, 2), np.float32)))) == 12


def test_states_must_belong_together():
    sums, maxima = fold.mergeable(lambda x: x.sum(0)), fold.mergeable(lambda x: x.max(0))
    state = sums.partial(np.ones((2, 3)))
    for other in (np.ones((2, 4)), np.ones((2, 3), np.float32), np.ones(2)):
        with pytest.raises(ValueError, match="the state is of"):
            sums.merge(state, sums.partial(other))
    with pytest.raises(ValueError, match="the state is of"):
        maxima.finish(state)
    with pytest.raises(TypeError, match="expected a PartialState"):
        sums.merge(state, state.to_bytes())
    with pytest.raises(ValueError, match="differ in length"):
        fold.mergeable(np.dot).partial(np.ones(2), np.ones(3))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.sum(1), "a result keeps the axis"),
        (lambda x: (x - x.mean()).max(), "a statistic of all the pieces"),
        (lambda x: (x / x.shape[0]).sum(), "the length of the axis"),
        (lambda x: x.sum() / len(x), "Python looks at the length"),
        (lambda x: x.cumsum(0).max(), "a scan or a window"),
        (lambda x: x[1:].sum(), "sliced, indexed or reshaped"),
        (lambda x: (x * x.T).sum(), "not cut with it"),
    ],
)
def test_what_needs_more_than_one_pass_is_refused(function, reason):
    with pytest.raises(TypeError, match=reason):
        fold.mergeable(function).partial(np.ones((3, 3)))
