"""Runs products on tests/simulator, which stands in for the NVIDIA driver of the whole process."""

import contextlib
import ctypes
import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor

import torch
from compiler_report import faults
from gpu_products import sample_of
from toolchains import end_without

import tilewright as tw

DLPACK_CUDA = 2
_pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
_pointer_of.restype, _pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


def _install(library, multiprocessors):
    os.environ["SIMULATED_MULTIPROCESSORS"] = str(multiprocessors)
    ctypes.CDLL(library)
    torch.set_num_threads(1)
    tw.settings.debug_info = True
    assert tw.Device("cuda:0").model == "Simulated Hopper"


@contextlib.contextmanager
def process_with_gpu(multiprocessors):
    """Gives a function that calls another in a process whose cuda:0 is simulated."""
    library = os.environ.get("TILEWRIGHT_TEST_SIMULATOR") or end_without("no simulator: run ./dev test")
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, _install, (library, multiprocessors)) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


class OnGpu:
    """A tensor in the host's memory, which is the simulated GPU's too."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, **_):
        capsule = self.tensor.__dlpack__()
        # In a DLTensor, the device's type follows the data's address.
        ctypes.c_int32.from_address(_pointer_of(capsule, b"dltensor") + 8).value = DLPACK_CUDA
        return capsule


def on_gpu(value):
    if isinstance(value, dict):
        return {name: on_gpu(each) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(on_gpu, value))
    if isinstance(value, tw.per_group):
        return tw.per_group(on_gpu(value.array))
    return OnGpu(value) if isinstance(value, torch.Tensor) else value


def simulated(product):
    """As `product.on("cuda:0")`."""

    def redirected(function):
        return lambda *operands, **keywords: function(*on_gpu(operands), **on_gpu(keywords))

    instance = product.on("cpu")
    instance.keywords["device"] = "cuda:0"
    instance.run, instance.make_plan = redirected(instance.run), redirected(instance.make_plan)
    return instance


def check(product, family, config):
    instance = simulated(product)
    plan = instance.plan(family=family, config=config)
    assert not faults(plan, plan.compile())
    instance.check(family=family, config=config)


def check_sample(product, family):
    instance = simulated(product)
    for config in sample_of(instance.plan(family=family).configs, 1, random.Random(str(product))):
        instance.check(family=family, config=config)
