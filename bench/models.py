"""Times whole models under backend="tilewright", default Inductor and max-autotune, after checking results.

Each contender is a process of its own with empty caches, so its first call is a cold compile. They compile
one after another, and ours takes turns with each rival at being timed.
The exit status is 1 if a result is wrong.
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
import transformers
from model_rows import ROWS, Setting, Step

import tilewright as tw

OURS, EAGER, DEFAULT, AUTOTUNED = "tilewright", "eager", "default", "max-autotune"
LEAST_AGAINST_DEFAULT = 0.98
MOST_COMPILE_SHARE = 0.5
TOLERANCES = {torch.bfloat16: 5e-2, torch.float32: 1e-4}  # Of the error's norm, against the result's.
BURST_SECONDS = 0.2

step: Step  # Of the contender that this process is.


class Start(NamedTuple):
    seconds: float
    result: np.ndarray
    report: str


def wait(setting: Setting) -> None:
    torch.get_device_module(setting.device).synchronize()


def build(name: str, setting: Setting, contender: str, cuda_graphs: bool, folder: str) -> None:
    global step
    caches = f"{folder}/{contender}"
    for variable in "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR":
        os.environ[variable] = f"{caches}/{variable}"
    tw.settings.cache_dir = f"{caches}/tilewright"
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)

    def compile(model: torch.nn.Module) -> torch.nn.Module:
        options = torch._inductor.list_mode_options("max-autotune" if contender == AUTOTUNED else "default")
        options = options | {"triton.cudagraphs": cuda_graphs}
        backend = OURS if contender == OURS else "inductor"
        return torch.compile(model, backend=backend, options=options, disable=contender == EAGER)

    torch.manual_seed(0)
    step = ROWS[name].build(setting, compile)
    wait(setting)


def start(setting: Setting) -> Start:
    """Makes the first call."""
    began = time.perf_counter()
    result = step()
    wait(setting)
    seconds = time.perf_counter() - began
    return Start(seconds, result.float().cpu().numpy(), str(tw.torch.report()))


def seconds_each(setting: Setting, steps: int) -> float:
    wait(setting)
    began = time.perf_counter()
    for _ in range(steps):
        torch.compiler.cudagraph_mark_step_begin()
        step()
    wait(setting)
    return (time.perf_counter() - began) / steps


def kernel_microseconds(setting: Setting) -> dict[str, tuple[int, float]]:
    """How often each kernel runs in a step, and for how long in all."""
    steps = 5
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds_each(setting, steps)
    kernels = [each for each in profile.key_averages() if each.device_type == torch.autograd.DeviceType.CUDA]
    return {each.key: (each.count // steps, each.device_time_total / steps) for each in kernels}


def against(ratio: float, bar: float, *, at_most: bool = False) -> str:
    return f"{ratio:.3f} ({'meets' if (ratio <= bar if at_most else ratio >= bar) else 'MISSES'} {bar})"


class Field(NamedTuple):
    """The processes that run one row."""

    setting: Setting
    workers: dict[str, ProcessPoolExecutor]
    starts: dict[str, Start]

    def compile(self, contender: str) -> bool:
        """Returns whether its result is that of the first to start."""
        found = self.starts[contender] = self.workers[contender].submit(start, self.setting).result()
        reference = next(iter(self.starts.values())).result
        error = np.linalg.norm(found.result - reference) / np.linalg.norm(reference)
        print(f"  {contender:13} first call {found.seconds:6.1f} s, error {error:.1e}", flush=True)
        if not (is_right := bool(error <= TOLERANCES[self.setting.dtype])):
            print(f"  WRONG\n{found.report}")
        return is_right

    def burst(self, contender: str, steps: int) -> float:
        time.sleep(0.05)  # The last one's threads stop spinning.
        return self.workers[contender].submit(seconds_each, self.setting, steps).result()

    def race(self, rival: str, bar: float, rounds: int) -> None:
        times: dict[str, list[float]] = {OURS: [], rival: []}
        for each in times:
            self.burst(each, 5)  # CUDA graphs are recorded on a later call.
        steps = math.ceil(BURST_SECONDS / self.burst(rival, 3))
        for turn in range(rounds):
            for each in np.roll(list(times), turn).tolist():
                times[each].append(self.burst(each, steps))
        print("  a step:", ", ".join(f"{each} {np.median(times[each]) * 1e3:.3f} ms" for each in times))
        speed_up = float(np.median(np.divide(times[rival], times[OURS])))
        print(f"  speed-up over {rival}:", against(speed_up, bar), flush=True)

    def show_kernels(self, contender: str) -> None:
        kernels = self.workers[contender].submit(kernel_microseconds, self.setting).result()
        print(f"  {contender}'s kernels, {sum(total for _, total in kernels.values()):.0f} us in all:")
        for name, (count, total) in sorted(kernels.items(), key=lambda item: -item[1][1]):
            print(f"    {total:8.1f} us {count:4} x {name[:120]}")


def compare(field: Field, bar: float | None, options: argparse.Namespace) -> bool:
    """Max-autotune comes last, so that the other figures do not wait minutes for it."""
    if not all(field.compile(each) for each in field.workers if each != AUTOTUNED):
        return False
    print(field.starts[OURS].report)
    field.race(DEFAULT, LEAST_AGAINST_DEFAULT, options.rounds)
    if bar:
        if not field.compile(AUTOTUNED):
            return False
        field.race(AUTOTUNED, bar, options.rounds)
        share = field.starts[OURS].seconds / field.starts[AUTOTUNED].seconds
        print("  share of max-autotune's cold compile:", against(share, MOST_COMPILE_SHARE, at_most=True))
    for each in field.workers if options.kernels and field.setting.device == "cuda" else []:
        if each != EAGER:
            field.show_kernels(each)
    return True


def measure(name: str, options: argparse.Namespace) -> bool:
    """Prints a row's figures, and returns whether its results were right."""
    row = ROWS[name]
    device = "cpu" if options.tiny else row.device
    setting = Setting(device, torch.bfloat16 if device == "cuda" else torch.float32, options.tiny)
    contenders = ([] if row.has_dropout else [EAGER]) + [DEFAULT, OURS] + ([AUTOTUNED] if row.bar else [])
    cuda_graphs = device == "cuda" and (row.cuda_graphs or options.cuda_graphs)
    print(f"\n{name}: {device}, {setting.dtype}{', CUDA graphs' if cuda_graphs else ''}", flush=True)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        workers = {
            each: stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            for each in contenders
        }
        # Imports and set-up are not timed, so they can overlap.
        builds = [workers[each].submit(build, name, setting, each, cuda_graphs, folder) for each in workers]
        for built in builds:
            built.result()
        return compare(Field(setting, workers, {}), row.bar, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help=f"of {', '.join(ROWS)}; by default the GPU's, or else the CPU's"
    )
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--cuda-graphs", action="store_true", help="for every contender of every GPU row")
    parser.add_argument("--kernels", action="store_true", help="also list where each GPU row's time goes")
    parser.add_argument(
        "--tiny", action="store_true", help="tiny sizes on the CPU, to try the benchmark itself"
    )
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for name in options.rows:
        if name not in ROWS:
            parser.error(f"unknown row '{name}'")
        if ROWS[name].device == "cuda" != device and not options.tiny:
            parser.error(f"{name} needs a CUDA device")

    print(f"{tw.Device('cuda:0' if device == 'cuda' else 'cpu').model}; torch {torch.__version__}")
    names = options.rows or [name for name, row in ROWS.items() if row.device == device]
    results = [measure(name, options) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
