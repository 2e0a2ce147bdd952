"""`tilewright bench`, with stronger peers, sweeps, and the tables of docs/performance.md.

  ./dev bench --draw linear:40 --seed 3 --sweep 16
  ./dev bench --table gpu-drawn --save drawn.jsonl
  ./dev bench --from drawn.jsonl

The rows are measured in a child process. If one of them ends it or hangs, another goes on with the next.
"""

from tilewright._bench import unpin_openblas

unpin_openblas()

import argparse
import faulthandler
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tilewright as tw
from tilewright._bench import report
from tilewright._cli import bench as command
from tilewright._cli.output import replacing

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "performance.md"
# The options that each table stands for. Those on the command line win.
TABLES: dict[str, dict[str, Any]] = {
    "gpu-drawn": {"device": "cuda:0", "draw": [("*", None)]},
    "gpu-listed": {"device": "cuda:0", "list": HERE / "gpu.csv"},
    "cpu": {"device": "cpu", "list": HERE / "cpu.csv", "draw": [("*", None)], "rounds": 5},
    "overheads": {},
}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    command.add_arguments(parser)
    add = parser.add_argument
    add("--table", choices=TABLES, help="measure this table of docs/performance.md, and rewrite it")
    add("--from", dest="saved", metavar="FILE", type=Path, help="measure nothing; take the results of --save")
    add("--resume", action="store_true", help="skip the rows that the file of --save already has")
    add(
        "--sweep", metavar="N", type=command.count, default=0, help="also time our N likeliest configurations"
    )
    add("--inductor", action="store_true", help="also race max-autotune, which takes tens of seconds a row")
    add("--family", help="override the planner's")
    add("--language", help="with sycl on an NVIDIA GPU, our CUDA build is a peer")
    add("--timeout", metavar="SECONDS", type=command.count, help="for a row (default: 60 on a GPU, else 600)")
    add("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    for name, value in TABLES.get(options.table, {}).items():
        setattr(options, name, getattr(options, name) or value)
    return options


def measure(options: argparse.Namespace) -> None:
    """Adds to the file of --save the rows that it lacks."""
    from peers import more_peers

    from tilewright._bench import overheads
    from tilewright._bench.race import Race
    from tilewright._bench.session import measure_all

    device = command.chosen_device(options.device)
    if options.table == "overheads":
        return report.save(
            options.save, table="overheads", header=overheads.HEADER, line=overheads.measure(device)
        )
    overrides = {name: value for name in ("family", "language") if (value := getattr(options, name))}
    products = []
    for product in command.chosen_products(options, device):
        kind, slash, name = product.name.partition("/")  # The lists here name each row's kind.
        named = replace(product, kind=kind, name=name) if slash else product
        products.append(replace(named, call=product.call | overrides))
    about, done = report.load(options.save)
    labels = [product.label for product in products]
    if about.get("labels", labels) != labels:
        raise tw.OptionError(f"{options.save} holds a run of other rows; expected the same options as then")
    peers = partial(more_peers, with_inductor=options.inductor)
    race = Race(device, options.rounds, command.warn, peers, options.sweep)
    report.save(options.save, title=race.title, table=options.table, seed=options.seed, labels=labels)

    is_quick = not (device.target.has("cpu") or options.inductor)
    watch = partial(
        faulthandler.dump_traceback_later, options.timeout or (60 if is_quick else 600), exit=True
    )
    left = {row: product for row, product in enumerate(products) if row not in done}
    measure_all(race, left, command.warn, options.save, watch)
    return faulthandler.cancel_dump_traceback_later()


def measure_in_children(arguments: list[str], file: Path) -> None:
    child = [sys.executable, __file__, *arguments, "--child", f"--save={file}"]
    while True:
        before = len(report.load(file)[1])
        if subprocess.run(child).returncode == 0:
            return
        if len(report.load(file)[1]) == before:
            if file.stat().st_size == 0:
                file.unlink()
            raise tw.Error("no further row could be measured")


def plot(results: list[report.Result], title: str, path: Path) -> None:
    from tilewright._bench import chart

    with replacing(path) as file:
        chart.plot(results, title, file, command.chart_format(path))


def rewrite(about: dict[str, Any], results: list[report.Result]) -> None:
    """Replaces what stands between a table's two comments. In the overheads, it replaces one device's row."""
    table, page = about["table"], PAGE.read_text()
    if not (block := re.search(rf"<!-- {table} -->\n(.*?)<!-- end -->", page, re.DOTALL)):
        raise tw.OptionError(f"{PAGE} has no table marked <!-- {table} -->")
    if table == "overheads":
        by_device = {line.split("`")[1]: line for line in [*block[1].strip().splitlines()[2:], about["line"]]}
        parts = ["\n".join([about["header"], *by_device.values()])]
    else:
        drawn, listed = ([each for each in results if each.is_drawn is flag] for flag in (True, False))
        machine = about["title"].partition(": ")[2].replace("\n", "; ")
        seed = f"; seed {about['seed']}" if drawn else ""
        parts = [f"{machine}{seed}.", report.summary_table(results)]
        if drawn:
            plot(drawn, about["title"], PAGE.with_name(f"{table}.png"))
            parts.append(f"![Speed-up against M, for each kind]({table}.png)")
        else:
            parts.append("\n".join([report.HEADER, *map(report.line, listed)]))
    with replacing(PAGE) as file:
        file.write(
            (page[: block.start(1)] + "\n" + "\n\n".join(parts) + "\n\n" + page[block.end(1) :]).encode()
        )
    print(f"rewrote the table {table} in {PAGE}")


def conclude(file: Path, chart: Path | None) -> None:
    about, rows = report.load(file)
    results = list(rows.values())
    failed = [f"failed: {each.group}, {each.name}: {each.error}" for each in results if each.error]
    print("", *failed, about.get("line") or report.summary(results), sep="\n")
    if chart:
        plot(results, about["title"], chart)
    if missing := len(failed) + len(about.get("labels", results)) - len(results):
        raise tw.Error(f"{missing} rows failed or were not reached, so no table is rewritten")
    if about.get("table"):
        rewrite(about, results)


def main(arguments: list[str]) -> None:
    options = parse(arguments)
    if options.plot:
        command.chart_format(options.plot)
    if options.child:
        measure(options)
    elif options.saved:
        conclude(options.saved, options.plot)
    else:
        with tempfile.TemporaryDirectory() as folder:
            file = options.save or Path(folder, "results.jsonl")
            file.touch(exist_ok=options.resume)
            measure_in_children(arguments, file)
            conclude(file, options.plot)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (tw.Error, OSError) as error:
        sys.exit(f"bench: {error}")
