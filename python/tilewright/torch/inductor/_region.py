"""A product with the nodes that its epilogue takes over, and their translation."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import torch
from torch.fx import Node

from ..._arrays import dtype_name
from ..._functions import cast
from ..._graph import product_names
from ..._trace import Traced, _text_of
from . import _pointwise
from ._activations import with_activations
from ._nodes import (
    RESHAPES,
    Barriers,
    Shape,
    UnsupportedError,
    all_ones,
    aten,
    base_of,
    consumers,
    hint,
    hints,
    is_contiguous,
    is_generated,
    is_tensor,
    operation_name,
    same_shape,
    same_size,
    tensor,
)
from ._products import Product

_SQUEEZES = {aten.squeeze.dim, aten.squeeze.dims, aten.squeeze.default, aten.unsqueeze.default}


def is_reshape(node: Node) -> bool:
    return node.target in RESHAPES or node.target in _SQUEEZES


class Fit(Enum):
    """How an input is brought to the shape that the kernel runs in."""

    AS_IS = auto()
    NUMBER = auto()  # A symbolic number, which becomes a tensor.
    ONE = auto()
    BY_COLUMN = auto()
    BY_ROW = auto()
    BY_ELEMENT = auto()


@dataclass(frozen=True)
class Input:
    node: Node
    fit: Fit


class Region:
    """One product, or two of the same `a`, and the members that follow: pointwise nodes and reshapes.

    Every member is contiguous and has the product's elements in the product's order, so the kernel's outputs
    can stand for it, strides included. The kernel runs in the product's shape, unless an input broadcasts in
    a way that only a later reshape can express: that reshape is then the `frame`.

    `private` nodes feed nothing but possible members, so the epilogue computes them too.
    """

    def __init__(self, products: list[Product], barriers: Barriers, private: Collection[Node] = ()) -> None:
        self.products = products
        self.root = products[0].node
        self.result = tensor(self.root)
        self.real = torch.float64 if self.result.dtype == torch.float64 else torch.float32
        self.frame: Node | None = None
        self.members: dict[Node, Traced] = {}
        self.inputs: dict[Input, Traced] = {}
        self._barriers = barriers
        self._private = private
        self._upstream: dict[tuple[Node, Node], Traced] = {}
        for name, product in zip(product_names(len(products)), products, strict=True):
            self._add_product(product, Traced(name))

    def _add_product(self, product: Product, value: Traced) -> None:
        for scale in product.scales:
            value = value * self._operand(scale, self.root)
        value = _pointwise.scaled(product.alpha, value)
        if product.bias is not None:
            value = value + _pointwise.scaled(product.beta, self._operand(product.bias, self.root))
        self.members[product.node] = _pointwise.stored(value, self.result.dtype)

    def extended(self, node: Node) -> "Region":
        """With `node` too, which uses a member. Nodes must come in the graph's order."""
        name = operation_name(node)
        if not (is_reshape(node) or _pointwise.is_translatable(node)):
            raise UnsupportedError(f"{name} is not in the epilogue language")
        if not self._barriers.can_merge(self.root, node):
            raise UnsupportedError(f"{name} follows a write in place, or is on another stream")
        value = tensor(node)
        if not is_contiguous(value):
            raise UnsupportedError(f"the result of {name} is not contiguous")

        region = copy.copy(self)
        region.members, region.inputs = dict(self.members), dict(self.inputs)
        region._upstream = dict(self._upstream)
        sources = [each for each in node.all_input_nodes if each in self.members]
        if is_reshape(node):
            if node.args[0] not in sources or (node.target in _SQUEEZES and not _is_static(value.shape)):
                raise UnsupportedError(f"{name} has symbolic sizes")
            region.members[node] = self.members[node.args[0]]
        elif all(same_shape(tensor(each).shape, value.shape) for each in sources):
            shaped = self.shaper(sources[0])
            region.members[node] = _pointwise.translate(node, lambda x: region._operand(x, shaped), self.real)
        else:
            raise UnsupportedError(f"{name} broadcasts the product")
        if not region.has_place(before=node):
            raise UnsupportedError(f"{name} needs a value that comes after another use of the product")
        return region

    def shaper(self, member: Node) -> Node:
        """The product or reshape that gave `member` its shape."""
        while not is_reshape(member) and not self._is_product(member):
            member = next(each for each in member.all_input_nodes if each in self.members)
        return member

    def source(self, member: Node) -> Node:
        """The member whose memory `member` shows."""
        while is_reshape(member):
            member = member.args[0]
        return member

    def _is_product(self, node: Node) -> bool:
        return any(node is product.node for product in self.products)

    def _operand(self, node: Node, shaped: Node) -> Traced:
        """The value of `node` when it is broadcast to the shape of `shaped`."""
        if node in self.members:
            return self.members[node]
        if (node, shaped) not in self._upstream:
            value = self._computed(node, shaped)
            self._upstream[node, shaped] = self._input(node, shaped) if value is None else value
        return self._upstream[node, shaped]

    def _computed(self, node: Node, shaped: Node) -> Traced | None:
        """Computing a value here saves Inductor from storing it just for us."""
        if not is_tensor(node) or not self._barriers.can_merge(self.root, node):
            return None
        if (constant := _pointwise.constant(node)) is not None:
            return constant
        if node.target is aten.expand.default:
            return self._operand(node.args[0], shaped)
        if any(each in self.members for each in node.all_input_nodes):
            return None  # It could not be a member.
        saved = dict(self.inputs), dict(self._upstream), self.frame
        try:
            if is_reshape(node) and node.args[0] in self._private:
                if same_shape(tensor(node).shape, tensor(shaped).shape):
                    return self._operand(node.args[0], node.args[0])
            elif _pointwise.is_translatable(node) and (node in self._private or _is_widening(node)):
                return _pointwise.translate(node, lambda x: self._operand(x, shaped), self.real)
        except UnsupportedError:
            self.inputs, self._upstream, self.frame = saved
        return None

    def _input(self, node: Node, shaped: Node) -> Traced:
        if isinstance(number := node.meta.get("val"), torch.SymInt | torch.SymFloat):
            if hint(number) is None:
                raise UnsupportedError("a number depends on the data")
            return self._named(Input(node, Fit.NUMBER))
        value = tensor(node)
        if value.device != self.result.device:
            raise UnsupportedError(f"an input is on {value.device}")
        if dtype_name(value.dtype) is None:
            raise UnsupportedError(f"an input is {value.dtype}")
        hints([*value.shape, *value.stride()])
        is_stored_for_the_product = len(self.members) < len(self.products)
        if not is_stored_for_the_product and self._costs_a_store(node):
            raise UnsupportedError(f"Inductor need not store the result of {operation_name(base_of(node))}")
        return self._named(Input(node, self._fit(value, shaped)))

    def _named(self, input: Input) -> Traced:
        return self.inputs.setdefault(input, Traced(f"x{len(self.inputs)}"))

    def _costs_a_store(self, node: Node) -> bool:
        """Whether a large input would take a pass over memory that no race of this region would show."""
        base = base_of(node)
        if not is_generated(base) or not same_size(tensor(node).numel(), self.result.numel()):
            return False
        others = [each for each in consumers(base) if each.op != "output"]
        if not all(map(is_generated, others)):
            return False
        # A kernel that computes it anyway can store it too.
        is_computed = any(each < self.root for each in others)
        return not is_computed or tensor(node).itemsize > self.result.itemsize

    def _fit(self, value: torch.Tensor, shaped: Node) -> Fit:
        shape, own = tensor(shaped).shape, value.shape
        if all_ones(own):
            return Fit.ONE
        if same_shape(own, shape) and is_contiguous(value):
            return Fit.BY_ELEMENT
        if same_size(shape[-1], self.result.shape[-1]):
            if all_ones(own[:-1]):
                return Fit.BY_COLUMN
            if same_shape(own, [*shape[:-1], 1]):
                return Fit.BY_ROW
        if self.frame is not None:
            if same_shape(shape, tensor(self.frame).shape):
                return Fit.AS_IS
        elif same_shape(shape, self.result.shape):
            self.frame = self.root
            return Fit.AS_IS
        elif shaped in self.members and self._only_splits_first_axis(shape):
            self.frame = shaped
            return Fit.AS_IS
        raise UnsupportedError("an input broadcasts across a reshape of the product")

    def _only_splits_first_axis(self, shape: Shape) -> bool:
        kept = self.result.shape[1:]
        return len(kept) < len(shape) <= 8 and same_shape(shape[-len(kept) :], kept)

    def needed(self) -> list[Node]:
        """The nodes that the kernel's call refers to."""
        operands = [self.products[0].a, *(product.b for product in self.products)]
        sizes = self.frame.all_input_nodes[1:] if self.frame is not None and is_reshape(self.frame) else []
        return list(dict.fromkeys([*operands, *(input.node for input in self.inputs), *sizes]))

    def place(self, before: Node | None = None) -> Node:
        """The node that the kernel goes before. No other node moves, so collectives keep their order.

        Users after `before` may yet become members, and are not counted.
        """
        others = [user for member in self.members for user in member.users if user not in self.members]
        return min([max(self.members), *(user for user in others if before is None or user < before)])

    def has_place(self, before: Node | None = None) -> bool:
        place = self.place(before)
        return all(each < place and each not in self.members for each in self.needed())

    def exposed(self) -> list[Node]:
        """The members that other nodes use."""
        return [member for member in self.members if any(user not in self.members for user in member.users)]

    def outputs(self) -> list[Node]:
        return list(dict.fromkeys(map(self.source, self.exposed())))

    def epilogue(self) -> str:
        def as_stored(output: Node) -> Traced:
            return (
                cast(self.members[output], "i8")
                if tensor(output).dtype is torch.bool
                else self.members[output]
            )

        names = [*product_names(len(self.products)), *(f"x{index}" for index in range(len(self.inputs)))]
        return with_activations(_text_of(list(map(as_stored, self.outputs())), []), names)


def _is_static(shape: Shape) -> bool:
    return all(isinstance(size, int) for size in shape)


def _is_widening(node: Node) -> bool:
    return node.target is _pointwise.CAST and tensor(node.args[0]).itemsize < tensor(node).itemsize
