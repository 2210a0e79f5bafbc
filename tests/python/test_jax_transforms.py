"""Tilefold's functions under JAX's `jit`, `grad` and `vmap`."""

import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from differentiable import CASES, tables, weighted
from jax import numpy as jnp
from numpy.testing import assert_allclose

import tilefold as fold

X = jnp.sin(jnp.arange(24.0)).reshape(2, 3, 4)
W = jnp.linspace(0.5, 2, 4)


@fold.fuse
def gated_norm(x, weight):
    return fold.rms_norm(x / (1 + np.exp(-x)), weight)


def plain_gated_norm(x, weight):
    h = jax.nn.silu(x)
    return h * jax.lax.rsqrt((h * h).mean(-1, keepdims=True) + 1e-6) * weight


def test_inside_jax():
    x = jnp.arange(12.0).reshape(3, 4) / 10
    assert_allclose(jax.jit(jax.vmap(jax.grad(fold.logsumexp)))(x), jax.nn.softmax(x), rtol=1e-5)


def summed(f):
    return lambda x, w: jnp.sin(f(x, w)).sum()


@pytest.mark.parametrize(
    "transform",
    [
        jax.jit,
        lambda f: jax.grad(summed(f)),
        lambda f: jax.vmap(jax.vmap(f, (0, None)), (1, None), 1),
        lambda f: jax.jit(jax.vmap(jax.grad(summed(f), 1), (0, None))),
        lambda f: jax.jit(jax.grad(summed(jax.vmap(f, (0, None))), 1)),
        lambda f: jax.jit(jax.jacrev(jax.grad(summed(f), 1), 1)),
        lambda f: jax.jit(jax.grad(summed(jax.checkpoint(f)))),
        lambda f: jax.grad(lambda x, w: jax.lax.scan(lambda h, row: (f(h + row, w), None), x[0], x)[0].sum(), 1),
    ],
)
def test_transforms(transform):
    assert_allclose(transform(gated_norm)(X, W), transform(plain_gated_norm)(X, W), atol=2e-5)


def test_a_formula_is_one_call_on_xla_s_own_buffers():
    text = jax.jit(gated_norm).lower(X, W).compile().as_text()
    assert text.count("custom_call_target") == 1 and "tilefold_formula" in text and " copy(" not in text


@pytest.mark.parametrize("name", ["sort", "rows", "user's scan of pairs", "move_std", "group_median", "cummax"])
def test_without_64_bit_dtypes(name):
    arrays = tables()
    function = weighted(CASES[name], *arrays)
    found = jax.jit(jax.grad(fold.fuse(function), (0, 1)))(*(x.astype(np.float32) for x in arrays))
    assert_allclose(found, fold.grad(function, (0, 1))(*arrays), atol=1e-4)


def test_with_them():
    with jax.enable_x64(True):
        x = jnp.array([1.0, 1 + 1e-12])
        assert_allclose(jax.jit(jax.grad(fold.var))(x), [-5e-13, 5e-13], rtol=1e-3)
        assert jax.jit(fold.argmax)(x).dtype == np.int64


def test_second_derivatives_of_a_bare_normalisation():
    ours, theirs = (
        jax.jacrev(jax.grad(lambda x, norm=norm: (norm(x) * W).sum()))(X[0])
        for norm in (fold.layer_norm, jax.nn.standardize)
    )
    assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_traced_labels_captured_tracers_and_our_own_grad():
    def loss(x, labels):
        return -np.take_along_axis(fold.log_softmax(x), labels[:, None], 1).sum()

    x, labels = X[0], jnp.array([3, 0, 1])
    expected = jax.nn.softmax(x) - jax.nn.one_hot(labels, 4)
    assert_allclose(jax.jit(jax.grad(fold.fuse(loss)))(x, labels), expected, atol=1e-6)
    assert_allclose(jax.jit(fold.grad(loss))(x, labels), expected, atol=1e-6)
    assert_allclose(jax.grad(lambda w: fold.fuse(lambda x: np.sum(x * w))(x))(W), x.sum(0), atol=1e-6)
    with pytest.raises(Exception, match="out of bounds"):
        jax.jit(fold.fuse(loss))(x, labels + 1).block_until_ready()


def test_a_branch_works_where_it_does_in_jax():
    function = fold.fuse(lambda x: np.exp(x).sum() if x.sum() > 0 else x.sum())
    assert_allclose(jax.grad(function)(W), np.exp(W), rtol=1e-6)
    with pytest.raises(jax.errors.TracerBoolConversionError):
        jax.jit(function)(W)


def test_a_python_body_runs_from_a_compiled_program():
    @fold.custom_op("i->i", gradient=lambda x, y, dy: y * dy)
    def exponential(x, out):
        np.exp(x, out=out)

    assert_allclose(jax.jit(jax.grad(lambda x: exponential(x).sum()))(W), np.exp(W), rtol=1e-6)


def test_our_view_of_the_interface_is_jaxlib_s(tmp_path):
    fields = {
        ("CallFrame", "CallFrame"): "api=api context=ctx arguments=args results=rets attributes=attrs",
        ("Api", "Api"): "make_error=XLA_FFI_Error_Create get_stream=XLA_FFI_Stream_Get "
        "get_device_ordinal=XLA_FFI_DeviceOrdinal_Get",
        ("Buffer", "Buffer"): "data=data rank=rank shape=dims",
        ("Buffers", "Args"): "count=size items=args",
        ("Attributes", "Attrs"): "values=attrs",
        ("Metadata", "Metadata"): "version=api_version traits=traits",
        ("MetadataQuery", "Metadata_Extension"): "answer=metadata",
        ("ErrorRequest", "Error_Create_Args"): "message=message code=errc",
        ("ContextQuery<void*>", "Stream_Get_Args"): "context=ctx answer=stream",
        ("ContextQuery<int32_t>", "DeviceOrdinal_Get_Args"): "context=ctx answer=device_ordinal",
    }
    lines = ['#include "xla_abi.h"', '#include "xla/ffi/api/c_api.h"', "using namespace tilefold::xla;"]
    for (ours, theirs), pairs in fields.items():
        for own, other in (pair.split("=") for pair in pairs.split()):
            lines.append(f"static_assert(offsetof({ours}, {own}) == offsetof(XLA_FFI_{theirs}, {other}));")
    (source := tmp_path / "layout.cpp").write_text("\n".join(lines))
    folders = [Path(__file__).parents[2] / "python/src", jax.ffi.include_dir()]
    subprocess.run(
        ["c++", "-std=c++20", "-fsyntax-only", "-fpermissive", *(f"-I{x}" for x in folders), source], check=True
    )
