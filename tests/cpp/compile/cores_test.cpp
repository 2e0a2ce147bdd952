// The CPU quota, read from a stand-in for /proc/self and /sys/fs/cgroup.
#include "support/cores.hpp"

#include <limits>

#include "sandbox.hpp"

namespace tilewright::testing {
namespace {

class Quota : public Sandbox {
 protected:
  static constexpr int none = std::numeric_limits<int>::max();

  int cores(const std::string& groups, const std::string& mount_root, const std::string& file_system) {
    write("self/cgroup", groups);
    write("self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 " + mount_root + " " +
                                (root / "cgroup").native() + " rw shared:4 - " + file_system + "\n");
    return detail::read_quota_cores(root / "self");
  }
};

TEST_F(Quota, OfVersion2IsTheLeastOnTheWayToTheGroup) {
  const auto read = [&] { return cores("0::/pod/app\n", "/", "cgroup2 cgroup2 rw"); };
  write("cgroup/pod/app/cpu.max", "max 100000\n");
  write("cgroup/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(read(), none);
  write("cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(read(), 3);
  write("cgroup/pod/app/cpu.max", "5000 100000\n");
  EXPECT_EQ(read(), 1);
}

TEST_F(Quota, OfVersion1IsAtTheMountInAContainer) {
  const auto read = [&](const std::string& controllers) {
    return cores("5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n", "/docker/1f",
                 "cgroup cgroup rw," + controllers);
  };
  write("cgroup/cpu.cfs_period_us", "50000\n");
  write("cgroup/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read("cpu,cpuacct"), none);
  write("cgroup/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(read("cpu,cpuacct"), 4);
  EXPECT_EQ(read("cpuset"), none);
}

TEST_F(Quota, IsNoneWithoutProc) { EXPECT_EQ(detail::read_quota_cores(root / "absent"), none); }

}  // namespace
}  // namespace tilewright::testing
