#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <tilewright/gemm.hpp>

#include "arrays/libraries.hpp"
#include "binding.hpp"
#include "conversions.hpp"

namespace tilewright::detail {

/// An integer or a double, if `value` is a Python or NumPy scalar or a 0-d array on the host.
[[nodiscard]] std::optional<Value> as_number(nb::handle value, std::string_view name);

/// Throws DTypeError unless `value` is a number in that sense.
[[nodiscard]] double to_real(nb::handle value, std::string_view name);

/// The arrays of one call: views them, keeps what the views need alive, and allocates the results.
/// The first array read leads: the results are of its kind. Unless the caller names a stream, the first array
/// on a device brings its library's current one.
class CallArrays {
 public:
  /// Each is the caller's argument, or null. A `device` that is a SYCL queue is also the default stream.
  explicit CallArrays(nb::handle stream, nb::handle device = {});

  /// In place, unless no view can describe the array; then of a copy.
  [[nodiscard]] TensorView input(nb::handle array, std::string_view name);
  /// Always in place.
  [[nodiscard]] TensorView output(nb::handle array, std::string_view name);
  /// Where an array of any element type starts, for a kernel of the user's. Always in place.
  [[nodiscard]] std::pair<void*, Device> memory(nb::handle array, std::string_view name);
  /// The same with, for an array on a device, its shape and strides. The type means nothing.
  [[nodiscard]] TensorView in_place(nb::handle array, std::string_view name) {
    return view(array, name, Use::address);
  }
  /// A number or an input.
  [[nodiscard]] Value value(nb::handle value, std::string_view name);

  /// An array like the leading one, and its view.
  [[nodiscard]] std::pair<nb::object, TensorView> allocate(const Spec& spec);
  /// What the caller gets of an allocated array, once it is filled.
  [[nodiscard]] nb::object result(nb::object array, const TensorView& view) const;
  /// Tells the array's library that `array` has been overwritten.
  static void mark_written(nb::handle array);

  /// For an object that only a container holds, which another thread could change during the call.
  void keep(nb::handle object) { kept_.push_back(nb::borrow(object)); }

  [[nodiscard]] Stream stream() const { return stream_; }
  void check_stream(const Target& target) const { detail::check_stream(stream_, queue_.has_value(), target); }
  /// The device of a call that `asked` for one, or did not: a queue decides it, and its context.
  [[nodiscard]] std::optional<Device> place(std::optional<Device> asked) const;
  /// Orders the arrays' later uses after the work just queued. Call it without the GIL.
  void hand_back() const;

 private:
  enum class Use : std::uint8_t { read, write, fill, address };
  enum class StreamSource : std::uint8_t { none, caller, torch, other_library };

  TensorView view(nb::handle array, std::string_view name, Use use);
  TensorView view_numpy(const Library& library, nb::handle array, std::string_view name, Use use);
  TensorView view_torch(const Library& library, nb::handle array, std::string_view name, Use use);
  TensorView view_dlpack(const Library& library, nb::handle array, std::string_view name, Use use);
  TensorView view_usm(const Library& library, nb::handle array, std::string_view name, Use use);
  void join_queue(const Library& library, nb::handle array, std::string_view name);
  void refuse_if_on_queue(std::string_view name) const;
  TensorView view_copy(const Library& library, nb::handle array, std::string_view name);
  [[nodiscard]] nb::object stream_handle() const;
  [[nodiscard]] nb::object given_stream_handle() const {
    if (stream_source_ != StreamSource::caller) return nb::none();
    return queue_ ? queue_->owner : stream_handle();
  }

  Stream stream_;
  StreamSource stream_source_ = StreamSource::none;
  std::optional<Queue> queue_;  ///< Set if the stream is a SYCL queue.
  /// Where a library hides its stream, only a finished result is safe to hand back.
  std::optional<Device> unordered_;
  std::vector<nb::handle> ordered_by_events_;
  nb::handle leader_;
  const Library* leading_library_ = nullptr;
  std::vector<nb::object> kept_;
};

}  // namespace tilewright::detail
