"""Turns a Python function into an epilogue's text, by calling it on values that record what is done to them.

Nothing is remembered between calls, so a number that the function captures is never stale.
"""

import itertools
import numbers
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from ._errors import EpilogueError, describe

# Longer expressions are given a name, which keeps within the parser's limit on nesting.
_LONGEST_INLINE = 200

_serials = itertools.count()


def _binary(symbol: str, *, reflected: bool = False) -> Callable[["Traced", Any], "Traced"]:
    def apply(self: "Traced", other: Any) -> "Traced":
        return Traced(f"({{}} {symbol} {{}})", *((other, self) if reflected else (self, other)))

    return apply


def _own_functions() -> str:
    from . import _functions  # It imports this module.

    names = [
        name
        for name, value in vars(_functions).items()
        if getattr(value, "__module__", "") == _functions.__name__
    ]
    return "use + - * /, comparisons and " + ", ".join(
        f"tw.{name}" for name in sorted(names) if name[0] != "_"
    )


def _refused(what: str, advice: str = "") -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise EpilogueError(
            f"the epilogue function uses {what}, which cannot be traced; {advice or _own_functions()}"
        )

    return refuse


class Traced:
    """A value inside an epilogue function: `template`, with its operands to be filled in."""

    __array_ufunc__ = None  # NumPy's scalars then leave `np.float32(2) * acc` to us.
    # NumPy would otherwise wrap a value in an array of one object, whose mean is that object.
    __array__ = __array_function__ = _refused("a NumPy function")
    __torch_function__ = classmethod(_refused("a torch function, or a tensor that is not in args"))

    def __init__(self, template: str, *operands: Any) -> None:
        self._template = template
        self._operands = [_as_traced(operand) for operand in operands]
        self._serial = next(_serials)

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]

    __bool__ = _refused("Python's control flow (if, and, or, not, min, max) on a value", "write tw.where")
    __float__ = __int__ = __index__ = _refused("a value as a Python number")
    __pow__ = __rpow__ = _refused("**", "write x * x, tw.sqrt(x) or tw.exp(y * tw.log(x))")
    __and__ = __rand__ = _refused("&", "multiply the conditions")
    __or__ = __ror__ = _refused("|", "take tw.maximum of the conditions")
    __invert__ = _refused("~", "write condition == 0")
    __iter__ = _refused("a loop over a value, as Python's sum and max make", "write tw.sum or tw.amax")
    __getitem__ = _refused("indexing", "index the array before passing it in args")

    def __neg__(self) -> "Traced":
        return Traced("(-{})", self)

    def __pos__(self) -> "Traced":
        return self

    def __abs__(self) -> "Traced":
        return Traced("abs({})", self)


def _as_traced(value: Any) -> Traced:
    if isinstance(value, Traced):
        return value
    if isinstance(value, numbers.Integral):
        return Traced(str(int(value)))
    if isinstance(value, numbers.Real):
        return Traced(repr(float(value)))
    raise EpilogueError(
        f"the epilogue function uses {describe(value)}; expected a number or one of the function's "
        "parameters (pass arrays in args)"
    )


def _text_of(outputs: list[Traced], taken_names: list[str]) -> str:
    uses: Counter[int] = Counter()
    nodes = {}
    pending = list(outputs)
    while pending:
        node = pending.pop()
        uses[node._serial] += 1
        if node._serial not in nodes:
            nodes[node._serial] = node
            pending += node._operands

    free_names = (name for i in itertools.count() if (name := f"t{i}") not in taken_names)
    statements = []
    texts: dict[int, str] = {}
    for serial in sorted(nodes):  # Operands are older than their results.
        node = nodes[serial]
        texts[serial] = text = node._template.format(*(texts[each._serial] for each in node._operands))
        if node._operands and (uses[serial] > 1 or len(text) > _LONGEST_INLINE):
            texts[serial] = next(free_names)
            statements.append(f"{texts[serial]} = {text}")
    return "; ".join([*statements, ", ".join(texts[output._serial] for output in outputs)])


def _check_unused(keys: list[str], defaulted: list[str]) -> None:
    """One dict may serve several epilogues, so unused keys are suspect only where a default is kept."""
    if not keys or not defaulted:
        return
    import difflib  # Slow to import.

    for key in keys:
        for name in difflib.get_close_matches(key, defaulted, n=1):
            raise EpilogueError(
                f"args has '{key}', which the epilogue function does not take; did you mean '{name}'?"
            )
    warnings.warn(
        f"the epilogue function does not take {', '.join(map(repr, keys))} from args, "
        f"and keeps the default of {', '.join(map(repr, defaulted))}",
        stacklevel=4,
    )


def _call(function: Callable[..., Any], products: list[str], arguments: list[str]) -> Any:
    """Parameters are matched by name; leading ones with other names take the products, in order."""
    import inspect  # Slow to import.

    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return function(*map(Traced, products))
    unnamed = [name for name in products if name not in parameters]
    unused = [name for name in arguments if name not in parameters]
    defaulted: list[str] = []
    positional: list[Any] = []
    by_keyword: dict[str, Any] = {}
    for name, parameter in parameters.items():
        is_positional = parameter.kind < parameter.VAR_POSITIONAL
        if parameter.kind == parameter.VAR_POSITIONAL:
            positional += map(Traced, unnamed)
            continue
        if parameter.kind == parameter.VAR_KEYWORD:
            by_keyword |= {each: Traced(each) for each in unused}
            unused = []
            continue
        if name in products or name in arguments:
            value = Traced(name)
        elif is_positional and unnamed:
            value = Traced(unnamed.pop(0))
        elif parameter.default is not parameter.empty:
            value = parameter.default
            defaulted.append(name)
        else:
            known = ", ".join(products + arguments)
            raise EpilogueError(f"the epilogue function has a parameter '{name}'; expected only {known}")
        if is_positional:
            positional.append(value)
        else:
            by_keyword[name] = value
    _check_unused(unused, defaulted)
    return function(*positional, **by_keyword)


def trace(function: Callable[..., Any], weights: int, args: dict[str, Any]) -> str:
    for name in args:
        if not name.isidentifier():
            raise EpilogueError(f"a key of args is {name!r}; expected a name")
    products = ["acc"] if weights == 1 else [f"acc{i}" for i in range(weights)]
    try:
        result = _call(function, products, list(args))
    except (TypeError, AttributeError, RuntimeError) as error:
        raise EpilogueError(f"the epilogue function cannot be traced: {error}; {_own_functions()}") from error
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    if result is None or not outputs:
        raise EpilogueError(f"the epilogue function returns {result!r}; expected a value, or a tuple of them")
    return _text_of([_as_traced(output) for output in outputs], list(args))
