"""A product's keywords in the few types that a torch operator can take: tensors, numbers and one string.

The string, the recipe, is the dict of keywords as a Python literal, with a mark in the place of each tensor
and number. It names no keyword itself, so it carries whatever the library's functions take:

    {'a': b'array', 'b': (b'array',), 'epilogue': 'acc * s', 'args': {'s': b'number'}, 'tf32': True}
"""

import ast
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from ..._core import KEYWORDS, per_group
from ..._errors import DTypeError, OptionError, describe

ARRAY, PER_GROUP, NUMBER = b"array", b"per_group", b"number"

# Their integers shape the kernel or the result, so they are part of the recipe.
_FIXED = ("stride", "padding", "dilation", *(name for name, kind in KEYWORDS.items() if kind == "flag"))
_INT64 = torch.iinfo(torch.int64)


def split(keywords: dict[str, Any]) -> tuple[list[torch.Tensor], list[Any], str]:
    """The tensors, the numbers and the recipe. The library checks the values when they are put together."""
    arrays: list[torch.Tensor] = []
    numbers: list[Any] = []

    def mark(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            arrays.append(value)
            return ARRAY
        if isinstance(value, per_group):
            if not isinstance(value.array, torch.Tensor):
                raise DTypeError(f"{name} is per_group of {describe(value.array)}; expected a torch tensor")
            arrays.append(value.array)
            return PER_GROUP
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (str, bool)) or (isinstance(value, int) and name in _FIXED):
            return value
        if isinstance(value, int) and not _INT64.min <= value <= _INT64.max:
            raise DTypeError(f"{name} is {describe(value)}; expected an integer within range")
        if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
            numbers.append(value)
            return NUMBER
        if hasattr(value, "shape"):
            raise DTypeError(f"{name} is {describe(value)}; expected a torch tensor")
        raise OptionError(f"{name} has {describe(value)}; expected a tensor, a number, a string or a flag")

    recipe: dict[str, Any] = {}
    for name, value in keywords.items():
        if isinstance(value, dict):
            if not all(isinstance(key, str) for key in value):
                raise OptionError(f"{name} is {describe(value)}; expected strings as its keys")
            recipe[name] = {
                key: mark(each, name if name in _FIXED else f"{name}['{key}']") for key, each in value.items()
            }
        elif isinstance(value, (tuple, list)):
            recipe[name] = tuple(mark(each, name) for each in value)
        elif value is not None:
            recipe[name] = mark(value, name)
    return arrays, numbers, repr(recipe)


@functools.lru_cache(4096)
def parse(recipe: str) -> dict[str, Any]:
    return dict(ast.literal_eval(recipe))


def join(arrays: Iterable[Any], numbers: Iterable[Any], recipe: str) -> dict[str, Any]:
    """The keywords again."""
    arrays, numbers = iter(arrays), iter(numbers)

    def fill(value: Any) -> Any:
        if not isinstance(value, bytes):
            return value
        return per_group(next(arrays)) if value == PER_GROUP else next(arrays if value == ARRAY else numbers)

    return {name: map_leaves(fill, value) for name, value in parse(recipe).items()}


def map_leaves(function: Callable[..., Any], value: Any) -> Any:
    """A keyword's value, with `function` applied to it, or to each item of its dict or sequence."""
    if isinstance(value, dict):
        return {key: function(each) for key, each in value.items()}
    return tuple(function(each) for each in value) if isinstance(value, (tuple, list)) else function(value)


def leaves(value: Any) -> list[Any]:
    """The arrays, numbers and so on that a keyword's value holds."""
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else [value]
    )
    return [each.array if isinstance(each, per_group) else each for each in items]
