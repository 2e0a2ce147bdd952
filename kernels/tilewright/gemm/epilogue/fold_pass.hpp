// One launch of the kernel that completes a reduction. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels {

inline constexpr int max_kept_axes = max_batch_axes + 2;
inline constexpr int fold_group_items = 256;

/// What the last pass writes to. A product that runs in slices adds them up in totals, which have the type of
/// the partial results.
enum class FoldWrite : u8 { output, new_total, total };

/// Item `i` folds the partial results `i`, `i + items` and so on, below `count`. No atomic operation is used,
/// so the order of a sum follows from the sizes alone.
struct FoldPass {
  void* partials;
  i64 count;
  i64 items;
  /// Null before the last pass: an item's result then replaces its first partial result.
  void* output;
  FoldWrite write;
  i64 rank;
  i64 shape[max_kept_axes];  // The fastest axis first.
  i64 strides[max_kept_axes];
  /// The items are the rows of a grouped product, and those past its last group have no result.
  bool ends_with_groups;
  i64 group_count;
  Groups groups;
};

}  // namespace tilewright::kernels
