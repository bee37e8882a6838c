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

constexpr uint64_t kSeed = 1;  // fixed, so that a trace always gives the same figures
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

  void request(std::string_view name, std::string_view value, int64_t time_us) {
    now_us_ = time_us;
    engine_->begin_batch();
    store::Keyspace& keyspace = engine_->keyspace();
    const store::Key key = keyspace.key(0, name);
    if (const store::Slot slot = keyspace.find(key)) return keyspace.touch(slot);
    ++tally_.misses;
    store::Change change{.key = key, .value = value};
    if (keyspace.commit({&change, 1})) ++tally_.refused;
    if (engine_->has_background_work()) engine_->step(1);
  }

  uint64_t used_memory() const { return engine_->keyspace().used_memory(); }
  Tally tally() const { return tally_; }

 private:
  int64_t unix_ms() const override { return now_us_ / 1000; }
  int64_t monotonic_us() const override { return now_us_; }
  bool reserve(uint64_t /*begin*/, uint64_t end) override { return end <= capacity_; }

  void* base_ = MAP_FAILED;
  uint64_t capacity_ = 0;
  int64_t now_us_ = 0;
  std::optional<commands::Engine> engine_;
  Tally tally_;
};

}  // namespace

// The tables are measured and the values added up, so a trace may need more than this machine has.
Result<uint64_t> memory_needed(const Trace& trace) {
  uint64_t keys = 0;
  uint64_t values = 0;
  for (const auto& [key, value_size] : trace.entries) {
    keys += store::item_charge(key.size());
    values += store::item_charge(key.size() + value_size) - store::item_charge(key.size());
  }
  constexpr uint64_t kAmpleTableBytesPerKey = 128;
  const uint64_t room = keys + trace.entries.size() * kAmpleTableBytesPerKey + (16 << 20);
  Simulation cache;
  // This policy keeps the most for each key.
  const Result<> opened =
      cache.open(config::Policy::kAllKeysS3Fifo, std::min(room, config::kMaxMaxmemory));
  if (!opened) return opened.error();
  for (const Trace::Entry& entry : trace.entries) cache.request(entry.key, "", 0);
  // A write sets room aside for the tables to grow.
  return cache.used_memory() + values + 3 * shm::kPageSize;
}

Result<Tally> replay(const Trace& trace, config::Policy policy, uint64_t maxmemory, int64_t rate,
                     const std::function<void(double)>& progress) {
  Simulation cache;
  if (const Result<> opened = cache.open(policy, maxmemory); !opened) return opened.error();
  const std::string filler(
      std::ranges::max_element(trace.entries, {}, &Trace::Entry::value_size)->value_size, 'v');
  for (size_t i = 0; i < trace.requests.size(); ++i) {
    if (i % kRequestsBetweenReports == 0) {
      progress(static_cast<double>(i) / static_cast<double>(trace.requests.size()));
    }
    const auto& [key, value_size] = trace.entries[trace.requests[i]];
    cache.request(key, {filler.data(), value_size}, static_cast<int64_t>(i) * 1'000'000 / rate);
  }
  return cache.tally();
}

}  // namespace larder::advise
