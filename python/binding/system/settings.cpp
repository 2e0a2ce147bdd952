#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <concepts>
#include <type_traits>

#include <tilewright/settings.hpp>

#include "arrays/arrays.hpp"
#include "binding.hpp"
#include "conversions.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

/// Unlike other conversions, it never quotes the value.
std::string to_confidential_text(nb::handle value, const std::string& name) {
  std::string text;
  if (value.is_none() || nb::try_cast(value, text)) return text;
  throw OptionError(name + " is not a valid string; expected one, or None");
}

template <class Field>
Field to_setting(nb::handle value, const std::string& name) {
  if constexpr (std::same_as<Field, bool>) {
    return to_flag(value, name);
  } else if constexpr (std::same_as<Field, int>) {
    return to_integer<int>(value, name);
  } else if constexpr (std::same_as<Field, double>) {
    return to_real(value, name);
  } else if constexpr (std::same_as<Field, std::uint64_t>) {
    return to_size(value, name);
  } else if constexpr (std::same_as<Field, LogLevel>) {
    return parse_log_level(to_text(value, name));
  } else if constexpr (std::same_as<Field, std::string>) {
    return to_confidential_text(value, name);
  } else {
    return value.is_none() ? Field{} : to_path(value, name);
  }
}

nb::object from_setting(const auto& value) { return nb::cast(value); }
nb::object from_setting(const std::string& text) { return text.empty() ? nb::none() : to_python(text); }
nb::object from_setting(const LogLevel& level) { return to_python(to_string(level)); }
nb::object from_setting(const std::filesystem::path& path) {
  return path.empty() ? nb::none() : nb::cast(path);
}

std::string list_properties(nb::handle section) {
  std::vector<std::string> fields;
  for (const nb::handle property : checked(PyObject_Dir(section.ptr()))) {
    const auto name = nb::cast<std::string>(property);
    if (name.starts_with('_')) continue;
    const nb::object value = section.attr(property);
    const bool hidden = (name == "remote_cache" || name == "remote_secret") && !value.is_none();
    fields.push_back(name + "=" + (hidden ? "<hidden>" : nb::repr(value).c_str()));
  }
  return nb::cast<std::string>(section.type().attr("__name__")) + "(" + join(fields, ", ") + ")";
}

/// Holds nothing: its properties read and write one section of the library's settings.
template <class Section>
struct View {};

template <class Section>
class SectionBinder {
 public:
  using Select = Section& (*)(Settings&);

  SectionBinder(nb::module_& module, const char* name, const char* prefix, Select select)
      : class_(module, name), prefix_(prefix), select_(select) {
    class_.def("__repr__", list_properties);
  }

  template <class Field>
  SectionBinder& field(const char* name, Field Section::* member) {
    class_.def_prop_rw(
        name,
        [select = select_, member](View<Section>) {
          Settings all = settings();
          return from_setting(select(all).*member);
        },
        [select = select_, member, full_name = prefix_ + name](View<Section>, nb::handle value) {
          const auto converted = to_setting<Field>(value, full_name);
          update_settings([&](Settings& all) { select(all).*member = converted; });
        },
        nb::for_setter(nb::arg("value").none()));
    return *this;
  }

  template <class Inner>
  SectionBinder& section(const char* name) {
    class_.def_prop_ro(name, [](View<Section>) { return View<Inner>{}; });
    return *this;
  }

 private:
  nb::class_<View<Section>> class_;
  std::string prefix_;
  Select select_;
};

}  // namespace

void bind_settings(nb::module_& module) {
  SectionBinder<CpuSettings>(module, "CpuSettings", "settings.cpu.",
                             [](Settings& all) -> auto& { return all.cpu; })
      .field("threads", &CpuSettings::threads)
      .field("compiler", &CpuSettings::compiler);
  SectionBinder<SyclSettings>(module, "SyclSettings", "settings.sycl.", [](Settings& all) -> auto& {
    return all.sycl;
  }).field("compiler", &SyclSettings::compiler);
  SectionBinder<CudaSettings>(module, "CudaSettings", "settings.cuda.", [](Settings& all) -> auto& {
    return all.cuda;
  }).field("home", &CudaSettings::home);
  SectionBinder<HipSettings>(module, "HipSettings", "settings.hip.", [](Settings& all) -> auto& {
    return all.hip;
  }).field("home", &HipSettings::home);
  SectionBinder<Settings>(module, "Settings", "settings.", [](Settings& all) -> auto& { return all; })
      .field("cache_dir", &Settings::cache_dir)
      .field("cache_max_size", &Settings::cache_max_size)
      .field("memory_cache_size", &Settings::memory_cache_size)
      .field("cache_shared", &Settings::cache_shared)
      .field("no_compile", &Settings::no_compile)
      .field("record", &Settings::record)
      .field("log", &Settings::log)
      .field("optimization_level", &Settings::optimization_level)
      .field("debug_info", &Settings::debug_info)
      .field("fast_math", &Settings::fast_math)
      .field("cutlass_dir", &Settings::cutlass_dir)
      .field("compile_timeout_seconds", &Settings::compile_timeout_seconds)
      .field("remote_cache", &Settings::remote_cache)
      .field("remote_secret", &Settings::remote_secret)
      .field("remote_timeout_seconds", &Settings::remote_timeout_seconds)
      .section<CpuSettings>("cpu")
      .section<SyclSettings>("sycl")
      .section<CudaSettings>("cuda")
      .section<HipSettings>("hip");
  module.attr("settings") = View<Settings>{};
}

}  // namespace tilewright::detail
