"""What happened to each product that the back end has seen."""

import dataclasses
import json
from collections import Counter

# Inductor stores with each cached graph what its compile added to these counters, and adds that again on a
# hit. So the report is whole even in a process that compiles nothing.
_GROUP, _PREFIX = "inductor", "tilewright "


@dataclasses.dataclass(frozen=True)
class Entry:
    """One product, or a pair that became one kernel. Sizes and times are those of the first call."""

    operation: str
    shape: tuple[int, ...]  # Any batch, then M, N and K.
    dtype: str
    device: str
    fused: bool
    reason: str
    epilogue: str = ""
    microseconds: float | None = None
    inductor_microseconds: float | None = None

    def __str__(self) -> str:
        product = f"{self.operation} {'x'.join(map(str, self.shape))} {self.dtype} on {self.device}"
        epilogue = f", {self.epilogue}" if self.epilogue else ""
        return f"{'fused' if self.fused else 'left to Inductor'}: {product}{epilogue}: {self.reason}"


class Report(list[Entry]):
    """A list of entries, which prints identical ones as one line."""

    def __str__(self) -> str:
        return (
            "\n".join(f"{count:3} x {entry}" for entry, count in Counter(self).items()) or "no products seen"
        )


def _counters() -> Counter[str]:
    from torch._dynamo.utils import counters  # Slow to import, and eager code does without it.

    group: Counter[str] = counters[_GROUP]
    return group


def record(entry: Entry) -> None:
    _counters()[_PREFIX + json.dumps(dataclasses.asdict(entry))] += 1


def report(*, clear: bool = False) -> Report:
    """Each product that `backend="tilewright"` has seen in this process: fused, or why not.

    With `clear`, the next report starts from nothing.
    """
    counters, entries = _counters(), Report()
    for key in [key for key in counters if key.startswith(_PREFIX)]:
        fields = json.loads(key.removeprefix(_PREFIX))
        entries += [Entry(**fields | {"shape": tuple(fields["shape"])})] * counters[key]
        if clear:
            del counters[key]
    return entries
