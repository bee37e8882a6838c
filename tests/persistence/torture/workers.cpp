#include "tests/persistence/torture/workers.hpp"

#include <random>
#include <utility>
#include <vector>

#include "tests/support/calls.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kLongTtlMs = 86'400'000;  // keeps the expires busy, and never comes due
constexpr size_t kMaxPostsPerSync = 40;

class Worker {
 public:
  Worker(Role role, const std::string& socket, Ledger& ledger, uint64_t seed)
      : role_(role), ledger_(ledger), random_(seed) {
    // Patient writers are carried over a restart. Hasty ones see their writes refused.
    const bool hasty = role != Role::kReader && below(2) == 0;
    require_ok(open_client(socket, client_, /*lazy=*/true, hasty ? 3ms : kPatience));
    settle();
    if (role == Role::kBatch) ledger_.check_batch_is_whole(client_);
  }

  void step() {
    switch (role_) {
      case Role::kAcknowledged: return write_one(kAcknowledgedKeys);
      case Role::kPosted: return post_some();
      case Role::kBatch: return write_batch();
      case Role::kLarge: return write_one(kLargeKeys);
      case Role::kField: return write_one(kFields);
      case Role::kCounter: return count(0);
      case Role::kPostedCounter: return post_counts(1);
      case Role::kReader: return read_some();
      case Role::kSaver: return save();
    }
  }

 private:
  struct Sighting {
    uint64_t version = 0;
    uint64_t era = 0;
  };

  uint64_t below(uint64_t limit) { return random_() % limit; }
  size_t any_of(KeyRange range) { return range.first + below(range.count); }
  int64_t any_ttl() { return below(2) == 0 ? kLongTtlMs : LARDER_NO_TTL; }

  std::string value_for(size_t key, uint64_t version, KeyRange range) {
    const size_t size = kMinCheckedSize + below(range.max_value_size - kMinCheckedSize);
    return make_checked(Ledger::key_name(key), version, size);
  }

  // Afterwards, each of this process's writes has been applied or never will be.
  void settle() {
    require(wait_until([this] { return larder_ping(client_.get()) == LARDER_OK; }), "no answer");
  }

  larder_status tally(larder_status status, uint64_t writes = 1) {
    switch (status) {
      case LARDER_OK: ledger_.acknowledged += writes; break;
      case LARDER_OUTCOME_UNKNOWN: ++ledger_.unknown; break;
      case LARDER_UNAVAILABLE: ++ledger_.refused; break;
      default: ledger_.report(Fault::kWrongStatus, larder_strerror(status));
    }
    return status;
  }

  void record(size_t key, uint64_t version, larder_status status) {
    if (status == LARDER_OK) ledger_.keys.at(key).acknowledged = version;
    if (status == LARDER_UNAVAILABLE) ledger_.keys.at(key).last_refused = version;
  }

  larder_status set_field(const std::string& name, const std::string& value) {
    const larder_field field{{name.data(), name.size()}, {value.data(), value.size()}};
    return larder_hset(client_.get(), kHashKey.data(), kHashKey.size(), &field, 1, 0, nullptr);
  }

  larder_status delete_field(const std::string& name) {
    const larder_bytes field{name.data(), name.size()};
    return larder_hdel(client_.get(), kHashKey.data(), kHashKey.size(), &field, 1, 0, nullptr);
  }

  void write_one(KeyRange range) {
    const size_t key = any_of(range);
    const std::string name = Ledger::key_name(key);
    KeyEntry& entry = ledger_.keys.at(key);
    ledger_.check_key(client_, key);  // before the evidence is overwritten
    const uint64_t version = ++entry.issued;
    if (below(5) == 0) {
      const uint64_t earlier_delete = entry.last_delete.exchange(version);
      const larder_status status = role_ == Role::kField ? delete_field(name) : del(client_, name);
      if (status == LARDER_UNAVAILABLE) entry.last_delete = earlier_delete;
      record(key, version, tally(status == LARDER_MISS ? LARDER_OK : status));
    } else {
      const std::string value = value_for(key, version, range);
      record(key, version,
             tally(role_ == Role::kField ? set_field(name, value)
                                         : set(client_, name, value, any_ttl())));
    }
    ledger_.check_key(client_, key);
  }

  // A failed sync does not say which posts were lost, so it settles none of them.
  void post_some() {
    std::vector<std::pair<size_t, uint64_t>> queued;
    for (size_t left = 1 + below(kMaxPostsPerSync); left > 0; --left) {
      const size_t key = any_of(kPostedKeys);
      ledger_.check_key(client_, key);
      const uint64_t version = ++ledger_.keys.at(key).issued;
      const larder_status status =
          post(client_, Ledger::key_name(key), value_for(key, version, kPostedKeys), any_ttl());
      if (status != LARDER_OK) {
        record(key, version, tally(status));
        break;
      }
      queued.emplace_back(key, version);
    }
    if (tally(larder_sync(client_.get()), queued.size()) != LARDER_OK) return;
    for (const auto& [key, version] : queued) record(key, version, LARDER_OK);
    for (const auto& [key, version] : queued) ledger_.check_key(client_, key);
  }

  void write_batch() {
    const uint64_t version = ledger_.keys.at(kBatchKeys.first).issued + 1;
    std::array<std::string, kBatchKeys.count> names;
    std::array<std::string, kBatchKeys.count> values;
    std::array<larder_write, kBatchKeys.count> writes{};
    for (size_t i = 0; i < writes.size(); ++i) {
      const size_t key = kBatchKeys.first + i;
      ledger_.keys.at(key).issued = version;
      names[i] = Ledger::key_name(key);
      values[i] = value_for(key, version, kBatchKeys);
      writes[i] = {names[i].data(), names[i].size(), values[i].data(), values[i].size(), any_ttl()};
    }
    const larder_status status =
        tally(larder_set_many(client_.get(), writes.data(), writes.size(), 0));
    for (size_t key = kBatchKeys.first; key < kBatchKeys.end(); ++key) record(key, version, status);
    if (status != LARDER_OK) settle();
    ledger_.check_batch_is_whole(client_);
  }

  // An answer gives the exact count, so doubt from earlier calls never piles up to hide a fault.
  void count(size_t counter) {
    CounterEntry& entry = ledger_.counters.at(counter);
    const std::string name = Ledger::counter_name(counter);
    const uint64_t ceiling = ++entry.at_most;
    int64_t answer = 0;
    const larder_status status =
        tally(larder_incr(client_.get(), name.data(), name.size(), 1, LARDER_NO_TTL, &answer));
    if (status == LARDER_UNAVAILABLE) --entry.at_most;
    if (status != LARDER_OK) return;
    const auto now = static_cast<uint64_t>(answer);
    const std::string rose_to = name + numbered(" rose to ", now);
    if (now > ceiling) ledger_.report(Fault::kDoubled, rose_to + numbered(", above ", ceiling));
    if (now <= entry.at_least) {
      ledger_.report(Fault::kLost, rose_to + numbered(" from ", entry.at_least));
    }
    entry.at_least = now;
    entry.at_most = now;
  }

  void post_counts(size_t counter) {
    CounterEntry& entry = ledger_.counters.at(counter);
    uint64_t queued = 0;
    for (const uint64_t wanted = 1 + below(kMaxPostsPerSync); queued < wanted; ++queued) {
      ++entry.at_most;
      const larder_status status = incr(client_, Ledger::counter_name(counter), 1, LARDER_POST);
      if (status == LARDER_OK) continue;
      if (tally(status) == LARDER_UNAVAILABLE) --entry.at_most;
      break;
    }
    if (tally(larder_sync(client_.get()), queued) == LARDER_OK) entry.at_least += queued;
    count(counter);
  }

  void read_some() {
    const uint64_t era = ledger_.era;
    bool answered = ledger_.check_counter(client_, below(kCounters));
    for (const KeyRange range : {kAcknowledgedKeys, kPostedKeys, kBatchKeys, kLargeKeys, kFields}) {
      for (size_t left = std::min<size_t>(range.count / 2, 20); left > 0; --left) {
        answered = read_forwards(any_of(range)) && answered;
      }
    }
    // Moving to a new segment takes a daemon. Once there, no read may fail.
    if (answered) {
      answered_era_ = era;
    } else if (ledger_.same_segment_since(answered_era_)) {
      ledger_.report(Fault::kWrongStatus, std::string("a read failed: ") + larder_last_error());
    }
    std::this_thread::sleep_for(500us);  // or readers would starve the daemon on a small machine
  }

  // Acknowledged or not, a write that has been read is not undone.
  bool read_forwards(size_t key) {
    const uint64_t era = ledger_.era;
    const std::optional<uint64_t> version = ledger_.check_key(client_, key);
    if (!version || *version == 0) return version.has_value();
    const Sighting last = std::exchange(sightings_.at(key), {*version, era});
    if (*version < last.version && ledger_.same_segment_since(last.era)) {
      ledger_.report(Fault::kStale, Ledger::key_name(key) + numbered(" went back to ", *version));
    }
    return true;
  }

  // Only so that kills fall inside snapshots too: the outcome is of no interest.
  void save() {
    larder_save(client_.get());
    std::this_thread::sleep_for(std::chrono::milliseconds(below(200)));
  }

  Role role_;
  Ledger& ledger_;
  uint64_t answered_era_ = ledger_.era;  // from before the constructor attaches
  std::mt19937_64 random_;
  Handle client_;
  std::array<Sighting, kKeys> sightings_;
};

}  // namespace

void work(Role role, const std::string& socket, Ledger& ledger, uint64_t seed) {
  Worker worker(role, socket, ledger, seed);
  while (!ledger.finished) worker.step();
}

}  // namespace larder::test
