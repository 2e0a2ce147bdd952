#pragma once

#include <utility>
#include <vector>

#include "gemm/product_options.hpp"

namespace tilewright::detail {

/// The arrays and run-time values of a product that is about to run.
template <class Options>
class ProductCall {
 public:
  ProductCall(const Keywords& given, ProductKind kind)
      : out_(given[Keyword::out]),
        arrays_(given[Keyword::stream], given[Keyword::device]),
        a(arrays_.input(given[Keyword::a], spelling(Keyword::a, kind))),
        b(read_arrays(given[Keyword::b], spelling(Keyword::b, kind), arrays_, reader())) {
    if (kind == ProductKind::grouped) offsets = arrays_.input(given[Keyword::offsets], "offsets");
    read_operands(given, arrays_, reader(), options);
    // torch's allocator knows streams and graphs, and holds most of the device's memory.
    if (!a.device.reaches_host_memory() && library_of(given[Keyword::a])->kind == Library::Kind::torch)
      options.allocator = [this](std::size_t bytes) { return allocate_scratch(bytes); };
  }
  ProductCall(const ProductCall&) = delete;

  [[nodiscard]] const CallArrays& arrays() const { return arrays_; }

  /// Calls `launch` on `out`, or on new arrays that `specs` describes, and returns them.
  template <class Specs, class Launch>
  nb::object run(const Specs& specs, const Launch& launch) {
    if (out_) {
      launch_on(
          read_arrays(out_, "out", arrays_,
                      [&](nb::handle array, std::string_view name) { return arrays_.output(array, name); }),
          launch);
      for_one_or_more(out_, CallArrays::mark_written);
      return nb::borrow(out_);
    }
    const std::vector<Spec> wanted = specs();
    if (wanted.size() == 1) {
      auto [array, view] = allocate(wanted.front());
      launch_on(view, launch);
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
    if (has_channels_last(spec))
      return python_function("tilewright._layouts", "with_channels_before_pixels")(array);
    return arrays_.result(std::move(array), view);
  }

  void* allocate_scratch(std::size_t bytes) {
    const nb::gil_scoped_acquire held;
    const auto [array, view] = arrays_.allocate({{static_cast<std::int64_t>(bytes)}, DType::i8});
    arrays_.keep(array);
    return view.data;
  }

  template <class Launch>
  void launch_on(const OneOrMore<TensorView>& outputs, const Launch& launch) {
    options.stream = arrays_.stream();
    const GilRelease released;
    launch(outputs);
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

using FastFunction = PyObject*(PyObject* module, PyObject* const* values, Py_ssize_t count, PyObject* names);

/// Calls `Body` with the keywords of `Takes`.
template <const Signature& Takes, nb::object (*Body)(const Keywords&, ProductKind)>
PyMethodDef fast_function(const char* doc) {
  FastFunction* const entry = [](PyObject* /*module*/, PyObject* const* values, Py_ssize_t count,
                                 PyObject* names) -> PyObject* {
    try {
      return Body({Takes, values, count, names}, Takes.kind).release().ptr();
    } catch (...) {
      raise_in_python();
      return nullptr;
    }
  };
  using Erased = void (*)();
  return {Takes.function, reinterpret_cast<PyCFunction>(reinterpret_cast<Erased>(entry)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

}  // namespace tilewright::detail

#define TW_PRODUCT_KEYWORDS                                                                                \
  "*, c=None, alpha=1.0, beta=None, epilogue=None, args=None, scale_a=None, scale_b=None, out=None, "      \
  "out_dtype=None, device=None, stream=None, tf32=False, batch_invariant=False, tune=False, family=None, " \
  "config=None, language=None"
