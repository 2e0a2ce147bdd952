"""The call of a Plan as that of an operator. Its recipe holds the keywords that made the plan."""

import functools
import json
from typing import Any, cast

from ... import _core
from ._recipe import leaves

_FUNCTIONS = {"plan": "gemm", "plan_grouped": "grouped_gemm", "plan_conv2d": "conv2d"}
_TAKEN_BY_A_CALL = {"offsets", *(name for name, kind in _core.KEYWORDS.items() if kind != "flag")} - {
    "alpha",
    "beta",
}


def as_function_call(plan: _core.Plan, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The function that computes the same, and its keywords. One more, "plan", is for `run_planned`."""
    maker, operands = cast(tuple[functools.partial[_core.Plan], tuple[Any, ...]], plan.__reduce__())
    planned = dict(maker.keywords)
    keywords = {"plan": json.dumps([maker.func.__name__, operands, planned], default=_to_json)}
    if outs := planned.pop("out", None):
        planned["out_dtype"] = [each.dtype for each in outs]
    planned.pop("target", None)
    keywords |= {name: value for name, value in planned.items() if all(map(_is_kept, leaves(value)))}

    args = given.pop("args", {})
    if isinstance(args, dict):
        args = {name: value for name, value in planned["args"].items() if _is_kept(value)} | args
    return _FUNCTIONS[maker.func.__name__], keywords | given | {"args": args}


def _is_kept(value: Any) -> bool:
    """A call may leave out what the plan holds, but for arrays."""
    return not isinstance(value, _core.Spec | _core.per_group)


def run_planned(a: Any, weights: Any, plan: str, **keywords: Any) -> Any:
    passed = {name: keywords[name] for name in _TAKEN_BY_A_CALL if name in keywords}
    return plan_of(plan)._call_unwatched(a, weights, **passed)


@functools.lru_cache(1024)
def plan_of(text: str) -> Any:
    maker, operands, keywords = json.loads(text, object_hook=_from_json)
    return {name: getattr(_core, name) for name in _FUNCTIONS}[maker](*operands, **keywords)


# A key that starts with "." is no name of an argument.
def _to_json(value: Any) -> Any:
    if isinstance(value, _core.Spec):
        return {".spec": [value.shape, value.dtype, value.strides, value.alignment]}
    return {".per_group": value.array} if isinstance(value, _core.per_group) else str(value)


def _from_json(fields: dict[str, Any]) -> Any:
    if ".spec" in fields:
        shape, dtype, strides, alignment = fields[".spec"]
        return _core.Spec(shape, dtype, strides=strides, alignment=alignment)
    return _core.per_group(fields[".per_group"]) if ".per_group" in fields else fields
