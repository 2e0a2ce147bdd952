"""Charts: listed rows as bars, side by side, and drawn rows as their speed-up against M."""

import math
import statistics
from typing import BinaryIO

import matplotlib
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from .report import OURS, SLOW, Result

FORMATS = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf", "raw", "rgba"})  # pgf needs TeX.

_COLOURS = {OURS: "#1f6fb4", "torch": "#e8923a", "NumPy": "#9aa3ab"}
_BAR_INCHES = 0.2
_MOST_INCHES = 200
_LONGEST_LABEL = 48
_PANELS_ACROSS = 4


def _rate(flops: int, microseconds: float) -> str:
    rate, unit = flops / microseconds / 1e3, "GFLOP/s"
    return f"{rate / 1e3:.3g} TFLOP/s" if rate >= 999.5 else f"{rate:.3g} {unit}"


def bars(results: list[Result], title: str) -> Figure:
    """Rows differ a thousandfold in speed, so each is drawn against its own fastest."""
    by_name: dict[str, list[tuple[float, float, str]]] = {}
    middles = []
    place = 0.0
    for result in results:
        times = {OURS: result.microseconds, **dict(sorted(result.peers.items(), reverse=True))}
        middles.append(place + (len(times) - 1) / 2)
        for name, time in times.items():
            by_name.setdefault(name, []).append(
                (place, min(times.values()) / time, _rate(result.flops, time))
            )
            place += 1
        place += 1 if result.peers else 1.5

    figure = Figure(figsize=(8, min(1.5 + _BAR_INCHES * place, _MOST_INCHES)), layout="constrained")
    axes = figure.subplots()
    for index, (name, own) in enumerate(by_name.items()):
        places, lengths, labels = zip(*own, strict=True)
        drawn = axes.barh(places, lengths, 0.9, label=name, color=_COLOURS.get(name, f"C{index}"))
        axes.bar_label(drawn, labels, padding=3, fontsize=8)
    axes.set_yticks(middles, [f"{each.name[-_LONGEST_LABEL:]}\n{each.group}" for each in results], fontsize=9)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
    axes.set(xlabel="speed relative to the row's fastest", xlim=(0, 1.18), ylim=(place - 0.8, -1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=10)
    figure.legend(loc="outside lower center", ncols=len(_COLOURS), frameon=False)
    return figure


def against_m(results: list[Result], title: str) -> Figure:
    """A panel for each kind. Every result has a peer."""
    kinds = list(dict.fromkeys(result.group for result in results))
    across = min(len(kinds), _PANELS_ACROSS)
    down = math.ceil(len(kinds) / across)
    figure = Figure(figsize=(10, 1.2 + (1.8 if down > 1 else 3.5) * down), layout="constrained")
    for number, kind in enumerate(kinds, 1):
        rows = [result for result in results if result.group == kind]
        speedups = [row.speedup for row in rows]
        axes = figure.add_subplot(down, across, number, xscale="log")
        colours = ["#c8402f" if each < SLOW else _COLOURS[OURS] for each in speedups]
        axes.scatter([row.m for row in rows], speedups, s=12, c=colours)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_title(f"{kind}: {statistics.geometric_mean(speedups):.2f}", fontsize=9)
        axes.set_xlim(min(row.m for row in rows) / 3.2, max(row.m for row in rows) * 3.2)
        axes.set_ylim(min(0.8, *speedups) * 0.95, max(1.2, *speedups) * 1.05)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda m, _: f"{m / 1e3:g}k" if m > 999 else f"{m:g}"))
        axes.minorticks_off()
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("M", fontsize=10)
    figure.supylabel("speed-up over the best peer; titles give the geometric mean", fontsize=10)
    figure.suptitle(title, fontsize=10)
    return figure


def plot(results: list[Result], title: str, file: BinaryIO, format: str) -> None:
    drawn = [result for result in results if result.is_drawn and result.peers]
    with matplotlib.rc_context({"text.parse_math": False}):  # A row's name may hold a $.
        figure = (
            against_m(drawn, title) if drawn else bars([each for each in results if not each.error], title)
        )
        figure.savefig(file, format=format, dpi=110)
