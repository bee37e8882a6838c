// Reads made in clients count as accesses.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/client/lfu_counter.hpp"
#include "tests/support/lfu_table.hpp"

namespace larder::test {
namespace {

constexpr int kHotKeys = 100;

// Turns the cache over three times, and counts the hot keys that are left.
int hot_survivors(const char* policy, bool read_them) {
  const Daemon daemon({"--maxmemory", "4mb", "--maxmemory-policy", policy, "--maxmemory-samples",
                       "10", "--hz", "500"});
  const Handle writer = daemon.connect();
  const Handle reader = daemon.connect();
  const std::string value(200, 'v');
  for (int i = 0; i < kHotKeys; ++i) require_ok(set(writer, numbered("hot:", i), value));
  for (int round = 0; round < 50; ++round) {
    for (int i = 0; read_them && i < kHotKeys; ++i) get(reader, numbered("hot:", i));
    for (int i = 0; i < 1000; ++i) {
      require_ok(post(writer, numbered("cold:", round * 1000 + i), value));
    }
    require_ok(larder_sync(writer.get()));
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // for the published clock to move
  }
  int survivors = 0;
  for (int i = 0; i < kHotKeys; ++i) survivors += exists(reader, numbered("hot:", i)) ? 1 : 0;
  return survivors;
}

TEST(ClientReads, KeepKeysFromEviction) {
  for (const char* policy : {"allkeys-lru", "allkeys-lfu", "allkeys-s3fifo"}) {
    EXPECT_GE(hot_survivors(policy, true), kHotKeys - 2) << policy;
    EXPECT_LE(hot_survivors(policy, false), kHotKeys / 10) << policy;
  }
}

TEST(ClientReads, DoNotCountUnderLrm) {
  EXPECT_LE(hot_survivors("allkeys-lrm", true), kHotKeys / 10);
}

// Creating a key is its first hit. The processes share the rest.
double mean_counter(const Daemon& daemon, int keys, int hits, int processes) {
  Handle client = daemon.connect();
  require_ok(larder_clear(client.get(), 0));
  for (int i = 0; i < keys; ++i) require_ok(set(client, numbered("key:", i), "v"));
  const auto read_share = [&](int first_hit) {
    require_ok(larder_ping(client.get()));
    larder_client* raw = client.get();
    for (int i = 0; i < keys; ++i) {
      const std::string key = numbered("key:", i);
      char value = 0;
      for (int hit = first_hit; hit < hits; hit += processes) {
        if (larder_get(raw, key.data(), key.size(), &value, 1, nullptr) != LARDER_OK) return 1;
      }
    }
    return 0;
  };
  std::vector<Process> readers;
  readers.reserve(processes);
  for (int i = 1; i <= processes; ++i) {
    readers.push_back(Process::fork([&] { return read_share(i); }));
  }
  for (Process& reader : readers) EXPECT_EQ(reader.wait(), 0);
  EXPECT_TRUE(settles_at_clients(daemon, 1));  // a channel's touches are applied as it closes
  double sum = 0;
  for (int i = 0; i < keys; ++i) sum += lfu_counter(daemon, numbered("key:", i));
  return sum / keys;
}

TEST(ClientReads, RaiseTheLfuCounterAsInRedis) {
  const Daemon daemon({"--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0"});
  for (const auto& [log_factor, hits, mean] : kLfuTable) {
    require_ok(larder_config_set(daemon.connect().get(), "lfu-log-factor",
                                 std::to_string(log_factor).c_str()));
    const int keys = std::clamp(1'000'000 / hits, 1, 64);
    // Five standard errors, and the table's rounding. Some rows leave nothing to chance.
    const bool certain = log_factor == 0 || mean == shm::kMaxCounter;
    const double tolerance = certain ? 0 : 5 * std::sqrt((mean - 5) / 3 / keys) + 0.2;
    for (const int processes : {1, 4}) {
      EXPECT_NEAR(mean_counter(daemon, keys, hits, processes), mean, tolerance)
          << "factor " << log_factor << ", " << hits << " hits, " << processes << " processes";
    }
  }
}

TEST(ClientReads, ExistsIsNoAccess) {
  const Daemon daemon({"--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0"});
  require_ok(set(daemon.connect(), "key", "v"));
  EXPECT_TRUE(exists(daemon.connect(), "key"));
  EXPECT_TRUE(settles_at_clients(daemon, 0));
  EXPECT_EQ(lfu_counter(daemon, "key"), 5U);
  EXPECT_EQ(get(daemon.connect(), "key"), "v");
  EXPECT_TRUE(settles_at_clients(daemon, 0));
  EXPECT_EQ(lfu_counter(daemon, "key"), 6U);
}

}  // namespace
}  // namespace larder::test
