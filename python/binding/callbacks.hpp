#pragma once

#include "binding.hpp"

namespace tilewright::detail {

/// What the package's Python half does for the extension, because it is rare or is easier said there. The
/// package hands these over once, when it is imported; _core.pyi has their types.
struct Callbacks {
  nb::handle error_classes;
  nb::handle describe;
  nb::handle dtype_name;
  nb::handle library_of;
  nb::handle queue_address;
  nb::handle show_progress;
  nb::handle stream_handle;
  nb::handle torch_device_name;
  nb::handle trace;
  nb::handle usual_queue;
  nb::handle with_channels_before_pixels;
};

inline Callbacks callbacks;

}  // namespace tilewright::detail
