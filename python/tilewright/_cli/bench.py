"""Times products beside NumPy and torch, after checking each result against float64.

  tilewright bench
  tilewright bench shapes.csv --device cpu --only 'decode*' --plot speed.png
  tilewright bench --draw linear:20 --draw 'conv*' --seed 7 --save results.jsonl

LIST is a table or a record, as for `tilewright warm`; without one, a few products that suit the device.
Peers run the epilogue as separate operators, and the speed-up is over the best of them. A GPU needs torch
to hold its arrays; without that, our times include the copies to and from it.
"""

import argparse
import contextlib
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

import tilewright as tw

from .._bench import report, unpin_openblas
from .._display import show_status
from .output import replacing, working

if TYPE_CHECKING:  # These load NumPy, which the other commands should not wait for.
    from .._bench.products import Product

SUMMARY = "time products beside NumPy and torch"


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a whole number above 0")
    return int(text)


def _draw(text: str) -> tuple[str, int | None]:
    pattern, colon, number = text.partition(":")
    return pattern, count(number) if colon else None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("list", metavar="LIST", nargs="?", help="a CSV or TSV with the columns m, n and k, or a record")
    add(
        "--device",
        metavar="D",
        help="one that `tilewright devices` lists; the default is cuda:0, or else cpu",
    )
    add(
        "--plot", metavar="FILE", type=Path, help="draw a chart in a .png, .svg or .pdf; needs the plot extra"
    )
    add("--only", metavar="NAME", action="append", help="the rows with this name, which may have wildcards")
    add("--rounds", metavar="N", type=count, help="to take the median of (default: 9, or up to 25 on a GPU)")
    add("--draw", metavar="KIND[:N]", type=_draw, action="append", help="draw shapes of the kinds that match")
    add("--seed", metavar="S", type=int, default=0, help="for --draw (default: 0)")
    add("--save", metavar="FILE", type=Path, help="a new file, for a line of JSON as each row ends")


def warn(message: str) -> None:
    show_status("")
    print(f"tilewright bench: {message}", file=sys.stderr)


def chosen_device(name: str | None) -> tw.Device:
    if name is not None:
        return tw.Device(name)
    with contextlib.suppress(tw.DeviceError):
        return tw.Device("cuda:0")
    return tw.Device("cpu")


def chart_format(path: Path) -> str:
    try:
        from .._bench.chart import FORMATS
    except ImportError as error:
        raise tw.OptionError(
            f"--plot needs matplotlib ({error}); run `pip install 'tilewright[plot]'`"
        ) from error
    if (suffix := path.suffix[1:].lower()) not in FORMATS:
        raise tw.OptionError(f"--plot is {path}; expected a name that ends in .{', .'.join(FORMATS)}")
    return suffix


def _drawn(options: argparse.Namespace, device: tw.Device) -> list["Product"]:
    from .._bench.draws import CPU_KINDS, GPU_KINDS, drawn_products

    kinds = CPU_KINDS if device.target.has("cpu") else GPU_KINDS
    counts: dict[str, int] = {}
    for pattern, number in options.draw or []:
        if not (names := [name for name in kinds if fnmatch(name, pattern)]):
            raise tw.OptionError(f"--draw {pattern} matches no kind; {device.name} has {', '.join(kinds)}")
        counts |= {name: number or kinds[name][1] for name in names}
    return [
        each for name in counts for each in drawn_products(name, kinds[name][0], counts[name], options.seed)
    ]


def chosen_products(options: argparse.Namespace, device: tw.Device) -> list["Product"]:
    from .._bench.products import built_in_products, read_products
    from .._bench.race import check_fits_in_memory

    products = ([] if options.list is None else read_products(options.list)) + _drawn(options, device)
    products = products or built_in_products(device)
    patterns = options.only or ["*"]
    for pattern in patterns:
        if not any(fnmatch(product.name, pattern) for product in products):
            names = ", ".join(dict.fromkeys(product.name for product in products if product.name))
            raise tw.OptionError(f"--only {pattern} matches no row; the names are {names or 'empty'}")
    products = [product for product in products if any(fnmatch(product.name, each) for each in patterns)]
    for product in products:
        check_fits_in_memory(product)
    return products


def run(options: argparse.Namespace) -> None:
    unpin_openblas()
    from .._bench.race import Race
    from .._bench.session import measure_all

    device = chosen_device(options.device)
    products = chosen_products(options, device)
    format = options.plot and chart_format(options.plot)
    with replacing(options.plot) if options.plot else contextlib.nullcontext() as chart:
        with working("loading the peers"):
            race = Race(device, options.rounds, warn)
        if options.save:
            options.save.touch(exist_ok=False)
            report.save(options.save, title=race.title, seed=options.seed)
        results = measure_all(race, dict(enumerate(products)), warn, options.save)
        if means := report.summary(results):
            print(f"\n{means}")
        if failures := sum(bool(result.error) for result in results):
            raise tw.Error(f"{failures} of {len(results)} rows failed")
        if chart:
            from .._bench.chart import plot

            plot(results, race.title, chart, format)
