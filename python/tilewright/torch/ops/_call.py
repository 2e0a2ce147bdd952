"""One call of an operator, and what it computes after its products."""

from collections.abc import Sequence
from typing import Any

import torch

from ..._core import per_group
from ..._graph import Graph, graph_of, product_names
from ._evaluate import evaluate, is_integer
from ._forms import GROUPED, Form, group_ends
from ._recipe import join

FACTORS = ("alpha", "scale_a", "scale_b")


class Call:
    """`arrays` starts with `a` and the weights."""

    def __init__(self, form: Form, arrays: Sequence[Any], numbers: Sequence[Any] | None, recipe: str) -> None:
        self.form, self.arrays, self.numbers, self.recipe = form, arrays, numbers, recipe
        self.keywords = join(arrays, numbers or (), recipe)
        self.a, self.weights = self.keywords.pop("a"), self.keywords.pop("b")

    def with_arrays(self, arrays: Sequence[Any]) -> "Call":
        return Call(self.form, arrays, self.numbers, self.recipe)

    def graph(self) -> Graph:
        """The epilogue's structure. Its types are those of a call on floats."""
        names = *product_names(len(self.weights)), *self.keywords.get("args", ())
        return graph_of(self.keywords.get("epilogue", ""), names)

    def is_bare(self) -> bool:
        """Whether the outputs are the products themselves."""
        return self.keywords.keys().isdisjoint(("epilogue", "c", *FACTORS))

    def real(self) -> torch.dtype:
        return torch.float64 if self.a.dtype == torch.float64 else torch.float32

    def product_shape(self) -> tuple[Any, ...]:
        return self.form.shape(self.a, self.weights[0], self.keywords)

    def outputs_from(self, products: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Everything after `a @ b`, with torch's operators. Each output is of the type `real`, or int64."""
        keywords, like = self.keywords, products[0]
        rows = _GroupedRows(keywords["offsets"], like.shape[0], like.device) if self.form is GROUPED else None

        def read(value: Any, *, as_float: bool = False) -> Any:
            array = value.array if isinstance(value, per_group) else value
            if not isinstance(array, torch.Tensor):
                return value * 1.0 if as_float else value
            array = array.to(like.device, torch.int64 if is_integer(array) and not as_float else self.real())
            return rows.spread(array, isinstance(value, per_group)) if rows else array

        def is_zero(factor: Any) -> bool:
            return isinstance(factor, int | float) and factor == 0

        values = {name: read(value) for name, value in keywords.get("args", {}).items()}
        alpha, beta, scales = keywords.get("alpha"), keywords.get("beta", 1), keywords.get("scale_b")
        for index, (name, product) in enumerate(zip(product_names(len(products)), products, strict=True)):
            acc = read(torch.zeros_like(product) if is_zero(alpha) else product)
            for scale in (
                keywords.get("scale_a"),
                scales[index % len(scales)] if isinstance(scales, tuple) else scales,
            ):
                acc = acc if scale is None else read(scale, as_float=True) * acc
            acc = acc if alpha is None else read(alpha) * acc
            if "c" in keywords and not is_zero(beta):
                acc = acc + read(beta) * read(keywords["c"], as_float=not is_integer(acc))
            values[name] = acc
        return evaluate(keywords.get("epilogue", ""), values, like, rows.in_a_group if rows else None)


class _GroupedRows:
    """The group of each row of a grouped product, found on the device."""

    def __init__(self, offsets: torch.Tensor, rows: Any, device: torch.device) -> None:
        self._row = torch.arange(rows, device=device)
        group = torch.searchsorted(group_ends(offsets, rows).long(), self._row, right=True)
        self.in_a_group = (group < offsets.shape[0])[:, None]
        self._group = group * self.in_a_group[:, 0]

    def spread(self, array: torch.Tensor, is_per_group: bool) -> torch.Tensor:
        """`array` for each row. Rows in no group get 0, which keeps their NaNs out of its gradient."""
        if is_per_group:
            array = array.reshape(array.shape[0], *(1, 1, *array.shape[1:])[-2:])
            if array.shape[0] == 0:
                return array.sum(0)
            array = array[self._group, 0] if array.shape[1] == 1 else array[self._group, self._row]
        return torch.where(self.in_a_group, array, 0)
