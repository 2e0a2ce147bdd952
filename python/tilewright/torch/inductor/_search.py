"""Chooses how much of the graph after a product to take into its kernel."""

import contextlib
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch._inductor import config
from torch.fx import Node

from ._nodes import (
    RESHAPES,
    Barriers,
    UnsupportedError,
    aten,
    consumers,
    hints,
    is_generated,
    same_shape,
    tensor,
)
from ._pointwise import is_translatable
from ._products import Product, is_product, read_product
from ._region import Region, is_reshape

_MOST_MEMBERS = 96
_MOST_INPUTS = 8
_MOST_OUTPUTS = 4
# Up to here a product only streams its weights, so a pair is as fast as its two halves, less a launch.
_FEW_ROWS = 64


@dataclass(frozen=True)
class Candidate:
    region: Region
    # What Inductor is timed on. It leaves out pointwise work that Inductor would merge into its next kernel.
    rival: Region
    # Why the epilogue goes no further.
    ends: tuple[str, ...] = ()


def candidates(node: Node, barriers: Barriers) -> Iterator[Candidate]:
    """The ways to run a product: with a sibling, or with its epilogue, and then by itself."""
    product = read_product(node)
    pair = _grow([product, partner], barriers) if (partner := _partner(product, barriers)) else None
    longest = pair or _grow([product], barriers)
    assert longest is not None
    if _is_bare(longest) and (both := _side_by_side(product, barriers)):
        yield both
    yield longest
    # A template takes the epilogue into its own kernel, which a race of bare products would overlook.
    if (config.max_autotune or config.max_autotune_gemm) and longest.rival is longest.region:
        return
    if not _is_bare(longest):
        alone = Region([product], barriers)
        yield Candidate(alone, alone)


def _is_bare(candidate: Candidate | None) -> bool:
    """Whether it is one product, with nothing after it."""
    if candidate is None:
        return False
    return len(candidate.region.products) == 1 and candidate.region.outputs() == [candidate.region.root]


def _followers(roots: list[Node]) -> list[Node]:
    """The users of `roots`, and theirs as long as they might be members, in the graph's order."""
    found: dict[Node, None] = {}
    pending = sorted(user for root in roots for user in root.users)
    while pending and len(found) < _MOST_MEMBERS:
        node = heapq.heappop(pending)
        if node not in found:
            found[node] = None
            for user in node.users if _is_elementwise(node) else ():
                heapq.heappush(pending, user)
    return list(found)


def _is_elementwise(node: Node) -> bool:
    return is_reshape(node) or is_translatable(node)


def _private_sources(products: list[Product], followers: list[Node]) -> set[Node]:
    """The elementwise nodes that serve only the epilogue: the products' biases, and elementwise followers."""
    inside = {*(product.node for product in products), *filter(_is_elementwise, followers)}
    operands = {operand for product in products for operand in (product.a, product.b)}
    private: set[Node] = set()
    pending = {source for node in inside for source in node.all_input_nodes} - inside
    while pending and len(private) < _MOST_MEMBERS:
        node = max(pending)
        pending.remove(node)
        serves_only_us = all(user in inside or user in private for user in node.users)
        if serves_only_us and node not in operands and _is_elementwise(node):
            private.add(node)
            pending |= set(node.all_input_nodes) - inside
    return private


def _siblings(product: Product, barriers: Barriers) -> Iterator[Product]:
    """The later products of the same `a` and shape, with which this one could share a kernel."""

    def before_reshapes(node: Node) -> Node:
        while node.target in RESHAPES:
            node = node.args[0]
        return node

    def users_past_reshapes(node: Node) -> Iterator[Node]:
        for user in node.users:
            yield from users_past_reshapes(user) if user.target in RESHAPES else [user]

    def traits(each: Product) -> tuple[object, ...]:
        return before_reshapes(each.a), tensor(each.b).dtype, tensor(each.node).dtype

    for node in users_past_reshapes(before_reshapes(product.a)):
        if not is_product(node) or node <= product.node:
            continue
        try:
            other = read_product(node)
        except UnsupportedError:
            continue
        if (
            traits(other) == traits(product)
            and same_shape(tensor(other.a).shape, tensor(product.a).shape)
            and same_shape(tensor(other.b).shape, tensor(product.b).shape)
            and barriers.can_merge(product.node, node)
        ):
            yield other


def _partner(product: Product, barriers: Barriers) -> Product | None:
    """A sibling that meets this product in a pointwise node, as a gate meets its `up`."""
    ours = set(filter(is_translatable, _followers([product.node])))
    meeting = (each for each in _siblings(product, barriers) if not ours.isdisjoint(_followers([each.node])))
    return next(meeting, None)


def _side_by_side(product: Product, barriers: Barriers) -> Candidate | None:
    """A bare product of few rows with a bare sibling, as keys with values."""
    if math.prod(hints(tensor(product.a).shape[:-1])) > _FEW_ROWS:
        return None
    for other in _siblings(product, barriers):
        with contextlib.suppress(UnsupportedError):
            if not _is_bare(_grow([other], barriers)) or _partner(other, barriers):
                continue
            # A linear layer transposes its weight just before its product, and that view can come earlier.
            if other.b.target is aten.permute.default and other.b.args[0] < product.node < other.b:
                product.node.prepend(other.b)
            if (region := Region([product, other], barriers)).has_place():
                return Candidate(region, region)
    return None


def _grow(products: list[Product], barriers: Barriers) -> Candidate | None:
    """None for a pair that cannot be joined."""
    roots = [product.node for product in products]
    followers = [node for node in _followers(roots) if node not in roots]
    private = _private_sources(products, followers)
    try:
        steps = [Region(products, barriers, private)]
    except UnsupportedError:
        if len(products) == 1:
            raise
        return None
    refusals = {}
    for node in followers:
        if node.op != "output" and any(each in steps[-1].members for each in node.all_input_nodes):
            try:
                steps.append(steps[-1].extended(node))
            except UnsupportedError as reason:
                refusals[node] = str(reason)

    alone = steps[0]
    steps = [step for step in steps if _is_usable(step)]
    if not steps:
        return None if len(products) > 1 else Candidate(alone, alone)
    region = steps[-1]
    ends = [f"the epilogue ends as {reason}" for node, reason in refusals.items() if _is_pointwise(node)]
    if any(is_generated(each) for output in region.outputs() for each in _users_outside(output, region)):
        # Inductor runs a kernel next anyway, so stop where the least is stored.
        region = min(reversed(steps), key=lambda step: sum(tensor(each).itemsize for each in step.outputs()))
        ends = ends if region is steps[-1] else ["Inductor's next kernel does the rest"]
    return Candidate(region, alone if _is_free_for_inductor(region) else region, tuple(ends[:1]))


def _is_pointwise(node: Node) -> bool:
    return is_translatable(node) or torch.Tag.pointwise in getattr(node.target, "tags", ())


def _is_usable(region: Region) -> bool:
    if len(region.inputs) > _MOST_INPUTS or not 0 < len(region.outputs()) <= _MOST_OUTPUTS:
        return False
    joins = len(region.products) == 1 or len(_last_outputs(region)) == 1
    return joins and region.has_place()


def _users_outside(member: Node, region: Region) -> list[Node]:
    return [each for each in consumers(member) if each not in region.members]


def _last_outputs(region: Region) -> list[Node]:
    """The outputs that the epilogue itself does no more with."""
    return [each for each in region.outputs() if not any(user in region.members for user in consumers(each))]


def _is_free_for_inductor(region: Region) -> bool:
    """Whether all of the epilogue would ride along in kernels that Inductor runs in any case."""
    for output in _last_outputs(region):
        users = [each for each in consumers(output) if each.op != "output"]
        if not users or not all(map(is_generated, users)):
            return False
    return True
