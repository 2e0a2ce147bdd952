"""Writes a region as a call of our kernel: into Inductor's graph, or into a graph of its own."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, Node, map_arg

from ..._arrays import dtype_name
from ..ops._recipe import ARRAY
from ._kernel import FUSED
from ._nodes import RESHAPES, aten, hint, hints, is_tensor, same_shape, tensor
from ._region import Fit, Input, Region, is_reshape


def recipe_of(region: Region, device: str | None) -> str:
    keywords = {
        "a": ARRAY,
        "b": (ARRAY,) * len(region.products),
        "args": {f"x{index}": ARRAY for index in range(len(region.inputs))},
        "epilogue": region.epilogue(),
        "out_dtype": tuple(dtype_name(tensor(output).dtype) for output in region.outputs()),
        **({"device": device} if device else {}),
    }
    # Inductor's C++ wrapper does not escape double quotes. C++ and Python both read this escape.
    return repr(keywords).replace('"', r"\042")


class _Writer:
    """Adds nodes to `graph`, where `find` gives what stands for a node of the region's own graph."""

    def __init__(
        self, region: Region, graph: Graph, find: Callable[[Node], Any], fake_mode: FakeTensorMode
    ) -> None:
        self._fake_mode = fake_mode
        self._region = region
        self._graph = graph
        self._find = find

    def _call(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        node = self._graph.call_function(target, args, kwargs)
        root = self._region.root
        node.meta = {key: root.meta[key] for key in ("custom", "stack_trace") if key in root.meta}
        args, kwargs = map_arg((args, kwargs), lambda each: each.meta["val"])
        with self._fake_mode, enable_python_dispatcher():
            node.meta["val"] = target(*args, **kwargs)
        return node

    def _sizes(self, node: Node, axes: slice) -> list[Any]:
        return [
            size if isinstance(size, int) else self._call(aten.sym_size.int, node, axis)
            for axis, size in list(enumerate(tensor(node).shape))[axes]
        ]

    def _reshaped(self, node: Node, sizes: list[Any]) -> Node:
        if same_shape(tensor(node).shape, map_arg(sizes, lambda each: each.meta["val"])):
            return node
        return self._call(aten.reshape.default, node, sizes)

    def _sizes_given_to(self, reshape: Node) -> list[Any]:
        return list(
            map_arg(reshape.args[1], self._find) if reshape.target in RESHAPES else tensor(reshape).shape
        )

    def _fitted(self, input: Input, rows: list[Any], columns: list[Any]) -> Node:
        node = self._find(input.node)
        if input.fit is Fit.AS_IS:
            return node
        if input.fit is Fit.NUMBER:
            device = self._region.result.device
            return self._call(aten.scalar_tensor.default, node, dtype=self._region.real, device=device)
        sizes = {Fit.ONE: [1], Fit.BY_COLUMN: columns, Fit.BY_ROW: [*rows, 1], Fit.BY_ELEMENT: rows + columns}
        return self._reshaped(node, sizes[input.fit])

    def kernel(self, recipe: str) -> dict[Node, Node]:
        """Each output of the region, and what the kernel gives for it."""
        region = self._region
        a = self._find(region.products[0].a)
        weights = [self._find(product.b) for product in region.products]
        self._product_sizes = self._sizes(a, slice(-1)) + self._sizes(weights[0], slice(-1, None))
        if region.frame is not None and is_reshape(region.frame):
            kept = tensor(a).ndim - 1
            batch = self._sizes_given_to(region.frame)[:-kept]
            a = self._reshaped(a, batch + self._sizes(a, slice(1, None)))
            if kept == 2:
                weights = [self._reshaped(b, batch + self._sizes(b, slice(1, None))) for b in weights]
        rows, columns = self._sizes(a, slice(-1)), self._product_sizes[-1:]
        inputs = [self._fitted(input, rows, columns) for input in region.inputs]
        results = self._call(FUSED, [a, *weights, *inputs], recipe)
        return {each: self._call(operator.getitem, results, i) for i, each in enumerate(region.outputs())}

    def shaped_as(self, member: Node, result: Node) -> Node:
        shaper = self._region.shaper(member)
        return self._reshaped(
            result, self._sizes_given_to(shaper) if is_reshape(shaper) else self._product_sizes
        )


def replace(region: Region, recipe: str) -> None:
    """Puts the kernel in the place of the region's members. Nodes that only they used are left dead."""
    graph = region.root.graph
    writer = _Writer(region, graph, lambda node: node, region.result.fake_mode)
    place, exposed = region.place(), region.exposed()
    with graph.inserting_before(place):
        results = writer.kernel(recipe)
    replacements = {}
    for member in exposed:
        # A reshape's sizes may be computed just before it.
        with graph.inserting_before(max(member, place)):
            replacements[member] = writer.shaped_as(member, results[region.source(member)])
    for member, replacement in replacements.items():
        member.replace_all_uses_with(replacement, lambda user: user not in region.members)
    _erase_unused(list(region.members))


def _erase_unused(nodes: list[Node]) -> None:
    """Dead nodes would count as users when the next product is examined."""
    graph = nodes[0].graph
    while nodes:
        node = nodes.pop()
        if (
            node.op == "call_function"
            and is_tensor(node)
            and not (node._erased or node.users or node.is_impure())
        ):
            nodes += node.all_input_nodes
            graph.erase_node(node)


class Excerpt:
    """A region by itself, at the sizes of the call being compiled."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.inputs = [node for node in region.needed() if is_tensor(node)]

    def _start(self) -> tuple[Graph, dict[Node, Node]]:
        graph = Graph()
        return graph, {node: graph.placeholder(f"input{index}") for index, node in enumerate(self.inputs)}

    def as_written(self) -> torch.fx.GraphModule:
        graph, found = self._start()
        found |= {product.a: found[self.region.products[0].a] for product in self.region.products}

        def find(node: Node) -> Any:
            if not is_tensor(node):
                return hint(node.meta["val"])
            if node not in found:
                found[node] = graph.call_function(node.target, *map_arg((node.args, node.kwargs), find))
            return found[node]

        graph.output([find(output) for output in self.region.outputs()])
        return torch.fx.GraphModule({}, graph)

    def _with_kernel(self, recipe: str) -> Graph:
        graph, found = self._start()
        fake_mode = FakeTensorMode()
        for node, placeholder in found.items():
            value = tensor(node)
            with fake_mode:
                placeholder.meta["val"] = torch.empty_strided(
                    hints(value.shape), hints(value.stride()), dtype=value.dtype, device=value.device
                )

        def find(node: Node) -> Any:
            return found[node] if is_tensor(node) else hint(node.meta["val"])

        graph.output(list(_Writer(self.region, graph, find, fake_mode).kernel(recipe).values()))
        return graph

    def fused(self, recipe: str) -> torch.fx.GraphModule:
        graph = self._with_kernel(recipe)
        for node in graph.nodes:
            node.meta.clear()
        return torch.fx.GraphModule({}, graph)

    def kernel_inputs(self, recipe: str) -> list[torch.Tensor]:
        (call,) = self._with_kernel(recipe).find_nodes(op="call_function", target=FUSED)
        return [tensor(node) for node in call.args[0]]
