#include "daemon/advise/replay.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/store/items.hpp"

namespace larder::advise {
namespace {

using shm::AccessReport;

constexpr uint64_t kSeed = 1;  // fixed, so that a trace always gives the same figures
constexpr uint64_t kEmptyTableBytes = 3 * shm::kPageSize;
constexpr size_t kRequestsBetweenReports = 4096;

class Simulation final : private store::Clock, private store::Backing {
 public:
  Simulation() = default;
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() override {
    engine_.reset();
    if (base_ != MAP_FAILED) munmap(base_, capacity_);
  }

  Result<> open(config::Policy policy, uint64_t maxmemory) {
    capacity_ = store::segment_size_for(maxmemory);
    base_ = mmap(nullptr, capacity_, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base_ == MAP_FAILED) {
      return Error{fmt::format("cannot map {} of memory: {}; try smaller --sizes",
                               human_size(capacity_), describe_errno(errno))};
    }
    auto& segment = *static_cast<shm::Header*>(base_);
    store::format_segment(segment, 1, capacity_, kSeed);
    auto opened = store::Keyspace::open(segment, *this);
    if (!opened) return opened.error();
    const store::Clock& clock = *this;
    engine_.emplace(std::move(*opened), clock, kSeed);
    config::Settings settings;
    settings.maxmemory = maxmemory;
    settings.maxmemory_policy = policy;
    engine_->configure(settings);
    return {};
  }

  // False if it is a read that misses. `value` has the step's size.
  bool apply(const Step& step, const Trace::Entry& entry, std::string_view value) {
    now_us_ = step.time_us;
    engine_->begin_batch();
    store::Keyspace& keyspace = engine_->keyspace();
    const store::Key key = keyspace.key(entry.database, entry.key);
    const store::Slot slot = keyspace.find(key);
    switch (step.kind) {
      case AccessReport::kHit:
        // The real cache had the key. With this one, the application would have had to store it.
        slot ? keyspace.touch(slot) : put(key, value, step.deadline);
        return static_cast<bool>(slot);
      case AccessReport::kMiss:
        if (slot) keyspace.touch(slot);
        return static_cast<bool>(slot);
      case AccessReport::kSet:
        if (!slot || !step.is_fill) put(key, value, step.deadline);
        break;
      case AccessReport::kExpire:
        if (slot) keyspace.touch_for_write(slot);
        if (slot) keyspace.set_deadline(key, slot, step.deadline);
        break;
      case AccessReport::kDelete:
        if (slot) keyspace.remove(key.database, slot, store::Cause::kDelete);
        break;
      case AccessReport::kFlush: keyspace.clear(key.database); break;
      case AccessReport::kSwap: keyspace.swap(key.database, static_cast<int>(step.size)); break;
    }
    return true;
  }

  uint64_t used_memory() const { return engine_->keyspace().used_memory(); }
  uint64_t refused() const { return refused_; }

 private:
  void put(const store::Key& key, std::string_view value, int64_t deadline) {
    store::Change change{.key = key, .value = value, .deadline = deadline};
    if (engine_->keyspace().commit({&change, 1})) ++refused_;
    if (engine_->has_background_work()) engine_->step(1);
  }

  int64_t unix_ms() const override { return now_us_ / 1000; }
  int64_t monotonic_us() const override { return now_us_; }
  bool reserve(uint64_t /*begin*/, uint64_t end) override { return end <= capacity_; }

  void* base_ = MAP_FAILED;
  uint64_t capacity_ = 0;
  int64_t now_us_ = 0;
  std::optional<commands::Engine> engine_;
  uint64_t refused_ = 0;
};

// Each value is a start of `filler`.
Tally run_through(Simulation& cache, const Trace& trace, std::string_view filler, int64_t rate,
                  const std::function<void(double)>& progress) {
  const auto step_at = [&](size_t i) {
    if (trace.recording) return trace.recording->steps[i];
    const uint32_t entry = trace.requests[i];
    return Step{.time_us = static_cast<int64_t>(i) * 1'000'000 / rate,
                .entry = entry,
                .size = trace.entries[entry].value_size};
  };
  const size_t steps = trace.recording ? trace.recording->steps.size() : trace.requests.size();
  struct Counts {
    uint32_t reads = 0;
    uint32_t misses = 0;
  };
  std::vector<Counts> by_key(trace.entries.size());
  for (size_t i = 0; i < steps; ++i) {
    if (i % kRequestsBetweenReports == 0) {
      progress(static_cast<double>(i) / static_cast<double>(steps));
    }
    const Step step = step_at(i);
    Counts& counts = by_key[step.entry];
    counts.reads += step.kind <= AccessReport::kMiss;
    counts.misses += !cache.apply(step, trace.entries[step.entry], filler.substr(0, step.size));
  }
  Tally tally{.refused = cache.refused()};
  for (const auto [reads, misses] : by_key) {
    tally.misses += misses;
    tally.misses_squared += static_cast<double>(misses) * misses;
    tally.misses_by_reads += static_cast<double>(misses) * reads;
    tally.reads_squared += static_cast<double>(reads) * reads;
  }
  return tally;
}

}  // namespace

// The tables are measured and the values added up, so a trace may need more than this machine has.
Result<Footprint> measure(const Trace& trace) {
  uint64_t keys = 0;
  uint64_t values = 0;
  store::Databases databases;
  for (const Trace::Entry& entry : trace.entries) {
    if (!entry.is_stored) continue;
    const uint64_t alone = store::item_charge(entry.key.size());
    keys += alone;
    values += store::item_charge(entry.key.size() + entry.value_size) - alone;
    databases.add(entry.database);
  }
  constexpr uint64_t kAmpleTableBytesPerKey = 128;
  const uint64_t room = std::min(keys + trace.entries.size() * kAmpleTableBytesPerKey + (16 << 20),
                                 config::kMaxMaxmemory);
  Simulation cache;
  // This policy keeps the most for each key.
  const Result<> opened = cache.open(config::Policy::kAllKeysS3Fifo, room);
  if (!opened) return opened.error();
  for (const Trace::Entry& entry : trace.entries) {
    if (entry.is_stored) cache.apply({}, entry, "");
  }
  const uint64_t fixed = std::popcount(databases.bits) * kEmptyTableBytes;
  Footprint footprint{.fixed = fixed,
                      .keys = std::max(cache.used_memory(), fixed) - fixed + values,
                      .floor = {.misses = trace.entries.size()}};
  if (!trace.recording) return footprint;

  Simulation ample;
  if (const Result<> ready = ample.open(config::Policy::kAllKeysLru, room); !ready) {
    return ready.error();
  }
  footprint.floor = run_through(ample, trace, "", /*rate=*/1, [](double) {});
  return footprint;
}

Result<Tally> replay(const Trace& trace, config::Policy policy, uint64_t maxmemory, int64_t rate,
                     const std::function<void(double)>& progress) {
  Simulation cache;
  if (const Result<> opened = cache.open(policy, maxmemory); !opened) return opened.error();
  const auto& largest = *std::ranges::max_element(trace.entries, {}, &Trace::Entry::value_size);
  return run_through(cache, trace, std::string(largest.value_size, 'v'), rate, progress);
}

}  // namespace larder::advise
