#include "daemon/persist/snapshot_scan.hpp"

#include <cstring>
#include <map>

#include "disk/format.hpp"
#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

constexpr size_t kScanFrameSize = 64 << 10;

// Takes the frame's records into `found`.
void read_frame(std::string& frame, std::map<std::string, std::string>& found) {
  for (std::string_view rest = frame; !rest.empty();) {
    disk::RecordHeader head{};
    std::memcpy(&head, rest.data(), sizeof head);
    rest.remove_prefix(sizeof head);
    found[std::string(rest.substr(0, head.key_size))] = rest.substr(head.key_size, head.value_size);
    rest.remove_prefix(size_t{head.key_size} + head.value_size);
  }
  frame.clear();
}

// Keys whose hashes end alike, so that they share a chain in any small table.
std::map<std::string, std::string> fill_one_chain(Rig& rig, size_t count, size_t size) {
  std::map<std::string, std::string> keys;
  for (int i = 0; keys.size() < count; ++i) {
    const std::string name = "k" + std::to_string(i);
    if (rig.key(name).hash % 64 != 0) continue;
    keys[name] = std::string(size, static_cast<char>(i));
    EXPECT_EQ(rig.set(name, keys[name]), Status::kOk);
  }
  return keys;
}

TEST(SnapshotScan, SpreadsAChainOfLongValuesOverFrames) {
  for (const size_t size : {kScanFrameSize / 3, kScanFrameSize, 5 * kScanFrameSize}) {
    Rig rig;
    const auto keys = fill_one_chain(rig, 17, size);
    persist::SnapshotScan scan(rig.memory.segment(), kScanFrameSize);
    std::map<std::string, std::string> found;
    while (!scan.done()) {
      ASSERT_TRUE(scan.fill_frame());
      EXPECT_LE(scan.frame().size(), 2 * kScanFrameSize + size + 100);
      read_frame(scan.frame(), found);
    }
    EXPECT_TRUE(found == keys) << size;
    EXPECT_EQ(scan.keys(), keys.size());
  }
}

TEST(SnapshotScan, TakesALongKeyAsItIsWhenItsTurnComes) {
  Rig rig;
  auto keys = fill_one_chain(rig, 3, 5 * kScanFrameSize);
  persist::SnapshotScan scan(rig.memory.segment(), kScanFrameSize);
  std::map<std::string, std::string> found;
  ASSERT_TRUE(scan.fill_frame());
  read_frame(scan.frame(), found);
  ASSERT_EQ(found.size(), 1U);

  keys.erase(found.begin()->first);
  const std::string removed = keys.begin()->first;
  const std::string shortened = keys.rbegin()->first;
  ASSERT_EQ(rig.run({.op = Op::kDelete, .key = rig.key(removed)}).status, Status::kOk);
  ASSERT_EQ(rig.set(shortened, "short"), Status::kOk);
  while (!scan.done()) ASSERT_TRUE(scan.fill_frame());
  read_frame(scan.frame(), found);
  EXPECT_FALSE(found.contains(removed));
  EXPECT_EQ(found[shortened], "short");
  EXPECT_EQ(scan.keys(), 2U);
}

}  // namespace
}  // namespace larder::unit
