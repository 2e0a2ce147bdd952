#include "callbacks.hpp"

namespace tilewright::detail {

void bind_callbacks(nb::module_& module) {
  module.def("set_callbacks", [](const nb::kwargs& given) {
    const auto keep = [&](const char* name) { return nb::object{given[name]}.release(); };
    callbacks = {.error_classes = keep("error_classes"),
                 .describe = keep("describe"),
                 .dtype_name = keep("dtype_name"),
                 .library_of = keep("library_of"),
                 .queue_address = keep("queue_address"),
                 .show_progress = keep("show_progress"),
                 .stream_handle = keep("stream_handle"),
                 .torch_device_name = keep("torch_device_name"),
                 .trace = keep("trace"),
                 .usual_queue = keep("usual_queue"),
                 .with_channels_before_pixels = keep("with_channels_before_pixels")};
  });
}

}  // namespace tilewright::detail
