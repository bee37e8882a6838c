// Every read of a large hash is one version of it, whatever the daemon is doing meanwhile.
#include <gtest/gtest.h>

#include <atomic>
#include <map>

#include "tests/client/cpp_client.hpp"
#include "tests/client/race.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

// One process rewrites the hash, two read it, and the test disturbs the rest.
//
// The fields fall into groups. Step 1, 2, 3... of the writer sets or deletes the next group, so the
// step alone says what the whole hash holds.
class HashRace {
 public:
  // With one group each step writes every field, so the hash may be evicted at any time.
  HashRace(const Daemon& daemon, uint64_t groups)
      : cache_(client_of(daemon.socket())), groups_(groups) {
    for (size_t field = 0; field < kFields; ++field) names_.push_back(std::to_string(field));
    while (board_->acknowledged < groups_) take_step();
  }

  void run(const std::function<void(int round)>& disturb) {
    run_race([&] { return read_until_done(); }, [&] { return write_until_done(); }, board_->done,
             disturb,
             [&] { return board_->whole_reads > 200 && board_->acknowledged > groups_ + 400; });
  }

 private:
  static constexpr size_t kFields = 600;
  static constexpr size_t kLongest = 9000;
  static constexpr uint64_t kAbsent = 0;  // in place of the step that set a field

  struct Board {
    std::atomic<uint64_t> acknowledged;
    std::atomic<uint64_t> whole_reads;
    std::atomic<bool> done;
  };

  // The step that each of some fields came from.
  using Steps = std::map<size_t, uint64_t>;

  bool deletes(uint64_t step) const { return groups_ > 1 && step % 7 == 0; }
  uint64_t origin_of(size_t field, uint64_t after_step) const {
    const uint64_t step = after_step - (after_step + groups_ - field % groups_) % groups_;
    return deletes(step) ? kAbsent : step;
  }

  // Changing sizes make leaves split and merge, and move values in and out of them.
  static size_t size_of_value(size_t field, uint64_t step) {
    constexpr std::array<size_t, 5> kSizes = {16, 40, 250, 16, 300};
    return (field + step) % 101 == 0 ? kLongest : kSizes[(field / 64 + step) % kSizes.size()];
  }

  void take_step() {
    const uint64_t step = board_->acknowledged + 1;
    std::vector<std::string> words = {deletes(step) ? "hdel" : "hset", "hash"};
    for (size_t field = step % groups_; field < kFields; field += groups_) {
      words.push_back(names_[field]);
      if (deletes(step)) continue;
      words.push_back(make_checked(names_[field], step, size_of_value(field, step)));
    }
    // Taking a step twice does no harm.
    larder_status status = LARDER_OUTCOME_UNKNOWN;
    while (status == LARDER_OUTCOME_UNKNOWN) status = cache_.command(words).code();
    require_ok(status);
    board_->acknowledged = step;
  }

  int write_until_done() {
    while (!board_->done) take_step();
    return 0;
  }

  uint64_t step_in(size_t field, std::string_view value) const {
    const auto step = checked_version(names_.at(field), value);
    require(step.has_value(), "read a torn value");
    return *step;
  }

  // read() makes one call, and returns a function that says what that call saw.
  template <class Read>
  void check(Read read) const {
    const uint64_t oldest = board_->acknowledged;
    const auto describe = read();
    const uint64_t newest = board_->acknowledged + 1;
    const Steps seen = describe();
    bool matches = groups_ == 1 && std::ranges::all_of(seen, [](const auto& field) {
                     return field.second == kAbsent;
                   });
    for (uint64_t step = oldest; step <= newest && !matches; ++step) {
      matches = std::ranges::all_of(
          seen, [&](const auto& field) { return field.second == origin_of(field.first, step); });
    }
    require(matches, "read what the hash never held during the call");
  }

  template <class T>
  static Answer<T> answered(Answer<T> answer) {
    require(!answer.failed(), answer.message());
    return answer;
  }

  auto read_one(size_t field) const {
    return [this, field, value = answered(cache_.hget("hash", names_[field]))] {
      return Steps{{field, value ? step_in(field, *value) : kAbsent}};
    };
  }

  // Through the C API, and with many absent names between the fields. Most of a reader's time then
  // goes in the call, where a write can race with it.
  auto read_several(size_t first) const {
    constexpr size_t kSeveral = 20;
    constexpr size_t kSpacing = 100;
    std::vector<std::string> buffers(kSeveral, std::string(kLongest, '\0'));
    std::vector<larder_read> reads(kSeveral * kSpacing, {"absent", 6, nullptr, 0, 0, 0, {}});
    for (size_t i = 0; i < kSeveral; ++i) {
      const std::string& name = names_[first + i];
      reads[i * kSpacing] = {name.data(), name.size(), buffers[i].data(), kLongest, 0, 0, {}};
    }
    require_ok(larder_hmget(cache_.handle(), "hash", 4, reads.data(), reads.size(), 0));
    return [this, first, buffers = std::move(buffers), reads = std::move(reads)] {
      Steps seen;
      for (size_t i = 0; i < kSeveral; ++i) {
        const larder_read& read = reads[i * kSpacing];
        seen[first + i] =
            read.status == LARDER_OK ? step_in(first + i, buffers[i].substr(0, read.len)) : kAbsent;
      }
      return seen;
    };
  }

  auto read_all() const {
    return [this, fields = *answered(cache_.hgetall("hash"))] {
      Steps seen;
      for (const auto& [name, value] : fields) {
        const size_t field = std::stoul(name);
        require(seen.emplace(field, step_in(field, value)).second, "read a field twice");
      }
      for (size_t field = 0; field < kFields; ++field) seen.emplace(field, kAbsent);
      board_->whole_reads += fields.empty() ? 0 : 1;
      return seen;
    };
  }

  int read_until_done() const {
    for (size_t turn = 0; !board_->done; ++turn) {
      check([&] { return read_one(turn % kFields); });
      check([&] { return read_several(turn % (kFields / 2)); });
      if (turn % 4 == 0) check([&] { return read_all(); });
    }
    return 0;
  }

  Client cache_;
  uint64_t groups_;
  std::vector<std::string> names_;
  decltype(make_inherited<Board>()) board_ = make_inherited<Board>();
};

TEST(RacingHashReads, AreRightWhilePagesAreCompacted) {
  const Daemon daemon({"--maxmemory", "5mb"});
  const Handle client = daemon.connect();
  HashRace(daemon, 16).run([&](int round) { leave_sparse_pages(client, round); });
  EXPECT_GT(daemon.info_number("moved_chunks"), 0);
}

TEST(RacingHashReads, AreRightWhileOtherKeysAreEvictedAndTheDaemonIsKilled) {
  Daemon daemon({"--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"});
  const Handle client = daemon.connect();
  int64_t evicted = 0;
  HashRace(daemon, 16).run([&](int round) {
    fill(client, numbered("filler", round) + ':', 3000, round % 2 == 0 ? 100 : 5000, 3'600'000);
    evicted += daemon.info_number("evicted_keys");
    daemon.kill();
    daemon.start();
  });
  EXPECT_GT(evicted, 0);
}

// Such a write replaces one leaf, and leaves the rest of the tree in place.
TEST(RacingHashReads, AreRightWhileEachWriteChangesOneField) {
  Daemon daemon({"--maxmemory", "5mb"});
  const Handle client = daemon.connect();
  HashRace(daemon, 600).run([&](int round) {
    leave_sparse_pages(client, round);
    if (round % 2 == 0) return;
    daemon.kill();
    daemon.start();
  });
  EXPECT_EQ(daemon.info("last_start"), "warm");
}

TEST(RacingHashReads, AreWholeAndFreshWhileTheHashItselfIsEvictedAndFlushed) {
  const Daemon daemon({"--maxmemory", "2mb", "--maxmemory-policy", "allkeys-random"});
  const Handle client = daemon.connect();
  HashRace(daemon, 1).run([&](int) {
    fill(client, "filler:", 1000, 3000);
    require_ok(larder_clear_all(client.get(), 0));
  });
  EXPECT_GT(daemon.info_number("evicted_keys"), 0);
}

}  // namespace
}  // namespace larder::test
