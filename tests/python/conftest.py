import functools
import os
import shutil
import tempfile

import pytest
from toolchains import end_without

import tilewright as tw


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run the long sweeps too")
    parser.addoption("--export-bundle", metavar="FILE", help="keep the kernels that the run compiled")
    parser.addoption("--import-bundle", metavar="FILE", help="start with those kernels, in place of DPC++")


def pytest_configure(config):
    config.addinivalue_line("markers", "exhaustive: a long sweep, which runs only with --exhaustive")
    config.addinivalue_line("markers", "for_bundle: compiles, with no GPU, the SYCL kernels of a gpu test")
    config.addinivalue_line("markers", "gpu: needs a CUDA device")
    config.addinivalue_line("markers", "sycl: needs DPC++ and a SYCL device")
    config.addinivalue_line("markers", "toolchain(name): needs that compiler")
    # Idle threads of torch and NumPy would spin on the cores that other workers need.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Inductor would try each of the processor's instruction sets in a new process that imports torch.
    os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")
    # Parallel workers inherit the folder, so each kernel is compiled once in a run.
    if not hasattr(config, "workerinput"):
        for variable in "TILEWRIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR":
            cache = os.environ[variable] = tempfile.mkdtemp(prefix="tilewright-test-")
            config.add_cleanup(functools.partial(shutil.rmtree, cache, ignore_errors=True))
        if bundle := config.getoption("--import-bundle"):
            tw.cache.import_bundle(bundle)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("exhaustive")])
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


def pytest_sessionfinish(session):
    if (bundle := session.config.getoption("--export-bundle")) and not hasattr(session.config, "workerinput"):
        tw.cache.export_bundle(bundle)


def device_names(prefix=""):
    return [device.name for device in tw.devices() if device.name.startswith(prefix)]


@functools.cache
def missing_toolchains():
    return {each.name: each.how_to_get for each in tw.toolchains() if not each.found}


def is_served_by_bundle(item, toolchain):
    travels = item.get_closest_marker("gpu") or item.get_closest_marker("for_bundle")
    return toolchain == "dpcpp-nvidia" and travels and item.config.getoption("--import-bundle")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("toolchain"):
        if is_served_by_bundle(item, marker.args[0]):
            continue
        if how_to_get := missing_toolchains().get(marker.args[0]):
            end_without(f"no {marker.args[0]}: {how_to_get}")
    if item.get_closest_marker("gpu") and not device_names("cuda"):
        pytest.skip("no CUDA device")
    if item.get_closest_marker("sycl") and not device_names("sycl"):
        stop = pytest.fail if os.environ.get("TILEWRIGHT_REQUIRE_SYCL") == "1" else pytest.skip
        stop(f"no SYCL device: {tw.unavailable_backends()['sycl']}")


def pytest_generate_tests(metafunc):
    """Runs a test that takes `device` with the name of each device present."""
    if "device" in metafunc.fixturenames:
        names = device_names() + ([] if device_names("sycl") else ["sycl:cpu"])
        marks = {"sycl": [pytest.mark.sycl], "cuda": [pytest.mark.gpu]}
        devices = [pytest.param(name, marks=marks.get(name.split(":")[0], [])) for name in names]
        metafunc.parametrize("device", devices, scope="session")
