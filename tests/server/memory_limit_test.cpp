// The cgroup's memory limit, read from a folder that stands in for the root,
// and maxmemory under it.
#include <gtest/gtest.h>

#include <fstream>

#include "daemon/server/maxmemory.hpp"
#include "tests/config/fixture.hpp"
#include "tests/config/logged.hpp"

namespace larder::server {
namespace {

using config::contains;

constexpr uint64_t kMiB = uint64_t{1} << 20;

class CgroupTest : public config::ConfigTest {
 protected:
  void write(const std::string& name, const std::string& line) {
    const std::filesystem::path path = folder_ + name;
    create_directories(path.parent_path());
    std::ofstream(path, std::ios::app) << line << '\n';
  }

  void mount_v2(const std::string& top, const std::string& folder = "/sys/fs/cgroup") {
    write("/proc/self/mountinfo",
          "35 24 0:30 " + top + ' ' + folder + " rw shared:9 - cgroup2 cgroup2 rw,nsdelegate");
  }

  void mount_v1(const std::string& top, const std::string& controllers) {
    write("/proc/self/mountinfo", "40 36 0:36 " + top + " /sys/fs/cgroup/" + controllers +
                                      " rw - cgroup cgroup rw," + controllers);
  }

  // 0 if there is none.
  uint64_t limit() { return cgroup_memory_limit(folder_).value_or(MemoryLimit()).bytes; }
};

TEST_F(CgroupTest, TheTightestOfACgroupAndThoseAboveItCounts) {
  mount_v2("/");
  write("/proc/self/cgroup", "0::/a.slice/b.slice/c:d.service");
  write("/sys/fs/cgroup/a.slice/other.service/memory.max", "1000");
  write("/sys/fs/cgroup/a.slice/b.slice/memory.max", "max");
  EXPECT_FALSE(cgroup_memory_limit(folder_));
  write("/sys/fs/cgroup/a.slice/b.slice/c:d.service/memory.max", "3000");
  EXPECT_EQ(limit(), 3000U);
  write("/sys/fs/cgroup/a.slice/memory.max", "2000");
  EXPECT_EQ(limit(), 2000U);
  EXPECT_EQ(cgroup_memory_limit(folder_)->file, folder_ + "/sys/fs/cgroup/a.slice/memory.max");
}

TEST_F(CgroupTest, InACgroupNamespaceTheTopIsTheContainer) {
  mount_v2("/");
  write("/proc/self/cgroup", "0::/");
  write("/sys/fs/cgroup/memory.max", "2000");
  EXPECT_EQ(limit(), 2000U);
}

TEST_F(CgroupTest, VersionOneIsReadBesideAnEmptyVersionTwo) {
  mount_v1("/", "cpu");
  mount_v1("/", "blkio,memory");
  mount_v2("/", "/sys/fs/cgroup/unified");
  write("/proc/self/cgroup", "5:cpu:/other\n4:blkio,memory:/a/b\n0::/");
  write("/sys/fs/cgroup/blkio,memory/other/memory.limit_in_bytes", "1000");
  write("/sys/fs/cgroup/blkio,memory/a/b/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_FALSE(cgroup_memory_limit(folder_));
  write("/sys/fs/cgroup/blkio,memory/a/memory.limit_in_bytes", "2000");
  EXPECT_EQ(limit(), 2000U);
}

TEST_F(CgroupTest, AContainerMayMountOnlyItsOwnPart) {
  mount_v1(R"(/machine/a\134x2db)", "memory");
  write("/proc/self/cgroup", R"(4:memory:/machine/a\x2db/larderd.service)");
  write("/sys/fs/cgroup/memory/larderd.service/memory.limit_in_bytes", "3000");
  EXPECT_EQ(limit(), 3000U);
  write("/sys/fs/cgroup/memory/larderd.service/memory.stat",
        "cache 5\nhierarchical_memory_limit 2000\nhierarchical_memsw_limit 1000");
  EXPECT_EQ(limit(), 2000U);
}

TEST_F(CgroupTest, WhatCannotBeReadOrIsNotOursIsNoLimit) {
  EXPECT_FALSE(cgroup_memory_limit(folder_));
  write("/proc/self/mountinfo", "\n- cgroup2 a b\n1 2 3 4 5 6 -");
  mount_v2("/other");
  write("/sys/fs/cgroup/memory.max", "1000");
  EXPECT_FALSE(cgroup_memory_limit(folder_));
  write("/proc/self/cgroup", "junk\n0::/ours");
  EXPECT_FALSE(cgroup_memory_limit(folder_));
}

// The temporary folder stands in for the tmpfs, so it needs room for the sizes below.
class MaxmemoryTest : public config::ConfigTest {
 protected:
  // Sizes are in MiB.
  uint64_t resolve(std::optional<uint64_t> setting, uint64_t limit, uint64_t granted = 0) {
    if (setting) *setting *= kMiB;
    uint64_t maxmemory = 0;
    log_ = logged([&] {
      maxmemory = *resolve_maxmemory(setting, folder_ + "/segment", granted * kMiB,
                                     MemoryLimit{limit * kMiB, "memory.max"});
    });
    return maxmemory / kMiB;
  }

  bool warned() const { return contains(log_, "warning"); }

  std::string log_;
};

TEST_F(MaxmemoryTest, TheDefaultAndZeroFitTheLimit) {
  const std::pair<uint64_t, uint64_t> fitting[] = {{64, 11}, {128, 42}, {256, 155}, {512, 380}};
  for (const auto& [limit, maxmemory] : fitting) {
    EXPECT_EQ(resolve(0, limit), maxmemory);
    EXPECT_PRED2(contains, log_, "fitted maxmemory to the memory limit");
    EXPECT_FALSE(warned()) << log_;
    EXPECT_EQ(resolve(std::nullopt, limit), std::min<uint64_t>(maxmemory, 256));
  }
  EXPECT_EQ(log_, "");
  EXPECT_EQ(resolve(0, 128, 256), 42U) << "what a predecessor had does not lift the limit";
}

TEST_F(MaxmemoryTest, ASizeThatDoesNotFitIsKeptWithAWarning) {
  EXPECT_EQ(resolve(120, 128), 120U);
  EXPECT_PRED2(contains, log_,
               "warning: maxmemory 120.00M does not fit the memory limit of 128.00M in "
               "\"memory.max\": its segment grows to 130.81M, and the daemon needs 80.00M besides");
  EXPECT_PRED2(contains, log_, "Lower maxmemory to 42mb, or raise the limit to 217M");
}

TEST_F(MaxmemoryTest, TheAdvisedLimitIsTheLeastThatEndsTheWarning) {
  for (const uint64_t maxmemory : {1, 8, 21, 22, 23, 42, 256, 380}) {
    resolve(maxmemory, 1);
    const uint64_t advised = std::stoul(log_.substr(log_.find("limit to ") + 9));
    resolve(maxmemory, advised);
    EXPECT_FALSE(warned()) << log_;
    resolve(maxmemory, advised - 1);
    EXPECT_TRUE(warned()) << maxmemory;
  }
}

TEST_F(MaxmemoryTest, UnderALimitThatNothingFitsTheLeastIsUsed) {
  EXPECT_EQ(resolve(std::nullopt, 8), 1U);
  EXPECT_PRED2(contains, log_, "fills. Raise the limit to 18M");
}

}  // namespace
}  // namespace larder::server
