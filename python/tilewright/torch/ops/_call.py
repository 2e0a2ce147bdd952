"""One call of an operator, and what it computes after its products."""

from collections.abc import Sequence
from typing import Any

import torch

from ..._core import per_group
from ._evaluate import evaluate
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

    def product_names(self) -> list[str]:
        return ["acc"] if len(self.weights) == 1 else ["acc0", "acc1"]

    def text(self) -> str:
        return str(self.keywords.get("epilogue", "")).strip() or ", ".join(self.product_names())

    def is_bare(self) -> bool:
        """Whether the outputs are the products themselves."""
        return self.keywords.keys().isdisjoint(("epilogue", "c", *FACTORS))

    def real(self) -> torch.dtype:
        return torch.float64 if self.a.dtype == torch.float64 else torch.float32

    def product_shape(self) -> tuple[Any, ...]:
        return tuple(
            torch.broadcast_shapes(*(self.form.shape(self.a, b, self.keywords) for b in self.weights))
        )

    def outputs_from(self, products: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Everything after `a @ b`, with torch's operators."""
        keywords, like = self.keywords, products[0]
        rows = _GroupedRows(keywords["offsets"], like) if self.form is GROUPED else None

        def read(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                value = value.to(like)
            return rows.spread(value) if rows else value

        def is_zero(factor: Any) -> bool:
            return isinstance(factor, int | float) and factor == 0

        values = {name: read(value) for name, value in keywords.get("args", {}).items()}
        scales, beta = keywords.get("scale_b"), keywords.get("beta", 1)
        for index, (name, product) in enumerate(zip(self.product_names(), products, strict=True)):
            acc = torch.zeros_like(product) if is_zero(keywords.get("alpha")) else read(product)
            scale_b = scales[index % len(scales)] if isinstance(scales, tuple) else scales
            for factor in keywords.get("alpha"), keywords.get("scale_a"), scale_b:
                acc = acc if factor is None else read(factor) * acc
            if "c" in keywords and not is_zero(beta):
                acc = acc + read(beta) * read(keywords["c"])
            values[name] = acc
        return evaluate(self.text(), values, like, rows.in_a_group if rows else None)


class _GroupedRows:
    """The group of each row of a grouped product, found on the device."""

    def __init__(self, offsets: torch.Tensor, product: torch.Tensor) -> None:
        self._product = product
        self._row = torch.arange(product.shape[0], device=product.device)
        group = (self._row[:, None] >= group_ends(offsets, product.shape[0])).sum(1)
        self.in_a_group = (group < offsets.shape[0])[:, None]
        self._group = group * self.in_a_group[:, 0]

    def spread(self, value: Any) -> Any:
        """`value` for each row. Rows in no group get 0, which keeps their NaNs out of its gradient."""
        if isinstance(value, per_group):
            array = value.array.to(self._product)
            array = array.reshape(array.shape[0], *(1, 1, *array.shape[1:])[-2:])
            if array.shape[0] == 0:
                return array.sum(0)
            value = array[self._group, 0] if array.shape[1] == 1 else array[self._group, self._row]
        return torch.where(self.in_a_group, value, 0) if isinstance(value, torch.Tensor) else value
