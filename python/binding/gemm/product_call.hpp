#pragma once

#include <utility>
#include <vector>

#include "gemm/product_options.hpp"

namespace tilewright::detail {

/// The arrays and run-time values of a product that is about to run.
template <class Options>
class ProductCall {
 public:
  explicit ProductCall(const Keywords& given)
      : out_(given[Slot::out]),
        arrays_(given[Extra::stream], given[Extra::device]),
        a(arrays_.input(given[Slot::a], given.function.name_of(Slot::a))),
        b(read_arrays(given[Slot::b], given.function.name_of(Slot::b), arrays_, reader())) {
    if (given[Slot::offsets]) offsets = arrays_.input(given[Slot::offsets], "offsets");
    read_slots(given, arrays_, reader(), options);
    // torch's allocator knows streams and graphs, and holds most of the device's memory.
    if (!a.device.reaches_host_memory() && library_of(given[Slot::a])->kind == Library::Kind::torch)
      options.allocator = [this](std::size_t bytes) { return allocate_scratch(bytes); };
  }
  ProductCall(const ProductCall&) = delete;

  [[nodiscard]] const CallArrays& arrays() const { return arrays_; }
  [[nodiscard]] Operands<TensorView> operands() const { return {a, b.all(), offsets ? &*offsets : nullptr}; }

  /// Calls `launch` on `out`, or on new arrays that `specs` describes, and returns them.
  template <class Specs, class Launch>
  nb::object run(const Specs& specs, const Launch& launch) {
    if (out_) {
      const auto read = [&](nb::handle array, std::string_view name) { return arrays_.output(array, name); };
      if (is_sequence(out_)) {
        launch_on(read_arrays(out_, "out", arrays_, read).all(), launch);
      } else {
        const TensorView view = read(out_, "out");
        launch_on({&view, 1}, launch);
      }
      for_one_or_more(out_, CallArrays::mark_written);
      return nb::borrow(out_);
    }
    const std::vector<Spec> wanted = specs();
    if (wanted.size() == 1) {
      auto [array, view] = allocate(wanted.front());
      launch_on({&view, 1}, launch);
      return result(std::move(array), view, wanted.front());
    }
    nb::list results;
    std::vector<TensorView> views;
    for (const Spec& spec : wanted) {
      const auto [array, view] = allocate(spec);
      results.append(array);
      views.push_back(view);
    }
    launch_on(views, launch);
    for (std::size_t i = 0; i < views.size(); ++i) results[i] = result(results[i], views[i], wanted[i]);
    return nb::tuple(results);
  }

 private:
  auto reader() {
    return [this](nb::handle array, std::string_view name) { return arrays_.input(array, name); };
  }

  static bool has_channels_last(const Spec& spec) {
    const int rank = spec.shape.size();
    return rank >= 3 && spec.strides[rank - 1] > 1;
  }

  /// Array libraries allocate only contiguous arrays, so channels-last ones get their axes back once filled.
  std::pair<nb::object, TensorView> allocate(const Spec& spec) {
    if (!has_channels_last(spec)) return arrays_.allocate(spec);
    Dims stored = spec.shape;
    for (int axis = stored.size() - 3; axis < stored.size() - 1; ++axis)
      std::swap(stored[axis], stored[axis + 1]);
    const auto [array, view] = arrays_.allocate({stored, spec.dtype});
    return {array, {view.data, view.dtype, spec.shape, view.device, spec.strides}};
  }

  [[nodiscard]] nb::object result(nb::object array, const TensorView& view, const Spec& spec) const {
    if (has_channels_last(spec)) return callbacks.with_channels_before_pixels(array);
    return arrays_.result(std::move(array), view);
  }

  void* allocate_scratch(std::size_t bytes) {
    const nb::gil_scoped_acquire held;
    const auto [array, view] = arrays_.allocate({{static_cast<std::int64_t>(bytes)}, DType::i8});
    arrays_.keep(array);
    return view.data;
  }

  template <class Launch>
  void launch_on(std::span<const TensorView> outputs, const Launch& launch) {
    const GilRelease released;
    launch(
        outputs,
        LaunchContext{.stream = arrays_.stream(), .allocator = &options.allocator, .has_new_outputs = !out_});
    arrays_.hand_back();
  }

  nb::handle out_;
  CallArrays arrays_;

 public:
  TensorView a;
  OneOrMore<TensorView> b;
  std::optional<TensorView> offsets;
  Options options;
};

}  // namespace tilewright::detail
