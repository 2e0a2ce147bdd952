#include <nanobind/stl/string_view.h>

#include <tilewright/tensor.hpp>

#include "binding.hpp"
#include "conversions.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

Layout to_layout(nb::handle value) {
  constexpr std::string_view expected = R"("row" or "col")";
  const std::string_view name = value.is_none() ? "row" : to_text(value, "layout", expected);
  if (name != "row" && name != "col") throw OptionError(mismatch("layout", value, expected));
  return name == "row" ? Layout::row : Layout::col;
}

void construct(Spec* self, nb::handle shape, nb::handle dtype, nb::handle layout, nb::handle strides,
               nb::handle alignment) {
  const Dims extents = to_dims(shape, "shape");
  const DType type = to_dtype(dtype, "dtype");
  const int bytes = to_integer<int, ShapeError>(alignment, "alignment");
  if (strides.is_none()) {
    new (self) Spec{extents, type, to_layout(layout), bytes};
  } else if (layout.is_none()) {
    new (self) Spec{extents, type, to_dims(strides, "strides"), bytes};
  } else {
    throw OptionError("both layout and strides are given; expected one of them");
  }
}

nb::tuple fields(const Spec& spec) {
  return nb::make_tuple(to_python(spec.shape), to_string(spec.dtype), nb::none(), to_python(spec.strides),
                        spec.alignment);
}

}  // namespace

void bind_specs(nb::module_& module) {
  nb::class_<Spec>(module, "Spec", "What planning needs to know of an array, without its memory.")
      .def("__init__", construct, "shape"_a.none(), "dtype"_a.none(), "layout"_a = nb::none(),
           "strides"_a = nb::none(), "alignment"_a.none() = Spec::max_alignment)
      .def_prop_ro("shape", [](const Spec& self) { return to_python(self.shape); })
      .def_prop_ro("dtype", [](const Spec& self) { return to_string(self.dtype); })
      .def_prop_ro(
          "strides", [](const Spec& self) { return to_python(self.strides); }, "In elements.")
      .def_ro("alignment", &Spec::alignment, "Of the first element, in bytes.")
      .def_prop_ro("T", &Spec::transposed, "With the last two axes exchanged.")
      .def(
          "__eq__", [](const Spec& self, const Spec& other) { return fields(self).equal(fields(other)); },
          nb::is_operator())
      .def("__hash__", [](const Spec& self) { return nb::hash(fields(self)); })
      .def("__reduce__", [](const Spec& self) { return nb::make_tuple(nb::type<Spec>(), fields(self)); })
      .def("__repr__", [](const Spec& self) {
        return nb::str("Spec({0}, {1!r}, strides={3}, alignment={4})").attr("format")(*fields(self));
      });
}

}  // namespace tilewright::detail
