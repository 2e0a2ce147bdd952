"""`tw.gemm` and its kin under autograd, forward mode, transforms and tracers."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import tilewright as tw

M, N, K = 3, 5, 4
OFFSETS = torch.tensor([1, 1, 3], dtype=torch.int32)
GROUP_OF_ROW = [0, 2, 2]


def random(*shape):
    return torch.randn(shape, dtype=torch.float64)


def leaf(*shape):
    return random(*shape).requires_grad_()


def tanh_of(**args):
    return {"epilogue": "tanh(acc + y) * s", "args": args | {"s": 2.0}}


# Ours, torch's, and the shapes of their inputs.
PRODUCTS = {
    "gemm": (
        lambda a, b, y: tw.gemm(a, b, **tanh_of(y=y)),
        lambda a, b, y: (a @ b + y).tanh() * 2,
        [(M, K), (K, N), (N,)],
    ),
    "grouped_gemm": (
        lambda a, b, y: tw.grouped_gemm(a, b, OFFSETS, **tanh_of(y=tw.per_group(y))),
        lambda a, b, y: ((a[:, None] @ b[GROUP_OF_ROW])[:, 0] + y[GROUP_OF_ROW]).tanh() * 2,
        [(M, K), (3, K, N), (3, N)],
    ),
    "conv2d": (
        lambda x, w, y: tw.conv2d(x, w, padding=1, **tanh_of(y=y)),
        lambda x, w, y: (functional.conv2d(x, w, padding=1) + y).tanh() * 2,
        [(1, 2, 2, 3), (2, 2, 2, 2), (2, 1, 1)],
    ),
    "plan": (
        lambda a, b, y: PLAN(a, b, args={"y": y}),
        lambda a, b, y: (a @ b + y).tanh() * 2,
        [(M, K), (K, N), (N,)],
    ),
}
PLAN = tw.plan(random(M, K), random(K, N), **tanh_of(y=random(N)))


@pytest.fixture(params=PRODUCTS)
def product(request):
    ours, theirs, shapes = PRODUCTS[request.param]
    return ours, theirs, [random(*shape) for shape in shapes]


def of_all(transform):
    return lambda function: transform(function, argnums=(0, 1, 2))


def summed(function):
    return lambda *inputs: function(*inputs).square().sum()


def with_duals(function):
    def run(*inputs):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(*(forward_ad.make_dual(x, x.cos()) for x in inputs)))

    return run


def with_backward(function):
    def run(*inputs):
        inputs = [each.clone().requires_grad_() for each in inputs]
        return torch.autograd.grad(function(*inputs).mul_(3).sum(), inputs)

    return run


def tangent_of(function):
    return lambda *inputs: torch.func.jvp(function, inputs, tuple(x.cos() for x in inputs))[1]


def gradient_of(function):
    return torch.func.grad(summed(function), argnums=1)


TRANSFORMS = {
    "backward": with_backward,
    "duals": with_duals,
    "duals through backward": lambda f: with_duals(lambda *inputs: with_backward(f)(*inputs)[1]),
    "jvp": tangent_of,
    "jacrev": of_all(torch.func.jacrev),
    "jacfwd": of_all(torch.func.jacfwd),
    "jvp of jvp": lambda f: tangent_of(tangent_of(f)),
    "jvp of grad": lambda f: tangent_of(gradient_of(f)),
    "grad of jvp": lambda f: gradient_of(tangent_of(f)),
    "grad of grad": lambda f: gradient_of(gradient_of(f)),
    "vmap": lambda f: (
        lambda a, b, y: torch.vmap(f, (0, None, 1))(torch.stack([a, -a]), b, torch.stack([y, y * 2], 1))
    ),
    "functionalize": torch.func.functionalize,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_derivatives_and_transforms(product, name):
    ours, theirs, inputs = product
    assert_close(TRANSFORMS[name](ours)(*inputs), TRANSFORMS[name](theirs)(*inputs))


def exported(function, inputs):
    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    return torch.export.export(Model(), tuple(inputs), strict=False).module()


def traced(**options):
    return lambda f, inputs: make_fx(f, _allow_non_fake_inputs=True, **options)(*inputs)


TRACERS = {
    "real": traced(),
    "fake": traced(tracing_mode="fake"),
    "symbolic": traced(tracing_mode="symbolic"),
    "pre_dispatch": traced(pre_dispatch=True),
    "export": exported,
    "compile": lambda f, inputs: torch.compile(f, backend="eager"),
}
if hasattr(torch.jit, "trace"):  # Later releases of torch have dropped it.
    TRACERS["jit"] = torch.jit.trace


@pytest.mark.filterwarnings("ignore:Dynamo does not know", "ignore:.*torch.jit.trace.* is deprecated")
@pytest.mark.parametrize("name", TRACERS)
def test_a_traced_graph_has_the_product_and_its_derivatives(product, name):
    ours, theirs, inputs = product
    graph, others = TRACERS[name](ours, inputs), [torch.randn_like(each) for each in inputs]
    for transform in (lambda f: f), with_backward, *([] if name == "compile" else [with_duals]):
        assert_close(transform(graph)(*others), transform(theirs)(*others))


def test_fake_tensors_and_dispatch_modes(product):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function.namespace)
            return function(*args, **(kwargs or {}))

    ours, theirs, inputs = product
    seen, expected, mode = [], theirs(*inputs), FakeTensorMode(allow_non_fake_inputs=True)
    with Recorder():
        result = ours(*inputs)
    assert_close(result, expected)
    assert seen == ["tilewright"]
    assert ours(*map(mode.from_tensor, inputs)).shape == expected.shape


@pytest.mark.parametrize("name", ["a", "b", "c", "alpha", "beta", "scale_a", "scale_b", "s"])
def test_any_one_argument_may_require_grad(name):
    shapes = {"a": (M, K), "b": (K, N), "c": (N,), "scale_a": (M, 1), "scale_b": (1, N)}
    given = {each: random(*shapes.get(each, ())) for each in (*shapes, "alpha", "beta", "s")}
    varied = given[name].requires_grad_()
    a, b, c, scale_a, scale_b, alpha, beta, s = given.values()
    ours = tw.gemm(args={"s": given.pop("s")}, epilogue="acc * s", **given)
    theirs = (alpha * scale_a * scale_b * (a @ b) + beta * c) * s
    assert_close(*(torch.autograd.grad(y.square().sum(), varied) for y in (ours, theirs)))


def test_other_libraries_arrays_beside_a_tensor_that_requires_grad():
    a, b = torch.ones(M, K, dtype=torch.bfloat16, requires_grad=True), np.ones((K, N), ml_dtypes.bfloat16)
    y = tw.gemm(a, b[::-1], alpha=np.array(2.0))
    b[...] = 0
    assert (torch.autograd.grad(y.sum(), a)[0] == 2 * N).all()
    with pytest.raises(tw.DTypeError, match="b requires grad, but a is a numpy"):
        tw.gemm(b.T, a.T)


def test_autocast_is_left_to_the_operator():
    with torch.autocast("cpu"):
        assert tw.gemm(torch.ones(M, K, requires_grad=True), torch.ones(K, N)).dtype == torch.float32


def test_out_has_no_derivative():
    a, b, out = random(M, K), leaf(K, N), torch.zeros(M, N, dtype=torch.float64)
    with pytest.raises(tw.OptionError, match="b requires grad, but a call with out= has no derivative"):
        tw.gemm(a, b, out=out)
    with forward_ad.dual_level(), pytest.raises(tw.OptionError, match="a has a forward-mode tangent"):
        tw.gemm(forward_ad.make_dual(a, a), b.detach(), out=out)
    assert not out.any()
    with torch.no_grad():
        assert_close(tw.gemm(a, b, out=out), a @ b)


def test_out_is_traced():
    def function(a, b, out):
        return tw.grouped_gemm(a, b, OFFSETS[:2], out=out)

    graph = traced()(function, [random(M, K), random(2, K, N), random(M, N)])
    a, b, out = random(M, K), random(2, K, N), random(M, N)
    expected = torch.cat([a[:1] @ b[0], out[1:]])
    graph(a, b, out)
    assert_close(out, expected)
    with pytest.raises(tw.ShapeError, match="out has shape"):
        traced()(function, [a, b, random(M + 1, N)])


def test_a_watched_plan_keeps_its_numbers_and_its_checks():
    x, w = leaf(1, 2, 2, 3), leaf(2, 2, 2, 2)
    plan = tw.plan_conv2d(x, w, padding="same", alpha=3.0, target="host", **tanh_of(y=random(2, 1, 1)))
    y = random(2, 1, 1)
    theirs = (3 * functional.conv2d(functional.pad(x, (0, 1, 0, 1)), w) + y).tanh() * 2
    assert_close(*([z, *torch.autograd.grad(z.sum(), (x, w))] for z in (plan(x, w, args={"y": y}), theirs)))
    with pytest.raises(tw.ShapeError, match="the plan expects"):
        plan(x, w[:1], args={"y": y[:1]})


def test_a_plan_does_not_keep_a_tensor_that_requires_grad_as_a_number():
    with pytest.raises(tw.OptionError, match="alpha requires grad, but a plan would keep only"):
        tw.plan(leaf(M, K), leaf(K, N), alpha=leaf())


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_a_call_that_nothing_watches_does_not_leave_the_extension(mode, monkeypatch):
    a, b = torch.nn.Parameter(random(M, K), requires_grad=mode is not contextlib.nullcontext), random(K, N)
    monkeypatch.delattr("tilewright._torch_tensors._watched")
    with mode():
        assert_close(tw.gemm(a, b), a @ b)


def test_a_tensor_without_memory_is_refused():
    freed = random(M, K)
    freed.untyped_storage().resize_(0)
    for a in freed, torch._efficientzerotensor((M, K), dtype=torch.float64):
        with pytest.raises(tw.DTypeError, match=r"^a "):
            tw.gemm(a, random(K, N))


def test_a_kernel_of_your_own_refuses_what_torch_would_miss():
    source = """#include <tilewright/host.hpp>
    void run(const tilewright::kernels::WorkGroup&, double* x) { *x = 7; }
    TW_HOST_KERNEL(fill, run)"""
    kernel = tw.compile(source, language="c++").kernel("fill", device="cpu")

    class Fill(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            kernel.launch(1, 1, x)
            return x.clone()

    assert Fill.apply(leaf(1)).item() == 7
    with pytest.raises(tw.OptionError, match="argument 1 requires grad, but autograd cannot see"):
        kernel.launch(1, 1, leaf(1))
    with pytest.raises(tw.OptionError, match="torch is tracing this call"):
        make_fx(lambda x: kernel.launch(1, 1, x))(random(1))
    with pytest.raises(tw.Error, match="conj"):
        kernel.launch(1, 1, torch.ones(1, dtype=torch.complex128).conj())
