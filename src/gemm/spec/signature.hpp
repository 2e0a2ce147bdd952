#pragma once

#include <cstdint>
#include <vector>

#include "gemm/spec/bound_call.hpp"
#include "gemm/spec/call_key.hpp"

namespace tilewright::detail {

/// What follows from a call's flags and from the types in its slots, whatever its shapes and strides.
struct CallSignature {
  std::uint64_t id;   ///< Stands for all those flags and types in other keys. No two signatures share one.
  Epilogue epilogue;  ///< Of its inputs, only the types are known.
  std::vector<DType> output_types;
};

/// Adds all that a signature depends on: every flag, and what each slot holds.
void add_signature(CallKey& key, const BoundCall& call);

/// Parses and checks the epilogue on first use. The call need not have its outputs yet. Use the result
/// only during this call, or copy it. Throws EpilogueError, DTypeError and ShapeError.
[[nodiscard]] const CallSignature& signature_of(const BoundCall& call);

}  // namespace tilewright::detail
