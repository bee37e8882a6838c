// hotkeys: the keys that are read most during a short recording, in bounded memory.
#include <fmt/format.h>

#include <algorithm>

#include "base/string_map.hpp"
#include "client/cli/activity.hpp"
#include "client/cli/json.hpp"
#include "client/cli/recorder.hpp"

namespace larder::cli {
namespace {

constexpr size_t kMaxCountedKeys = 200'000;
constexpr int64_t kMaxHotKeys = 10'000;
constexpr std::string_view kHotKeyRow = "{:>12} {:>6} {:>12} {:>12} {:>10} {:>3}  {}";

struct KeyUse {
  uint64_t reads = 0;
  uint64_t misses = 0;
  uint64_t writes = 0;
  std::optional<uint32_t> size;
  uint64_t uncounted = 0;  // at most this many accesses came before it was last forgotten

  uint64_t most_accesses() const { return reads + writes + uncounted; }
};

// When its table is full it forgets the less used half, as the Space-Saving algorithm would one
// key at a time. So a key that has over one in 100,000 of the accesses is never missed.
class KeyCounts {
 public:
  using Row = std::pair<std::string_view, KeyUse>;  // the name is the database's byte, and the key

  void add(const access_log::Access& access) {
    using shm::AccessReport;
    if (access.kind >= AccessReport::kFlush) return;
    if (uses_.size() == kMaxCountedKeys) forget_half();
    name_.assign(1, static_cast<char>(access.database)).append(access.key);
    const auto [place, is_new] = uses_.try_emplace(name_);
    KeyUse& use = place->second;
    if (is_new) use.uncounted = most_forgotten_;
    const bool is_read = access.kind <= AccessReport::kMiss;
    reads_ += is_read;
    ++(is_read ? use.reads : use.writes);
    use.misses += access.kind == AccessReport::kMiss;
    if (access.kind == AccessReport::kHit || access.kind == AccessReport::kSet) {
      use.size = access.size;
    }
  }

  std::vector<Row> hottest(size_t limit) const {
    std::vector<Row> rows(uses_.begin(), uses_.end());
    std::ranges::sort(rows, {}, [](const Row& row) {
      return std::pair(~(row.second.reads + row.second.writes), row.first);
    });
    rows.resize(std::min(limit, rows.size()));
    return rows;
  }

  uint64_t reads() const { return reads_; }
  uint64_t most_forgotten() const { return most_forgotten_; }

 private:
  void forget_half() {
    std::vector<uint64_t> counts;
    counts.reserve(uses_.size());
    for (const auto& [name, use] : uses_) counts.push_back(use.most_accesses());
    const auto middle = counts.begin() + std::ssize(counts) / 2;
    std::ranges::nth_element(counts, middle);
    most_forgotten_ = *middle;
    std::erase_if(uses_, [&](const auto& each) { return each.second.most_accesses() <= *middle; });
  }

  StringMap<KeyUse> uses_;
  std::string name_;
  uint64_t reads_ = 0;
  uint64_t most_forgotten_ = 0;
};

// `all_reads` is what the reported reads would add up to with every key in the sample.
void print_hot_key(const Context& c, const KeyCounts::Row& row, uint64_t all_reads) {
  const auto& [name, use] = row;
  const int database = static_cast<unsigned char>(name.front());
  const double share =
      static_cast<double>(use.reads) / static_cast<double>(std::max<uint64_t>(all_reads, 1));
  if (!c.options.json) {
    return c.out.line(fmt::format(kHotKeyRow, use.reads, percent(share), use.misses, use.writes,
                                  use.size ? human_size(*use.size) : "-", database,
                                  quote(name.substr(1))));
  }
  JsonValue object;
  put_bytes(object, "key", name.substr(1));
  object["database"] = database;
  object["reads"] = use.reads;
  object["share"] = share;
  object["misses"] = use.misses;
  object["writes"] = use.writes;
  object["bytes"] = use.size ? JsonValue(*use.size) : JsonValue();
  c.out.line(to_text(object));
}

Outcome print_hot_keys(const Context& c, RecordingTerms terms, size_t limit) {
  Recorder recorder(c, terms);
  if (Outcome started = recorder.start(); !started) return started;
  KeyCounts counts;
  Outcome outcome = recorder.run([&](const access_log::Access& access) {
    counts.add(access);
    return true;
  });
  const access_log::Totals& totals = recorder.totals();
  // A lost report takes a read from its key, so it must not count in the whole either.
  const uint64_t all_reads = terms.one_in == 1
                                 ? counts.reads()
                                 : static_cast<uint64_t>(static_cast<double>(totals.reads) *
                                                         access_log::share_kept(totals));
  if (!c.options.json) {
    c.out.line(fmt::format(kHotKeyRow, "READS", "SHARE", "MISSES", "WRITES", "BYTES", "DB", "KEY"));
  }
  for (const KeyCounts::Row& row : counts.hottest(limit)) print_hot_key(c, row, all_reads);
  if (terms.one_in != 1) {
    outcome.add_line(
        fmt::format("Only one key in {} was watched, so there may be hotter ones.", terms.one_in));
  }
  if (counts.most_forgotten() != 0) {
    outcome.add_line(fmt::format("There were over {} keys, so a count may be up to {} too low.",
                                 kMaxCountedKeys, counts.most_forgotten()));
  }
  add_gaps(outcome, totals);
  return outcome;
}

}  // namespace

Action parse_hot_keys(Arguments& args) {
  RecordingTerms terms{.duration = std::chrono::seconds(5)};
  int64_t limit = 20;
  while (args.more()) {
    if (args.accept_option("limit")) {
      limit = args.integer("limit", 1, kMaxHotKeys);
    } else if (!terms.accept_duration(args, "for") && !terms.accept_sample(args)) {
      args.expect_end();
    }
  }
  return [=](const Context& c) { return print_hot_keys(c, terms, limit); };
}

}  // namespace larder::cli
