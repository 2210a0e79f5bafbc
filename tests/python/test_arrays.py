"""What may be passed in, and what comes out."""

import array

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import tilefold as fold


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return np.arange(4)


class OnlyDLPack:
    data = np.arange(4)

    def __dlpack__(self, **arguments):
        return self.data.__dlpack__(**arguments)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


@pytest.mark.parametrize(
    "x",
    [
        6,
        6.0,
        np.int8(6),
        np.array(6),
        [[0, 1], [2, 3]],
        (1, 2, 3),
        range(4),
        b"\x01\x02\x03",
        bytearray(b"\x01\x02\x03"),
        array.array("d", [1, 2, 3]),
        memoryview(np.arange(4)),
        OnlyArray(),
        OnlyDLPack(),
    ],
    ids=lambda x: type(x).__name__,
)
def test_anything_array_like(x):
    result = fold.sum(x)
    assert result == 6
    assert isinstance(result, np.generic)


def test_a_bfloat16_scalar_comes_out():
    result = fold.sum(np.ones(1024, bfloat16))
    assert type(result) is bfloat16
    assert result == 1024


def test_a_field_of_packed_records_is_unaligned():
    records = np.zeros((40, 50), [("tag", "u1"), ("value", "f8")])
    records["value"] = np.arange(2000).reshape(40, 50)
    for axis in (0, 1):
        assert_array_equal(fold.sum(records["value"], axis), records["value"].sum(axis))


@pytest.mark.parametrize("dtype", [">i2", ">u4", ">i8", ">f2", ">f4", ">f8"])
def test_byte_swapped_input_gives_a_native_result(dtype):
    x = np.arange(600).reshape(20, 30).astype(dtype)
    result = fold.max(x, 0)
    assert result.dtype.isnative
    assert_array_equal(result, x[-1])


def test_any_nonzero_byte_is_true():
    assert fold.sum(np.array([0, 1, 2, 255], np.uint8).view(bool)) == 3


def test_read_only_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(10_000.0))
    assert fold.sum(np.load(tmp_path / "x.npy", mmap_mode="r")) == 49_995_000


def test_32_dimensions():
    assert fold.sum(np.ones((2, 1) * 16), tuple(range(1, 32))).tolist() == [2**15] * 2


def test_the_result_follows_the_inputs_order_in_memory():
    assert fold.sum(np.ones((3, 4, 5), order="F"), 1).flags.f_contiguous


def test_a_large_result_outlives_later_ones():
    first = fold.sum(np.ones((10**6, 2)), 1)
    fold.sum(np.zeros((10**6, 2)), 1)
    fold.clear_cache()
    assert first.flags.writeable
    assert (first == 2).all()


def test_no_copy_of_the_input_is_made(run_python):
    code = """
        x = np.ones((2**14, 2**14), np.float32)
        out = np.ones(2**23, np.int64)
        # Each thread has scratch of up to half its cache, so that is stated and not this machine's.
        sizes = {"local_bytes": 64 << 10, "block_bytes": 64, "cache_line_bytes": 64, "vector_bytes": 32}
        fold.set_options(platform=fold.Platform(cores=64, is_cpu=True, **sizes))
        fold.sum(out[:2])  # It pages the library in.
        before = peak_kib()
        fold.nanargmax(x.reshape(2**23, -1), 1, out=out)
        with fold.options(threads=64):
            fold.var(x, 0), fold.var(x.reshape(-1, 1024), 0)
        fold.sum(x), fold.var(x, 0), fold.argmax(x[::-1, ::3], 1), fold.sum(x.T.view(">f4"), 1)
        print(peak_kib() - before)
    """
    # The compiler's own memory is not in question, so the kernels are on disk first.
    run_python(code, TILEFOLD_THREADS=2)
    assert int(run_python(code, TILEFOLD_THREADS=2).stdout) < 16 * 1024


class TestMasked:
    x = np.ma.array([[1.0, 9.0, 3.0], [4.0, 5.0, 6.0]], mask=[[0, 1, 0], [0, 0, 1]])

    def test_the_mask_counts_as_where(self):
        assert_array_equal(fold.mean(self.x, 1), [2, 4.5])
        assert_array_equal(fold.argmax(self.x, 1), [2, 1])

    def test_the_mask_joins_where(self):
        assert fold.sum(self.x, where=[False, True, True]) == 8

    def test_a_masked_condition_is_false(self):
        assert fold.sum(self.x.data, where=self.x > 2) == 12

    def test_no_mask(self):
        assert fold.sum(np.ma.array([1, 2])) == 3

    def test_out_may_have_no_mask(self):
        with pytest.raises(TypeError, match="without a mask"):
            fold.sum(self.x, 0, out=np.ma.zeros(3))
