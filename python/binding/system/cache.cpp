#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include <tilewright/cache.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "support/digest.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

template <class Function, class... Arguments>
auto released(Function function, const Arguments&... arguments) {
  const GilRelease release;
  return function(arguments...);
}

nb::object describe(const cache::Usage& usage) {
  return make_dict("entries"_a = usage.entries, "bytes"_a = usage.bytes);
}

nb::object describe(const cache::BundleReport& report) {
  return make_dict(**describe(report.contents), "outdated"_a = report.outdated);
}

nb::object stats() {
  const cache::Stats found = released(cache::stats);
  return make_dict("folder"_a = found.folder, **describe(found.all), "max_bytes"_a = found.max_bytes,
                   "imported_entries"_a = found.imported.entries, "imported_bytes"_a = found.imported.bytes);
}

nb::list list() {
  nb::list entries;
  for (const cache::EntryInfo& entry : released(cache::list)) {
    entries.append(make_dict("key"_a = to_python(entry.key), "kind"_a = to_python(entry.kind),
                             "target"_a = to_python(entry.target), "about"_a = to_python(entry.about),
                             "path"_a = entry.path, "bytes"_a = entry.bytes, "used"_a = entry.used,
                             "imported"_a = entry.imported, "outdated"_a = entry.outdated));
  }
  return entries;
}

nb::object prune(nb::handle max_size) {
  std::optional<std::uint64_t> bytes;
  if (!max_size.is_none()) bytes = to_size(max_size, "max_size");
  return describe(released(cache::prune, bytes));
}

}  // namespace

void bind_cache(nb::module_& module) {
  use_redis_as_remote_cache();
  std::ignore =
      digest("");  // OpenSSL takes milliseconds to start, which the first product should not wait for.
  module.def("cache_stats", stats, "The cache's folder and limit, and its entries' number and size.");
  module.def("cache_list", list, "The sound entries, that used last first.");
  module.def(
      "cache_why", [](nb::handle key) { return to_python(released(cache::why, to_text(key, "key"))); },
      "key"_a.none(),
      "What built the entry whose key starts with `key`, and which inputs differ from the nearest other's.");
  module.def(
      "cache_verify", [] { return released(cache::verify); }, "The files that are damaged or not trusted.");
  module.def("cache_prune", prune, "max_size"_a = nb::none(),
             "Removes damaged and outdated entries, then those used longest ago until `max_size` or the "
             "limit is met.");
  module.def("cache_clear", [] { return describe(released(cache::clear)); }, "Removes every entry.");
  module.def(
      "export_bundle",
      [](nb::handle file) { return describe(released(cache::export_bundle, to_path(file, "file"))); },
      "file"_a.none(), "Writes every sound entry to one file.");
  module.def(
      "import_bundle",
      [](nb::handle file) { return describe(released(cache::import_bundle, to_path(file, "file"))); },
      "file"_a.none(),
      "Adds a bundle's entries, or none if it has any fault. They are code: import only what you trust.");
}

}  // namespace tilewright::detail
