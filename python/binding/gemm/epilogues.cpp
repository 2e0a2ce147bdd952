// An epilogue's graph as plain Python data. _core.pyi describes it.
#include <string>
#include <vector>

#include <tilewright/errors.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "epilogue/epilogue.hpp"
#include "epilogue/functions.hpp"

namespace tilewright::detail {
namespace {

Binding binding_of(nb::handle name, nb::handle kind) {
  Binding binding{.name = std::string{to_text<EpilogueError>(name, "a key of args")}};
  if (kind.is(nb::handle(&PyLong_Type))) {
    binding.number = NumberKind::i32;
  } else if (!kind.is(nb::handle(&PyFloat_Type))) {
    binding.array = ArrayAccess{.dtype = to_dtype(kind, binding.name)};
  }
  return binding;
}

/// `argument` is the name of an input or a scalar.
nb::tuple node_data(const Node& node, const nb::tuple& operands, std::string_view argument) {
  const auto data = [&](std::string_view operation, const nb::object& value = nb::none()) {
    return nb::make_tuple(to_python(operation), operands, node.range.has_value(), value);
  };
  switch (node.operation) {
    case Operation::product:
      return data("acc", nb::int_(node.index));
    case Operation::input:
    case Operation::scalar:
      return data("argument", to_python(argument));
    case Operation::literal:
      return data("literal", node.range ? nb::cast(node.range->low) : nb::cast(node.value));
    case Operation::negate:
      return data("negate");
    case Operation::cast:
      return data("cast", to_python(to_string(node.cast_to)));
    default:
      return data(node.function != nullptr ? node.function->name : node.symbol);
  }
}

nb::tuple epilogue_graph(nb::handle text, nb::handle dtype, int weights, const nb::dict& args, bool scaled) {
  if (weights != 1 && weights != 2) throw OptionError(mismatch("weights", nb::int_(weights), "1 or 2"));
  std::vector<Binding> bindings;
  for (const auto [name, kind] : args) bindings.push_back(binding_of(name, kind));
  const DType operands = to_dtype(dtype, "dtype");
  const Epilogue epilogue =
      check_epilogue(to_text<EpilogueError>(text, "epilogue"),
                     scaled && !is_float(operands) ? DType::f32 : operands, weights, bindings);

  const Graph& graph = epilogue.graph;
  const std::vector<int> uses = graph.use_counts();
  std::vector<std::size_t> places(uses.size());
  nb::list nodes;
  for (NodeId id = 0; id < uses.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (uses[id] == 0) continue;
    if (node.operation == Operation::reduction) {
      places[id] = places[node.operands.front()];
      continue;
    }
    nb::list from;
    for (const NodeId operand : node.operands) from.append(places[operand]);
    places[id] = nodes.size();
    nodes.append(node_data(node, nb::tuple(from), id < bindings.size() ? bindings[id].name : ""));
  }

  nb::list outputs;
  for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
    const Reduction& reduction = epilogue.reductions[index];
    nb::list axes;
    for (const int axis : reduction.axes) axes.append(axis);
    outputs.append(nb::make_tuple(
        places[graph.outputs[index]], to_python(to_string(epilogue.outputs[index].dtype)),
        reduction.fold == Fold::none ? nb::none() : to_python(to_string(reduction.fold)), nb::tuple(axes)));
  }
  return nb::make_tuple(nodes, outputs);
}

}  // namespace

void bind_epilogues(nb::module_& module) {
  module.def("epilogue_graph", epilogue_graph, nb::arg("text"), nb::arg("dtype"), nb::arg("weights"),
             nb::arg("args"), nb::arg("scaled") = false);
}

}  // namespace tilewright::detail
