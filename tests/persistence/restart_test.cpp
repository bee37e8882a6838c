// What clients see when the daemon dies or stops, and another takes its place.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>

#include "shm/lookup.hpp"
#include "shm/mapping.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr int kKeys = 2000;
constexpr int64_t kHourMs = 3'600'000;

std::string key_of(int i) { return numbered("key:", i); }
// Now and then one that spans several chunks.
std::string value_of(int i) { return numbered("value:", i) + std::string(i % 100 ? 0 : 9000, 'v'); }

void fill(const Handle& client) {
  for (int i = 0; i < kKeys; ++i) {
    require_ok(set(client, key_of(i), value_of(i), i % 2 == 0 ? kHourMs + i : LARDER_NO_TTL));
  }
}

int intact_keys(const Handle& client) {
  int intact = 0;
  for (int i = 0; i < kKeys; ++i) intact += get(client, key_of(i), 10'000) == value_of(i) ? 1 : 0;
  return intact;
}

// Each key's deadline and access word, straight from the segment, so that looking is no access.
std::vector<std::pair<int64_t, uint64_t>> key_states(const Daemon& daemon) {
  const shm::Fd file(open(daemon.segment().c_str(), O_RDONLY | O_CLOEXEC));
  const shm::Mapping mapping(file, lseek(file.get(), 0, SEEK_END), shm::Mapping::kReadOnly);
  require(static_cast<bool>(mapping), "map the segment");
  const shm::Header& segment = *mapping.as<const shm::Header>();
  std::vector<std::pair<int64_t, uint64_t>> states;
  for (int i = 0; i < kKeys; ++i) {
    const std::string key = key_of(i);
    const uint64_t hash = shm::hash_key(key, segment.hash_seed);
    shm::Found found;
    const auto look = [&] {
      return shm::look_up(segment, 0, key, hash, nullptr, 0, found) == shm::Lookup::kFound;
    };
    require(wait_until(look), "find " + key);
    states.emplace_back(found.deadline, found.access);
  }
  return states;
}

// A running client must read what is written now, and the others must read what it writes.
void expect_moved_over(const Daemon& daemon, const Handle& running) {
  const Handle newcomer = daemon.connect();
  ASSERT_EQ(set(newcomer, "greeting", "from the newcomer"), LARDER_OK);
  EXPECT_EQ(get(running, "greeting"), "from the newcomer");
  ASSERT_EQ(set(running, "greeting", "from the veteran"), LARDER_OK);
  EXPECT_EQ(get(newcomer, "greeting"), "from the veteran");
}

// ---- Warm restarts ----

class WarmRestart : public testing::TestWithParam<int> {
 protected:
  static void end(Daemon& daemon) {
    daemon.process().signal(GetParam());
    require(daemon.process().wait() == (GetParam() == SIGKILL ? 128 + SIGKILL : 0), daemon.log());
  }
};

INSTANTIATE_TEST_SUITE_P(, WarmRestart, testing::Values(SIGKILL, SIGTERM),
                         [](const auto& each) { return each.param == SIGKILL ? "Kill" : "Term"; });

TEST_P(WarmRestart, KeepsValuesDeadlinesAndAccessWords) {
  for (const char* policy : {"allkeys-lru", "allkeys-lfu", "allkeys-s3fifo"}) {
    SCOPED_TRACE(policy);
    Daemon daemon({"--persistence", "none", "--maxmemory-policy", policy, "--lfu-log-factor", "0"});
    const Handle client = daemon.connect();
    fill(client);
    const auto unread = key_states(daemon);
    ASSERT_TRUE(wait_until([&] {
      get(client, key_of(1));
      return key_states(daemon)[1] != unread[1];
    }));
    end(daemon);
    const auto before = key_states(daemon);
    daemon.start();
    EXPECT_EQ(daemon.info("last_start"), "warm");
    EXPECT_EQ(key_states(daemon), before);
    EXPECT_EQ(intact_keys(client), kKeys);
    EXPECT_TRUE(contains(daemon.info("db0"), "keys=2000,expires=1000,"));
  }
}

TEST_P(WarmRestart, ReclaimsKeysThatExpireAfterIt) {
  Daemon daemon;
  const Handle client = daemon.connect();
  ASSERT_EQ(set(client, "lasting", "v"), LARDER_OK);
  ASSERT_EQ(set(client, "brief", "v", 90), LARDER_OK);
  end(daemon);
  daemon.start();
  EXPECT_TRUE(wait_until([&] { return size_of(client) == 1; }));
  EXPECT_EQ(get(client, "lasting"), "v");
}

TEST_P(WarmRestart, ClientsReadThroughoutAndWriteAgain) {
  Daemon daemon;
  const Handle client = daemon.connect();
  fill(client);
  std::atomic<int> passes = 0;
  std::atomic<int> wrong = 0;
  const std::jthread reader([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++passes) wrong += kKeys - intact_keys(client);
  });
  const auto reads_go_on = [&] {
    return wait_until([&, enough = passes + 2] { return passes >= enough; });
  };
  for (int round = 0; round < 5; ++round) {
    end(daemon);
    ASSERT_TRUE(reads_go_on());
    daemon.start();
    ASSERT_TRUE(reads_go_on());
    ASSERT_EQ(incr(client, "rounds"), LARDER_OK);
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(get(client, "rounds"), "5");
}

TEST_P(WarmRestart, AWriteInTheGapWaitsUpToItsTimeout) {
  Daemon daemon;
  const Handle patient = daemon.connect();
  Handle hasty;
  ASSERT_TRUE(
      wait_until([&] { return open_client(daemon.socket(), hasty, false, 200ms) == LARDER_OK; }));
  end(daemon);
  auto waiting = std::async(std::launch::async, [&] { return incr(patient, "patient"); });
  const auto began = std::chrono::steady_clock::now();
  EXPECT_EQ(incr(hasty, "hasty"), LARDER_UNAVAILABLE);
  EXPECT_GE(std::chrono::steady_clock::now() - began, 200ms);
  EXPECT_EQ(waiting.wait_for(0s), std::future_status::timeout);
  daemon.start();
  EXPECT_EQ(waiting.get(), LARDER_OK);
  EXPECT_TRUE(wait_until([&] { return larder_ping(hasty.get()) == LARDER_OK; }));
  EXPECT_EQ(get(patient, "patient"), "1");
  EXPECT_EQ(get(patient, "hasty"), kMissing);
}

// ---- With other settings ----

constexpr uint64_t kSegmentFor4Mb = 6 << 20;  // with the heap's working room

// The number of megabytes that were accepted.
int store_megabytes(const Handle& client, int wanted) {
  const std::string value(1 << 18, 'b');
  int stored = 0;
  while (stored < wanted * 4 && set(client, numbered("bulk:", stored), value) == LARDER_OK)
    ++stored;
  return stored / 4;
}

TEST_P(WarmRestart, AppliesARaisedMaxmemory) {
  Daemon daemon({"--maxmemory", "4mb", "--persistence", "none"});
  const Handle client = daemon.connect();
  fill(client);
  ASSERT_LT(store_megabytes(client, 10), 4);
  end(daemon);
  daemon.start({"--maxmemory", "16mb", "--persistence", "none"});
  EXPECT_EQ(store_megabytes(client, 10), 10);
  EXPECT_EQ(intact_keys(client), kKeys);
}

TEST_P(WarmRestart, AppliesAnotherPolicy) {
  Daemon daemon({"--maxmemory", "4mb", "--persistence", "none"});
  const Handle client = daemon.connect();
  fill(client);
  ASSERT_LT(store_megabytes(client, 10), 4);
  end(daemon);
  daemon.start(
      {"--maxmemory", "4mb", "--persistence", "none", "--maxmemory-policy", "allkeys-lfu"});
  EXPECT_EQ(intact_keys(client), kKeys);
  EXPECT_EQ(store_megabytes(client, 10), 10);
  EXPECT_GT(daemon.info_number("evicted_keys"), 0);
}

TEST_P(WarmRestart, ShrinksTheSegmentToALoweredMaxmemory) {
  Daemon daemon({"--persistence", "none"});
  const Handle client = daemon.connect();
  ASSERT_EQ(store_megabytes(client, 12), 12);
  ASSERT_EQ(larder_clear(client.get(), 0), LARDER_OK);
  fill(client);
  end(daemon);
  const auto before = key_states(daemon);
  ASSERT_GT(std::filesystem::file_size(daemon.segment()), 12U << 20);
  daemon.start({"--maxmemory", "4mb", "--persistence", "none"});
  EXPECT_EQ(daemon.info("last_start"), "warm");
  EXPECT_LE(std::filesystem::file_size(daemon.segment()), kSegmentFor4Mb);
  EXPECT_EQ(key_states(daemon), before);
  EXPECT_EQ(intact_keys(client), kKeys);
  expect_moved_over(daemon, client);
  EXPECT_FALSE(contains(read_file("/proc/self/maps"), daemon.segment() + " (deleted)"));
}

TEST_P(WarmRestart, EvictsDownToALoweredMaxmemory) {
  Daemon daemon({"--persistence", "none"});
  const Handle client = daemon.connect();
  ASSERT_EQ(store_megabytes(client, 12), 12);
  end(daemon);
  daemon.start(
      {"--maxmemory", "4mb", "--persistence", "none", "--maxmemory-policy", "allkeys-lru"});
  EXPECT_LE(daemon.info_number("used_memory"), 4 << 20);
  EXPECT_GE(daemon.info_number("used_memory"), 3 << 20);
  EXPECT_LE(std::filesystem::file_size(daemon.segment()), kSegmentFor4Mb);
  expect_moved_over(daemon, client);
}

TEST_P(WarmRestart, KeepsWhatItMayNotEvictAboveALoweredMaxmemory) {
  Daemon daemon({"--persistence", "none"});
  const Handle client = daemon.connect();
  ASSERT_EQ(store_megabytes(client, 12), 12);
  end(daemon);
  daemon.start({"--maxmemory", "4mb", "--persistence", "none"});
  EXPECT_EQ(size_of(client), 48U);
  EXPECT_EQ(set(client, "more", "v"), LARDER_OUT_OF_MEMORY);
}

// ---- A segment that cannot be taken over ----

template <class T>
void overwrite(const std::string& path, size_t offset, T value) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(offset));
  file.write(reinterpret_cast<const char*>(&value), sizeof value);
  require(file.flush().good(), "overwrite part of " + path);
}

void expect_replaced(std::string_view reason, void (*harm)(const std::string& segment)) {
  Daemon daemon;
  const Handle client = daemon.connect();
  fill(client);
  ASSERT_EQ(larder_save(client.get()), LARDER_OK);
  daemon.kill();
  harm(daemon.segment());
  daemon.start();
  EXPECT_EQ(daemon.info("last_start"), "disk");
  const std::string log = daemon.log();
  const size_t line = log.find("replacing the segment");
  ASSERT_NE(line, std::string::npos) << log;
  EXPECT_TRUE(contains(log.substr(line, log.find('\n', line) - line), reason)) << log;
  EXPECT_EQ(intact_keys(client), kKeys);
  expect_moved_over(daemon, client);
}

TEST(ReplacedSegment, Unlinked) {
  expect_replaced("unlinked", [](const std::string& path) { std::filesystem::remove(path); });
}

TEST(ReplacedSegment, OfAnotherFormat) {
  expect_replaced("format version 99", [](const std::string& path) {
    overwrite(path, offsetof(shm::Header, format), uint32_t{99});
  });
}

TEST(ReplacedSegment, WithADamagedHeader) {
  expect_replaced("header is damaged", [](const std::string& path) {
    overwrite(path, offsetof(shm::Header, magic), uint64_t{0});
  });
}

TEST(ReplacedSegment, WithADamagedTable) {
  expect_replaced("table", [](const std::string& path) {
    overwrite(path, offsetof(shm::Header, leaves), shm::Ref{0xffff'0000});
  });
}

TEST(ReplacedSegment, CutShort) {
  expect_replaced("shorter", [](const std::string& path) {
    std::filesystem::resize_file(path, shm::kPageSize);
  });
}

// ---- keep-segment = no ----

TEST(UnkeptSegment, GoesAtACleanStopAndComesBackFromDisk) {
  Daemon daemon({"--keep-segment", "no"});
  const Handle client = daemon.connect();
  fill(client);
  ASSERT_EQ(daemon.stop(), 0);
  EXPECT_FALSE(std::filesystem::exists(daemon.segment()));
  EXPECT_EQ(larder_exists(client.get(), "key:1", 5), LARDER_UNAVAILABLE);
  EXPECT_FALSE(contains(read_file("/proc/self/maps"), daemon.segment()));
  daemon.start();
  EXPECT_EQ(daemon.info("last_start"), "disk");
  EXPECT_FALSE(contains(daemon.log(), "replacing the segment")) << daemon.log();
  EXPECT_EQ(intact_keys(client), kKeys);
  expect_moved_over(daemon, client);
}

TEST(UnkeptSegment, StillOutlivesAKill) {
  Daemon daemon({"--keep-segment", "no", "--persistence", "none"});
  const Handle client = daemon.connect();
  fill(client);
  daemon.kill();
  daemon.start();
  EXPECT_EQ(intact_keys(client), kKeys);
  daemon.restart();
  EXPECT_EQ(daemon.info("last_start"), "empty");
  EXPECT_EQ(get(client, key_of(1)), kMissing);
}

}  // namespace
}  // namespace larder::test
