// A read is right, and waits for nobody.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "tests/client/race.hpp"
#include "tests/client/system_calls.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kHourMs = 3'600'000;

TEST(CheckedValue, ShowsEveryKindOfDamage) {
  const std::string value = make_checked("key", 7, 101);
  EXPECT_EQ(checked_version("key", value), 7U);
  EXPECT_FALSE(checked_version("other", value));
  for (size_t cut = 1; cut < value.size() - 8; ++cut) {
    EXPECT_FALSE(checked_version("key", value.substr(0, cut)));
    EXPECT_FALSE(
        checked_version("key", value.substr(0, cut) + make_checked("key", 8, 101).substr(cut)));
  }
}

// Two processes read the watched keys, one rewrites them, and the test disturbs the rest.
class Race {
 public:
  enum Misses { kOnlyIfDeleted, kAllowed };

  Race(const Daemon& daemon, Misses misses) : client_(daemon.connect()), misses_(misses) {
    for (size_t index = 0; index < kKeys; ++index) write(index);
  }

  void run(const std::function<void(int round)>& disturb) {
    run_race([&] { return read_until_done(); }, [&] { return write_until_done(); }, board_->done,
             disturb, [&] { return board_->hits > 50'000 && board_->writes > 600; });
  }

 private:
  static constexpr size_t kKeys = 96;
  static constexpr size_t kLongest = 20'000;

  struct Board {
    std::array<std::atomic<uint64_t>, kKeys> begun;
    std::array<std::atomic<uint64_t>, kKeys> acknowledged;
    std::atomic<uint64_t> hits;
    std::atomic<uint64_t> writes;
    std::atomic<bool> done;
  };

  // A third of the keys are only ever moved, a third are overwritten, and a third deleted too.
  static bool is_rewritten(size_t index) { return index % 3 != 0; }
  static bool is_deletion(size_t index, uint64_t version) {
    return index % 3 == 2 && version % 4 == 0;
  }

  void write(size_t index) {
    constexpr std::array<size_t, 7> kSizes = {16, 100, 100, 1000, 4090, 9000, kLongest};
    const std::string key = numbered("watched:", index);
    const uint64_t version = ++board_->begun[index];
    const size_t size = kSizes[(index + version / 3) % kSizes.size()];
    const larder_status status = is_deletion(index, version)
                                     ? del(client_, key)
                                     : set(client_, key, make_checked(key, version, size));
    if (status != LARDER_MISS || misses_ != kAllowed) require_ok(status);
    board_->acknowledged[index] = version;
  }

  int write_until_done() {
    for (size_t index = 0; !board_->done; index = (index + 1) % kKeys) {
      if (!is_rewritten(index)) continue;
      write(index);
      ++board_->writes;
    }
    return 0;
  }

  void read(size_t index, std::string& buffer) {
    const std::string key = numbered("watched:", index);
    size_t size = 0;
    const uint64_t oldest = board_->acknowledged[index];
    const larder_status status =
        larder_get(client_.get(), key.data(), key.size(), buffer.data(), buffer.size(), &size);
    const uint64_t newest = board_->begun[index];
    if (status == LARDER_MISS) {
      bool excused = misses_ == kAllowed;
      for (uint64_t each = oldest; each <= newest; ++each) excused |= is_deletion(index, each);
      return require(excused, "missed a key that was there throughout");
    }
    require_ok(status);
    const auto version = checked_version(key, {buffer.data(), size});
    require(version.has_value(), "read a torn value");
    require(version >= oldest && version <= newest, "read a stale value");
    ++board_->hits;
  }

  int read_until_done() {
    std::string buffer(kLongest, '\0');
    for (size_t index = 0; !board_->done; index = (index + 1) % kKeys) read(index, buffer);
    return 0;
  }

  Handle client_;
  Misses misses_;
  decltype(make_inherited<Board>()) board_ = make_inherited<Board>();
};

TEST(RacingReads, AreRightWhileTheTableGrowsAndShrinks) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  Race(daemon, Race::kOnlyIfDeleted).run([&](int) {
    fill(client, "filler:", 20'000, 8);
    for (int i = 0; i < 20'000; ++i) require_ok(del(client, numbered("filler:", i), LARDER_POST));
    require_ok(larder_sync(client.get()));
  });
}

TEST(RacingReads, AreRightWhileSparsePagesAreCompacted) {
  const Daemon daemon({"--maxmemory", "6mb"});
  const Handle client = daemon.connect();
  Race(daemon, Race::kOnlyIfDeleted).run([&](int round) { leave_sparse_pages(client, round); });
  EXPECT_GT(daemon.info_number("moved_chunks"), 0);
}

TEST(RacingReads, AreRightWhileOtherKeysAreEvicted) {
  const Daemon daemon({"--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"});
  const Handle client = daemon.connect();
  Race(daemon, Race::kOnlyIfDeleted).run([&](int round) {
    fill(client, numbered("filler", round) + ':', 3000, round % 2 == 0 ? 100 : 5000, kHourMs);
  });
  EXPECT_GT(daemon.info_number("evicted_keys"), 0);
}

TEST(RacingReads, AreRightWhileAnotherDatabaseIsFlushed) {
  const Daemon daemon;
  const Handle other = daemon.connect(1);
  Race(daemon, Race::kOnlyIfDeleted).run([&](int) {
    fill(other, "filler:", 500, 100);
    require_ok(larder_clear(other.get(), 0));
  });
}

TEST(RacingReads, AreWholeAndFreshWhileTheirOwnKeysAreEvictedAndFlushed) {
  const Daemon daemon({"--maxmemory", "2mb", "--maxmemory-policy", "allkeys-random"});
  const Handle client = daemon.connect();
  Race(daemon, Race::kAllowed).run([&](int) {
    fill(client, "filler:", 1000, 3000);
    require_ok(larder_clear_all(client.get(), 0));
  });
  EXPECT_GT(daemon.info_number("evicted_keys"), 0);
}

TEST(Reads, MakeNoSystemCall) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer makes system calls of its own";
#endif
  for (const char* policy :
       {"allkeys-lru", "allkeys-lfu", "allkeys-s3fifo", "allkeys-lrm", "volatile-lrm"}) {
    const Daemon daemon({"--maxmemory-policy", policy});
    const Handle client = daemon.connect();
    std::string buffer(50'000, 'v');
    require_ok(set(client, "long", buffer));
    require_ok(set(client, "timed", "v", kHourMs));
    const std::array<larder_field, 2> fields = {
        {{{"f", 1}, {"v", 1}}, {{"long", 4}, {buffer.data(), 9000}}}};
    require_ok(larder_hset(client.get(), "small", 5, fields.data(), 1, 0, nullptr));
    require_ok(larder_hset(client.get(), "large", 5, fields.data(), 2, 0, nullptr));
    Process reader = Process::fork([&] {
      require(exists(client, "long"), "attach");
      forbid_system_calls();
      larder_client* raw = client.get();
      bool right = true;
      for (int i = 0; i < 20'000; ++i) {
        larder_read read = {"timed", 5, buffer.data(), buffer.size(), 0, 0, LARDER_MISS};
        int64_t ttl_ms = 0;
        right &= larder_get(raw, "long", 4, buffer.data(), buffer.size(), nullptr) == LARDER_OK &&
                 larder_get(raw, "long", 4, buffer.data(), 1, nullptr) == LARDER_BUFFER_TOO_SMALL &&
                 larder_exists(raw, "absent", 6) == LARDER_MISS &&
                 larder_ttl(raw, "long", 4, &ttl_ms) == LARDER_OK &&
                 larder_get_many(raw, &read, 1) == LARDER_OK && read.status == LARDER_OK;
        const char* hash = i % 2 == 0 ? "small" : "large";
        right &= larder_hget(raw, hash, 5, "f", 1, 0, buffer.data(), 1, nullptr) == LARDER_OK &&
                 larder_hmget(raw, hash, 5, &read, 1, 0) == LARDER_OK &&
                 larder_hgetall(raw, hash, 5, 0, buffer.data(), buffer.size(), nullptr, nullptr,
                                nullptr) == LARDER_OK &&
                 larder_sismember(raw, "absent", 6, "m", 1, 0) == LARDER_MISS;
      }
      return static_cast<int>(syscall(SYS_exit_group, right ? 0 : 1));
    });
    EXPECT_EQ(reader.wait(), 0) << policy;
  }
}

TEST(Reads, WorkInEveryThreadAndChildWhileTheDaemonIsStoppedOrDead) {
  Daemon daemon;
  const Handle client = daemon.connect();
  require_ok(set(client, "key", "value"));
  const auto expect_readable = [&] {
    EXPECT_EQ(get(client, "key"), "value");
    EXPECT_EQ(get(client, "absent"), kMissing);
    std::thread([&] { EXPECT_EQ(get(client, "key"), "value"); }).join();
    EXPECT_EQ(Process::fork([&] { return get(client, "key") == "value" ? 0 : 1; }).wait(), 0);
  };
  daemon.process().pause();
  expect_readable();
  daemon.kill();
  expect_readable();
  daemon.start();
  expect_readable();
  EXPECT_EQ(set(client, "key", "again"), LARDER_OK);
}

TEST(LazyExpiry, HidesAKeyWithoutTheDaemon) {
  Daemon daemon;
  const Handle client = daemon.connect();
  require_ok(set(client, "key", "value", 200));
  daemon.process().pause();
  std::this_thread::sleep_for(210ms);
  EXPECT_EQ(get(client, "key"), kMissing);
  EXPECT_FALSE(exists(client, "key"));
}

TEST(LazyExpiry, AReadersHintDeletesTheKey) {
  const Daemon daemon({"--hz", "1"});
  const Handle client = daemon.connect();
  // The cron would take both keys, and then we try again. Only a hint takes just one.
  EXPECT_TRUE(wait_until([&] {
    const std::array<larder_write, 2> writes = {{{"read", 4, "v", 1, 5}, {"unread", 6, "v", 1, 5}}};
    require_ok(larder_set_many(client.get(), writes.data(), writes.size(), 0));
    std::this_thread::sleep_for(10ms);
    EXPECT_EQ(get(daemon.connect(), "read"), kMissing);
    return settles_at_clients(daemon, 1) && size_of(client) == 1;
  }));
}

}  // namespace
}  // namespace larder::test
