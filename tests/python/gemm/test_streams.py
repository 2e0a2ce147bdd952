"""Streams, graphs and threads on a GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tilewright as tw

pytestmark = pytest.mark.gpu


def integers(*shape):
    return torch.randint(-1, 2, shape, device="cuda").bfloat16()


def exact(a, b):
    return (a.double() @ b.double()).float()


@pytest.mark.parametrize("m", [16, 1024])
def test_operands_written_by_the_kernel_just_before(m):
    """Each shift makes the next two kernels' weights, so a load before the wait sees stale ones."""
    size = 1024
    shift = torch.eye(size, device="cuda").roll(1, 0).bfloat16()
    buffers = [integers(size, size) for _ in range(2)]
    start, tokens = buffers[0].clone(), integers(m, size)
    results = torch.empty(40, m, size, device="cuda")

    def chain():
        for step, result in enumerate(results):
            tw.gemm(shift, buffers[step % 2], out=buffers[1 - step % 2])
            tw.gemm(tokens, buffers[1 - step % 2].T, out=result)

    # Replayed from a graph, the kernels follow each other closely enough to overlap.
    chain()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        chain()
    buffers[0].copy_(start)
    graph.replay()
    for step, result in enumerate(results):
        assert torch.equal(result, exact(tokens, start.roll(step + 1, 0).T))


def test_a_graph_outlives_another():
    a, b = integers(16, 8192), integers(256, 8192).T
    graphs, results = [torch.cuda.CUDAGraph() for _ in range(2)], []
    for graph in graphs:
        with torch.cuda.graph(graph):
            results.append(tw.gemm(a, b, out_dtype="f32"))
    del graph, graphs[0]
    a.copy_(integers(16, 8192))
    graphs[0].replay()
    assert torch.equal(results[1], exact(a, b))


def test_a_first_call_during_capture():
    a, b = integers(200, 64), integers(64, 72)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = tw.gemm(a, b, epilogue="acc + 4321", out_dtype="f32")
    graph.replay()
    assert torch.equal(result, exact(a, b) + 4321)


def test_threads_run_split_products_on_their_own_streams():
    def run(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            a, b = integers(16, 8192), integers(256, 8192).T
            results = [tw.gemm(a, b, out_dtype="f32") for _ in range(200)]
            return bool((torch.stack(results) == exact(a, b)).all())

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(4)))


def test_a_thread_that_never_used_cuda():
    a, b, out = integers(200, 64), integers(64, 72), torch.empty(200, 72, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tw.gemm, a, b, out=out).result()
    assert torch.equal(out, exact(a, b))


def test_tuning_during_capture_says_to_call_first():
    a, b, out = integers(200, 72), integers(72, 88), integers(200, 88)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        out.zero_()
        with pytest.raises(tw.DeviceError, match="once before, outside the graph"):
            tw.gemm(a, b, out=out, tune=True)


def test_8_bit_floats_are_as_accurate_as_torchs():
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("the GPU has no 8-bit floats")
    # Positive values make the sum grow, which is where a short accumulator loses most.
    a, b = (torch.rand(512, 8192, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device="cuda")
    expected = a.double() @ b.double().T
    theirs = torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32, use_fast_accum=False)
    ours = tw.gemm(a, b.T, out_dtype="f32")
    assert torch.linalg.norm(ours - expected) <= 1.05 * torch.linalg.norm(theirs - expected)
