#include "tests/release/client/load.hpp"

#include <cstdio>
#include <cstdlib>

#include "tests/release/client/checks.hpp"

namespace larder::test {
namespace {

// Most values are small. One in eight is chained, and one in eight is streamed as well.
constexpr std::array<size_t, 8> kValueSizes = {16, 40, 100, 5000, 24, 300, 1000, 40'000};
constexpr size_t kLongestValue = 40'000;

}  // namespace

Load::Load(const Handle& client) : client_(client) {
  uint64_t index = 0;
  for (Keys* keys : {&single_, &batched_, &posted_}) {
    for (Key& key : *keys) {
      key.name = numbered("load:", index);
      // Neighbours start at different versions, so that every round has values of every size.
      key.begun = index++;
      require_ok(set(client_, key.name, next_value(key)));
      settle(key, true);
    }
  }
  require_ok(set(client_, "count", "0"));
  require_ok(set(client_, "posted count", "0"));
  start([this] { set_each(); });
  start([this] { set_together(); });
  start([this] { post_each(); });
  start([this] { count(); });
  start([this] { read_all(); });
  start([this] { read_all(); });
}

void Load::start(std::function<void()> round) {
  Worker& worker = workers_.emplace_back();
  worker.thread = std::jthread([&worker, round = std::move(round)](const std::stop_token& stop) {
    try {
      for (; !stop.stop_requested(); ++worker.rounds) round();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      std::_Exit(1);
    }
  });
}

void Load::await_rounds() const {
  for (const Worker& worker : workers_) {
    const uint64_t goal = worker.rounds + 2;
    check(wait_until([&] { return worker.rounds >= goal; }), "a thread makes no progress");
  }
}

void Load::finish() {
  workers_.clear();
  read_all();
  settle_count("count", count_, 0, true);
  settle_count("posted count", posted_count_, 0, true);
}

// ---- Rounds ----

void Load::set_each() {
  for (Key& key : single_) settle(key, is_acknowledged(set(client_, key.name, next_value(key))));
}

void Load::set_together() {
  std::list<std::string> values;
  std::vector<larder_write> writes;
  writes.reserve(batched_.size());
  for (Key& key : batched_)
    writes.push_back(write_of(key.name, values.emplace_back(next_value(key))));
  const bool acknowledged =
      is_acknowledged(larder_set_many(client_.get(), writes.data(), writes.size(), 0));
  size_t applied = 0;
  for (Key& key : batched_) {
    settle(key, acknowledged);
    applied += static_cast<size_t>(key.stored == key.begun);
  }
  check(applied == 0 || applied == batched_.size(), "a batch was applied in part");
}

void Load::post_each() {
  for (Key& key : posted_) {
    require_ok(post(client_, key.name, next_value(key)));
    require_ok(incr(client_, "posted count", 1, LARDER_POST));
  }
  const bool acknowledged = is_acknowledged(larder_sync(client_.get()), /*may_be_lost=*/true);
  for (Key& key : posted_) settle(key, acknowledged);
  settle_count("posted count", posted_count_, static_cast<int64_t>(posted_.size()), acknowledged);
}

void Load::count() {
  int64_t sum = 0;
  const bool acknowledged =
      is_acknowledged(larder_incr(client_.get(), "count", 5, 1, LARDER_NO_TTL, &sum));
  settle_count("count", count_, 1, acknowledged);
  check(!acknowledged || sum == count_, "an increment gave the wrong sum");
}

void Load::read_all() const {
  for (const Keys* keys : {&single_, &batched_, &posted_}) {
    for (const Key& key : *keys) read_version(key);
  }
  // There may be fewer cores than threads, and the daemon needs one.
  std::this_thread::yield();
}

// ---- Checks ----

// It reads the key first, so that a lost write cannot hide behind the next one.
std::string Load::next_value(Key& key) const {
  if (key.stored != 0) check(read_version(key) == key.stored, key.name + " changed by itself");
  const uint64_t version = ++key.begun;
  return make_checked(key.name, version, kValueSizes[version % kValueSizes.size()]);
}

uint64_t Load::read_version(const Key& key) const {
  const uint64_t oldest = key.stored;
  const std::string value = get(client_, key.name, kLongestValue);
  const auto version = checked_version(key.name, value);
  check(version.has_value(), key.name + (value == kMissing ? " is gone" : " is not a whole value"));
  check(*version >= oldest, key.name + " lost an acknowledged write");
  check(*version <= key.begun, key.name + " holds a version that nobody wrote");
  return *version;
}

void Load::settle(Key& key, bool acknowledged) const {
  key.stored = acknowledged ? key.begun.load() : read_version(key);
}

void Load::settle_count(std::string_view key, int64_t& count, int64_t sent,
                        bool acknowledged) const {
  const std::string text = get(client_, key);
  check(text != kMissing, "a counter is gone");
  const int64_t found = std::stoll(text);
  check(found >= count + (acknowledged ? sent : 0), "an acknowledged increment was lost");
  check(found <= count + sent, "an increment was applied twice");
  count = found;
}

// If it was not, this waits for the next daemon, whose recovery decides what the keys hold.
bool Load::is_acknowledged(larder_status status, bool may_be_lost) {
  if (status == LARDER_OK) return true;
  check(status == LARDER_OUTCOME_UNKNOWN || (may_be_lost && status == LARDER_UNAVAILABLE),
        larder_strerror(status));
  if (status == LARDER_OUTCOME_UNKNOWN) ++unknown_outcomes_;
  require_ok(larder_ping(client_.get()));
  return false;
}

}  // namespace larder::test
