"""Finds GELU and SiLU in their decomposed forms, since the language's own are much cheaper."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from ... import _functions as tw
from ..._trace import Traced

_SUM, _PRODUCT, _QUOTIENT = "({} + {})", "({} * {})", "({} / {})"
_DEEPEST = 9
_ROOT_HALF, _TANH_SCALE = math.sqrt(0.5), math.sqrt(2 / math.pi)

_FORMS: list[tuple[Callable[[Traced], Traced], Callable[[Traced], Traced]]] = [
    (tw.gelu, lambda x: 0.5 * x * (1 + tw.erf(x * _ROOT_HALF))),
    (tw.gelu_tanh, lambda x: 0.5 * x * (1 + tw.tanh(_TANH_SCALE * (x + 0.044715 * x * x * x)))),
    (tw.silu, lambda x: x * tw.sigmoid(x)),
    (tw.silu, lambda x: x / (1 + tw.exp(-x))),
]


def recognise(value: Traced) -> Traced:
    if value._template in (_PRODUCT, _QUOTIENT):
        for x in _factors(value, 2):
            found = _normal_form(value, x, _DEEPEST)
            for function, form in _FORMS:
                if found == _normal_form(form(x), x, _DEEPEST):
                    return function(x)
    return value


def _factors(value: Traced, depth: int) -> Iterator[Traced]:
    for operand in value._operands:
        yield operand
        if depth > 1 and operand._template == _PRODUCT:
            yield from _factors(operand, depth - 1)


def _normal_form(value: Traced, x: Traced, depth: int) -> Any:
    """The same for functions of `x` that differ only in the order of sums and products."""
    template, operands = value._template, value._operands
    if value is x:
        return "x"
    if not operands and template[0].isdigit():
        return f"{float(template):.13g}"
    if not operands or depth == 0:
        return None
    forms = [_normal_form(operand, x, depth - 1) for operand in operands]
    if template == _QUOTIENT and not operands[1]._operands and operands[1]._template[0] in "123456789":
        template, forms[1] = _PRODUCT, f"{1 / float(operands[1]._template):.13g}"
    if template not in (_SUM, _PRODUCT):
        return template, *forms
    terms = [term for form in forms for term in (form[1:] if form and form[0] == template else [form])]
    return template, *sorted(terms, key=repr)
