"""Times the benchmark's rows beside their peers, in one run, after checking every result against float64."""

from tilewright._bench import unpin_openblas

unpin_openblas()

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cpu_rows
import gpu_rows
import overview
import torch
from workloads import EPILOGUES, GELU_FORMS, add_row_arguments, selected_rows

import tilewright as tw
from tilewright._bench import host_timing, report


def results(options: argparse.Namespace, devices: list[str]) -> Iterator[report.Result]:
    processors = [name for name in devices if name == "cpu" or name.startswith("sycl:cpu")]
    for row in selected_rows(options):
        if row.kind == "cpu" and processors:
            for kind in GELU_FORMS if options.gelu else [row.kind]:
                yield from cpu_rows.measure(replace(row, kind=kind), processors, options.rounds)
        elif row.kind != "cpu" and "cuda:0" in devices:
            with_inductor = options.inductor == "all" or (
                options.inductor == "fused" and row.kind in EPILOGUES
            )
            yield gpu_rows.measure(row, options.family, with_inductor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_row_arguments(parser)
    parser.add_argument(
        "--device", action="append", help="cpu, sycl:cpu or cuda:0; the default is all that are present"
    )
    parser.add_argument("--family", help="the kernel family for the GPU rows")
    parser.add_argument(
        "--inductor",
        choices=["fused", "all", "none"],
        default="fused",
        help="the rows that also race Inductor's max-autotune, which takes tens of seconds each to compile",
    )
    parser.add_argument(
        "--gelu", action="store_true", help="give the CPU rows a bias and GELU, in both its forms"
    )
    parser.add_argument(
        "--rounds", type=int, default=host_timing.ROUNDS, help="bursts of each contender on the CPU rows"
    )
    parser.add_argument("--plot", type=Path, help="where to write a chart; needs matplotlib")
    options = parser.parse_args()

    devices = [tw.Device(name) for name in options.device] if options.device else tw.devices()
    machine = ", ".join(dict.fromkeys(device.model for device in devices))
    print(f"{machine}; torch {torch.__version__}\n")
    measured = report.print_table(results(options, [device.name for device in devices]))
    if options.plot:
        overview.plot(measured, machine, options.plot)


if __name__ == "__main__":
    main()
