#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "epilogue/graph.hpp"

namespace tilewright::detail {

/// What each name means.
using Scope = std::map<std::string, NodeId, std::less<>>;

/// Adds the statements and outputs of `text` to a graph that has the accumulators and arguments.
void parse_epilogue(std::string_view text, Scope names, Graph& graph);

}  // namespace tilewright::detail
