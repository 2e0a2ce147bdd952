// The part of CallArrays that deals with SYCL's memory and queues.
#include <fmt/format.h>

#include "arrays/arrays.hpp"

namespace tilewright::detail {

/// Not through DLPack, which can name neither a context nor a queue.
TensorView CallArrays::view_usm(const Library& library, nb::handle array, std::string_view name, Use use) {
  join_queue(library, array, name);
  const nb::tuple layout{library.adapter.attr("usm_layout")(array)};
  const DType dtype =
      use == Use::address ? DType::i8 : to_dtype(layout[1], fmt::format("the dtype of {}", name));
  if (const std::size_t rank = nb::len(nb::tuple{layout[2]}); rank > Dims::max_rank)
    throw ShapeError(fmt::format("{} has {} axes; expected at most {}", name, rank, Dims::max_rank));
  return {reinterpret_cast<void*>(nb::cast<std::uintptr_t>(layout[0])), dtype, to_dims(layout[2], name),
          queue_.value().device, to_dims(layout[3], name)};
}

void CallArrays::join_queue(const Library& library, nb::handle array, std::string_view name) {
  const Queue own = find_queue(library.adapter.attr("current_queue")(array)).value();
  if (stream_source_ == StreamSource::none) {
    stream_source_ = library.kind == Library::Kind::torch ? StreamSource::torch : StreamSource::other_library;
    queue_ = own;
    stream_ = own.stream;
  }
  if (!queue_) {
    throw DeviceError(fmt::format("{} is on {}; expected {}", name, own.device.name(),
                                  stream_source_ == StreamSource::caller
                                      ? "its queue, or another, as the stream"
                                      : "the device of the other arrays"));
  }
  if (own.device != queue_->device) {
    throw DeviceError(fmt::format("{} is on {}; expected {}, the device and context of the call's queue",
                                  name, own.device.name(), queue_->device.name()));
  }
  const nb::object order = library.adapter.attr("order_before")(array, queue_->owner);
  if (order.equal(nb::str("host"))) unordered_ = own.device;
  if (order.equal(nb::str("events"))) {
    keep(array);
    ordered_by_events_.push_back(array);
  }
}

void CallArrays::refuse_if_on_queue(std::string_view name) const {
  if (!queue_) return;
  throw DeviceError(
      fmt::format("{} is on a device that is not SYCL's; expected {}, the device of the call's queue", name,
                  queue_->device.name()));
}

std::optional<Device> CallArrays::place(std::optional<Device> asked) const {
  if (asked) check_stream(asked->target());
  if (!queue_) return asked;
  if (!asked) return stream_source_ == StreamSource::caller ? std::optional{queue_->device} : std::nullopt;
  // A name such as "sycl:cpu" says nothing of contexts.
  if (*asked == queue_->device || (asked->index() >= 0 && asked->index() == queue_->device.index()))
    return queue_->device;
  throw DeviceError(fmt::format("device is {}; expected {}, that of the call's queue", asked->name(),
                                queue_->device.name()));
}

void CallArrays::hand_back() const {
  if (unordered_) unordered_->synchronize(stream_);
  if (ordered_by_events_.empty()) return;
  const nb::gil_scoped_acquire held;
  nb::list arrays;
  for (const nb::handle array : ordered_by_events_) arrays.append(array);
  library_of(ordered_by_events_.front())->adapter.attr("order_after")(queue_.value().owner, arrays);
}

}  // namespace tilewright::detail
