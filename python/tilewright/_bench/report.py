"""Results as tables, and as a file."""

import json
import statistics
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

OURS = "Tilewright"
HEADER = "| Row | Group | Tilewright, µs | TFLOP/s | Peers, µs | Speed-up |\n|---|---|--:|--:|---|--:|"
SLOW = 0.95


@dataclass(frozen=True)
class Result:
    name: str
    group: str
    flops: int
    microseconds: float = 0
    peers: dict[str, float] = field(default_factory=dict)
    m: int = 0
    is_drawn: bool = False
    error: str = ""  # Why it has no times.
    # A sweep's: the rough time of each configuration, and the exact times of the best few.
    configs: dict[str, float] = field(default_factory=dict)
    finalists: dict[str, float] = field(default_factory=dict)

    @property
    def speedup(self) -> float:
        """Over the best peer, of which there must be one."""
        return min(self.peers.values()) / self.microseconds


def line(result: Result) -> str:
    peers = ", ".join(f"{name} {time:.1f}" for name, time in result.peers.items())
    rate = result.flops / result.microseconds / 1e6
    figures = f"{result.microseconds:.1f} | {rate:.{3 if rate < 1 else 2 if rate < 10 else 0}f}"
    comparison = f"{peers} | {result.speedup:.2f}" if peers else "none | -"
    text = f"| {result.name} | {result.group} | {figures} | {comparison} |"
    if result.finalists:
        best = min(result.finalists, key=result.finalists.__getitem__)
        text += f" best of {len(result.configs)}: {result.finalists[best]:.1f} with {best}"
    return text


def _statistics(results: list[Result]) -> dict[str, tuple[int, float, Result, int]]:
    """For each group: how many rows have a peer, their mean, the worst, and how many are slow."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        if result.peers:
            groups.setdefault(result.group, []).append(result)
    if len(groups) > 1:
        groups["all"] = [result for result in results if result.peers]
    return {
        group: (
            len(rows),
            statistics.geometric_mean(row.speedup for row in rows),
            min(rows, key=lambda row: row.speedup),
            sum(row.speedup < SLOW for row in rows),
        )
        for group, rows in groups.items()
    }


def summary(results: list[Result]) -> str:
    def lines(rows: list[Result]) -> str:
        return "\n".join(
            f"{group}: geometric mean {mean:.3f}, least {worst.speedup:.3f} ({worst.name}),"
            f" {slow} of {count} under {SLOW}"
            for group, (count, mean, worst, slow) in _statistics(rows).items()
        )

    parts = [lines(results)]
    if swept := [each for each in results if each.finalists]:
        best = [replace(each, microseconds=min(each.finalists.values())) for each in swept]
        chosen = [replace(each, peers=each.finalists) for each in swept]
        parts += [f"The best configuration, against the peers:\n{lines(best)}"]
        parts += [f"The planner's choice, against the best configuration:\n{lines(chosen)}"]
    return "\n\n".join(parts)


def summary_table(results: list[Result]) -> str:
    rows = [
        f"| {group} | {count} | {mean:.2f} | {worst.speedup:.2f} | {worst.name} | {slow / count:.0%} |"
        for group, (count, mean, worst, slow) in _statistics(results).items()
    ]
    header = (
        f"| Kind | Rows | Geometric mean | Least | Slowest row | Under {SLOW} |\n|---|--:|--:|--:|---|--:|"
    )
    return "\n".join([header, *rows])


def save(path: Path, **fields: Any) -> None:
    """Adds a line of JSON. The file is complete after each, in case the next row ends the process."""
    with path.open("a") as file:
        print(json.dumps(fields, default=asdict), file=file)


def load(path: Path) -> tuple[dict[str, Any], dict[int, Result]]:
    """What was saved about the run, and the last result saved for each row."""
    about: dict[str, Any] = {}
    results = {}
    for fields in map(json.loads, path.read_text().splitlines()):
        if "row" in fields:
            results[fields["row"]] = Result(**fields["result"])
        else:
            about |= fields
    return about, dict(sorted(results.items()))
