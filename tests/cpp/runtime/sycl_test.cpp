#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <numeric>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include <tilewright/errors.hpp>
#include <tilewright/program.hpp>
#include <tilewright/settings.hpp>

#include "error_message.hpp"
#include "runtime/binary/spirv.hpp"
#include "runtime/driver.hpp"
#include "support/loaded_image.hpp"
#include "sycl_device.hpp"
#include "target/row.hpp"

namespace tilewright::testing {
namespace {

constexpr std::string_view source = R"(
#include <tilewright/sycl.hpp>
using namespace tilewright::kernels;

struct Affine { char unused; double scale; int* data; int shift; };

TW_SYCL_KERNEL void affine(int ignored, Affine f, long long more) {
  f.data[group_id()] = f.data[group_id()] * f.scale + f.shift + more;
}

TW_SYCL_KERNEL void where(unsigned* out) {
  const u32 x = group_id<0>() * group_size<0>() + local_id<0>();
  const u32 y = group_id<1>() * group_size<1>() + local_id<1>();
  const u32 z = group_id<2>() * group_size<2>() + local_id<2>();
  const u32 width = group_count<0>() * group_size<0>(), height = group_count<1>() * group_size<1>();
  out[(z * height + y) * width + x] = x + 100 * y + 10000 * z;
}

struct Row { int at[64]; };

TW_SYCL_KERNEL void reverse(int* data, LocalMemory scratch) {
  Row& first = group_memory<Row>();
  Row& second = group_memory<Row>();
  auto* third = scratch.as<int>();
  const u32 i = local_id();
  first.at[i] = data[i];
  second.at[i] = 100 * data[i];
  third[i] = 10000 * data[i];
  group_barrier();
  data[i] = first.at[63 - i] + second.at[63 - i] + third[63 - i];
}
)";

struct Affine {
  char unused = 0;
  double scale = 1;
  int* data = nullptr;
  int shift = 0;
};

class Sycl : public ::testing::Test {
 protected:
  void SetUp() override {
    TW_NEEDS_SYCL_CPU();
    device = Device{"sycl:cpu"};
  }

  [[nodiscard]] Program program() const { return compile(source, {.target = device.target()}); }
  [[nodiscard]] Kernel kernel(std::string_view name) const { return program().kernel(name, device); }

  Device device;
};

TEST_F(Sycl, TheCpuDeviceDescribesThisProcessor) {
  EXPECT_EQ(device.name(), "sycl:cpu");
  EXPECT_EQ(Device{"sycl:cpu:0"}, device);
  EXPECT_EQ(Device{"sycl"}, Device{"sycl:0"});
  EXPECT_TRUE(device.driver().facts().reaches_host_memory);
  const Target& target = device.target();
  EXPECT_EQ(target.arch(), "spir64_x86_64");
  EXPECT_TRUE(target.has("cpu"));
  for (const char* aspect : {"avx2", "avx512"}) EXPECT_EQ(target.has(aspect), Device{}.target().has(aspect));
  EXPECT_EQ(target.row().l2_bytes, Device{}.target().row().l2_bytes);
  EXPECT_TRUE(
      throws_with<DeviceError>([] { return Device{"sycl:gpu:99"}; }, {"sycl:gpu:99", "\"sycl:cpu\""}));
}

TEST_F(Sycl, ArgumentsArriveInPlaceAfterAnUnusedOne) {
  std::array data{1, 2, 3};
  kernel("affine")({.grid = {3}}, 0, Affine{.scale = 10, .data = data.data(), .shift = 5}, 100LL);
  device.synchronize();
  EXPECT_EQ(data, (std::array{115, 125, 135}));
}

TEST_F(Sycl, RangesHaveXFirst) {
  std::vector<unsigned> out(std::size_t{8} * 6 * 5);
  kernel("where")({.grid = {2, 3, 5}, .block = {4, 2, 1}}, out.data());
  device.synchronize();
  for (unsigned i = 0; i < out.size(); ++i)
    ASSERT_EQ(out[i], (i % 8) + (100 * (i / 8 % 6)) + (10000 * (i / 48)));
}

TEST_F(Sycl, WorkGroupsShareMemoryInDeviceAllocations) {
  std::array<int, 64> data{};
  std::iota(data.begin(), data.end(), 0);
  {
    const detail::DeviceBuffer buffer{device, sizeof data, {}};
    device.driver().copy(buffer.data(), data.data(), sizeof data, {});
    kernel("reverse")({.block = {64}, .local_bytes = sizeof data}, buffer.data());
    device.driver().copy(data.data(), buffer.data(), sizeof data, {});
  }
  device.synchronize();
  for (std::size_t i = 0; i < data.size(); ++i) ASSERT_EQ(data[i], 10101 * (63 - i));
}

TEST_F(Sycl, RunsAKernelWrittenWithTheSyclHeaders) {
  constexpr std::string_view idiomatic = R"(
    #include <sycl/sycl.hpp>
    #include <tilewright/sycl.hpp>
    namespace syclex = sycl::ext::oneapi::experimental;
    extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((syclex::nd_range_kernel<3>))
    void roots(syclex::work_group_memory<float[]> shared, float* x) {
      const auto item = sycl::ext::oneapi::this_work_item::get_nd_item<3>();
      const size_t i = item.get_local_id(2);
      shared[i] = sycl::sqrt(x[i]);
      sycl::group_barrier(item.get_group());
      x[tilewright::kernels::local_id()] = shared[2 - i];
    })";
  std::array x{1.0F, 4.0F, 9.0F};
  compile(idiomatic, {.target = "spir64"})
      .kernel("roots", device)({.block = {3}, .local_bytes = sizeof x}, x.data());
  device.synchronize();
  EXPECT_FLOAT_EQ(x[0], 3);
  EXPECT_FLOAT_EQ(x[2], 1);
}

TEST_F(Sycl, ReleasedMemoryIsReusedButNeverShared) {
  const auto buffer = [&] { return detail::DeviceBuffer{device, 1U << 20U, {}}; };
  const std::byte* released = buffer().data();
  const detail::DeviceBuffer again = buffer();
  EXPECT_EQ(again.data(), released);
  EXPECT_NE(buffer().data(), again.data());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(again.data()) % 64, 0);
  EXPECT_TRUE(
      throws_with<DeviceError>([&] { return device.driver().allocate(1ULL << 60U, {}); }, {"sycl:cpu"}));
}

TEST_F(Sycl, ASecondLoadTakesTheNativeBuildFromDisk) {
  (void)kernel("affine");
  const LogLevel level = settings().log;
  update_settings([](Settings& changed) { changed.log = LogLevel::info; });
  ::testing::internal::CaptureStderr();
  const auto module = device.driver().load({.key = "", .binary = {std::string{program().binary()}, ""}});
  const std::string log = ::testing::internal::GetCapturedStderr();
  update_settings([&](Settings& changed) { changed.log = level; });
  EXPECT_EQ(log.find("building"), std::string::npos) << log;

  std::array<int, 64> data{7};
  Kernel{module->kernel("reverse"), device}({.block = {64}, .local_bytes = sizeof data}, data.data());
  device.synchronize();
  EXPECT_EQ(data.back(), 70707);
}

TEST_F(Sycl, ThreadsDoNotMixTheirArguments) {
  const Kernel affine = kernel("affine");
  std::array<int, 4> sums{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(sums.size());
    for (int& sum : sums) {
      threads.emplace_back([&] {
        for (int i = 0; i < 100; ++i)
          affine({}, 0, Affine{.data = &sum}, static_cast<long long>(&sum - sums.data()));
      });
    }
  }
  device.synchronize();
  EXPECT_EQ(sums, (std::array{0, 100, 200, 300}));
}

TEST_F(Sycl, RunsOnTheCallersQueue) {
  constexpr std::string_view caller = R"(
    #include <sycl/properties/queue_properties.hpp>
    #include <sycl/queue.hpp>
    extern "C" void* make_queue(int kind) {
      const sycl::device cpu{sycl::cpu_selector_v};
      if (kind == 0) return new sycl::queue{cpu, sycl::property::queue::in_order{}};
      return kind == 1 ? new sycl::queue{cpu} : new sycl::queue{sycl::context{cpu}, cpu};
    }
    extern "C" void wait_for(void* queue) { static_cast<sycl::queue*>(queue)->wait(); })";
  static const auto* const image = new detail::LoadedImage{
      compile(caller, {.target = detail::host_target(), .options = {"-O0"}}).binary()};
  void* (*make_queue)(int) = nullptr;
  void (*wait_for)(void*) = nullptr;
  image->bind(make_queue, "make_queue");
  image->bind(wait_for, "wait_for");

  const Kernel affine = kernel("affine");
  static const std::array queues{make_queue(0), make_queue(1), make_queue(2)};
  for (void* queue : {queues[0], queues[1]}) {
    int bits = 0;
    for (int i = 0; i < 24; ++i)
      affine({.stream = queue}, 0, Affine{.scale = 2, .data = &bits, .shift = i % 2}, 0LL);
    wait_for(queue);
    EXPECT_EQ(bits, 0x555555);
  }
  EXPECT_TRUE(
      throws_with<DeviceError>([&] { affine({.stream = queues[2]}, 0, Affine{}, 0LL); }, {"context"}));
}

TEST_F(Sycl, BadLaunchesAreErrors) {
  const Kernel where = kernel("where");
  unsigned* none = nullptr;
  EXPECT_TRUE(
      throws_with<DeviceError>([&] { return kernel("were"); }, {"\"were\"", "affine, reverse, where"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { where({}, none, 1); }, {"2 arguments", "expected 1"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { where({}, 1); }, {"argument 1 has 4 bytes; expected 8"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { where({.block = {1024, 1024}}, none); }, {"block", "1048576"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { where({.cluster = {2}}, none); }, {"cluster"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { where({.local_bytes = 1U << 30U}, none); }, {"local_bytes"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { kernel("affine")({}, 0, 'x', 0LL); }, {"1 bytes; expected 32"}));
}

TEST_F(Sycl, AForkedChildGetsAnErrorAndNoHang) {
  const Kernel where = kernel("where");
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    unsigned out = 0;
    _exit(throws_with<DeviceError>([&] { where({}, &out); }, {"forked"}) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Sycl, DamagedSpirvIsAnError) {
  const std::string_view spirv = program().binary();
  for (const std::string_view damaged : {spirv.substr(0, 8), spirv.substr(0, 24), spirv.substr(4)})
    EXPECT_TRUE(throws_with<DeviceError>([&] { return detail::sycl::entry_points(damaged); }, {"SPIR-V"}));
}

}  // namespace
}  // namespace tilewright::testing
