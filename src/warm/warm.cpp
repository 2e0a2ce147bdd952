#include <tilewright/warm.hpp>

#include <algorithm>
#include <atomic>
#include <map>

#include <tilewright/errors.hpp>

#include "gemm/plan/tuner.hpp"
#include "runtime/driver.hpp"
#include "support/interrupt.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"
#include "target/row.hpp"
#include "warm/list.hpp"
#include "warm/rehearsal.hpp"

namespace tilewright {
namespace detail {
namespace {

/// What a product is warmed for.
struct Destination {
  Target target;
  std::optional<Device> device{};
};

Destination on(Device device) { return {.target = device.target(), .device = device}; }

std::optional<Device> device_if_present(std::string_view name) try {
  return Device{name};
} catch (const DeviceError&) {
  return std::nullopt;
}

/// Nothing if the options leave it to each product.
std::optional<Destination> asked_for(const WarmOptions& options) {
  if (options.device) {
    if (options.target && options.target->arch() != options.device->target().arch()) {
      throw OptionError(fmt::format("target is {}, but the device {} is {}; expected one of the two",
                                    options.target->arch(), options.device->name(),
                                    options.device->target().arch()));
    }
    return on(*options.device);
  }
  if (!options.target) return std::nullopt;
  if (!options.tune) return Destination{.target = *options.target};
  for (const Device device : devices())
    if (device.target().arch() == options.target->arch()) return on(device);
  throw DeviceError(
      fmt::format("tune times kernels on a device, and none here is {}", options.target->arch()));
}

class Destinations {
 public:
  explicit Destinations(const WarmOptions& options) : asked_(asked_for(options)) {}

  Destination of(const ListedProduct& product) {
    const std::optional<Target>& recorded = product.spec.options.target;
    if (asked_) {
      // A record knows the real device, where a name stands only for the usual one.
      const bool is_same = recorded && !asked_->device && asked_->target != host_target() &&
                           recorded->arch() == asked_->target.arch();
      return is_same ? Destination{.target = *recorded} : *asked_;
    }
    if (!recorded) return on(find("cuda:0").value_or(Device{}));
    const std::optional<Device> device = find(product.device);
    const bool is_same = device && device->target() == *recorded &&
                         device->target().compute_units() == recorded->compute_units();
    return is_same ? on(*device) : Destination{.target = *recorded};
  }

 private:
  /// Once for each name: the search for a missing back end is slow.
  std::optional<Device> find(const std::string& name) {
    if (!found_.contains(name)) found_[name] = device_if_present(name);
    return found_[name];
  }

  std::optional<Destination> asked_;
  std::map<std::string, std::optional<Device>> found_;
};

/// What the calls of the product's class will choose among.
Shortlist kernels_of(const ListedProduct& product, const Destination& destination) {
  const BoundCall call{product.spec};
  Shortlist shortlist = shortlist_for(
      make_request(ResolvedCall{call, signature_of(call)}, destination.target), product.spec.options);
  if (destination.device)
    std::ignore = adopt_tuned(shortlist, product.spec.options.config, *destination.device);
  return shortlist;
}

class Warming {
 public:
  Warming(const std::filesystem::path& list, const WarmOptions& options)
      : options_(options), products_(read_list(list)) {
    Destinations destinations{options};
    for (const ListedProduct& product : products_)
      blaming(product.origin, [&] { add(product, destinations.of(product)); });
    report_.products = products_.size();
    report_.kernels = builds_.size();
  }

  WarmReport run() {
    if (untunable_ != nullptr) {
      log_warning(
          "{}: the run tuned this product, and will compile to do so unless it is warmed on its device",
          untunable_->origin);
    }
    // A SYCL device is reached through a bridge, which the search for one builds.
    if (needs_bridge_) std::ignore = device_if_present("sycl");
    compile_all();
    tune_all();
    check_kept();
    return report_;
  }

 private:
  struct Build {
    CompileRequest request;
    std::optional<Device> device;
  };

  void add_build(const KernelPlan& plan, const Destination& destination) {
    Build build{.request = plan.compile_request(), .device = destination.device};
    const auto is_same = [&](const Build& other) {
      return other.request.source == build.request.source && other.request.options == build.request.options &&
             other.request.language == build.request.language &&
             other.request.target == build.request.target && other.device == build.device;
    };
    if (std::ranges::none_of(builds_, is_same)) builds_.push_back(std::move(build));
  }

  void add(const ListedProduct& product, const Destination& destination) {
    const Shortlist shortlist = kernels_of(product, destination);
    for (std::size_t index = 0; index < shortlist.kernels.size(); ++index)
      add_build(shortlist.plan(index), destination);

    const std::string& arch = destination.target.arch();
    if (std::ranges::find(report_.targets, arch) == report_.targets.end()) report_.targets.push_back(arch);
    needs_bridge_ = needs_bridge_ || destination.target.row().format == BinaryFormat::spirv;
    if (!options_.tune && !product.spec.options.tune) return;
    if (destination.device) {
      to_tune_.emplace_back(&product, *destination.device);
    } else if (options_.tune) {
      throw DeviceError(
          fmt::format("{}: tune times kernels on a device, and the recorded {} is not here; name another",
                      product.origin, arch));
    } else {
      untunable_ = &product;
    }
  }

  void show(std::string activity, std::size_t done, std::size_t total) const {
    if (options_.on_progress)
      options_.on_progress({.activity = std::move(activity), .done = done, .total = total});
  }

  /// Past the memory cache, which says nothing of what is on disk.
  void compile_all() {
    std::atomic<std::size_t> compiled = 0;
    const auto compile_one = [&](std::size_t index) {
      const auto& [request, device] = builds_[index];
      const CachedBinary code = fetch_or_compile(request);
      if (code.compiled) ++compiled;
      // Its driver compiles SPIR-V again, and that build is kept too.
      if (device && device->backend() == Backend::sycl) std::ignore = device->driver().load(code);
    };
    const int jobs = options_.jobs > 0 ? options_.jobs : host_target().compute_units();
    run_in_parallel(builds_.size(), static_cast<std::size_t>(jobs), compile_one,
                    [&](std::size_t done) { show("compiling", done, builds_.size()); });
    report_.compiled = compiled;
  }

  /// One at a time, with the device to itself.
  void tune_all() {
    std::size_t done = 0;
    for (const auto& [product, device] : to_tune_) {
      const auto show_candidate = [&, &origin = product->origin](TuneProgress progress) {
        check_interrupt();
        show(fmt::format("tuning {}, candidate {} of {}", origin, progress.done, progress.total), done,
             to_tune_.size());
      };
      if (!kernels_of(*product, on(device)).tuned) {
        tune_on_random_arrays(product->spec, device, show_candidate);
        ++report_.tuned;
      }
      show("tuning", ++done, to_tune_.size());
    }
  }

  /// A call carries on from memory when the disk fails it, but that would leave nothing to deploy.
  void check_kept() const {
    const auto lost =
        std::ranges::count_if(builds_, [](const Build& build) { return !is_on_disk(build.request); });
    if (lost == 0) return;
    throw CacheError(
        fmt::format("the cache {} did not keep {} of the {} kernels; expected a writable folder, and room "
                    "for them on its disk and under TILEWRIGHT_CACHE_MAX_SIZE",
                    current_settings().cache_dir.native(), lost, builds_.size()));
  }

  const WarmOptions& options_;
  std::vector<ListedProduct> products_;
  std::vector<Build> builds_;
  std::vector<std::pair<const ListedProduct*, Device>> to_tune_;
  const ListedProduct* untunable_ = nullptr;
  bool needs_bridge_ = false;
  WarmReport report_;
};

}  // namespace
}  // namespace detail

WarmReport warm(const std::filesystem::path& list, const WarmOptions& options) {
  if (options.jobs < 0)
    throw OptionError(fmt::format("jobs is {}; expected a count, or 0 for one for each core", options.jobs));
  return detail::Warming{list, options}.run();
}

}  // namespace tilewright
