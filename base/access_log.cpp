#include "base/access_log.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>

#include "base/text.hpp"

namespace larder::access_log {
namespace {

using shm::AccessReport;

constexpr int64_t kVersion = 1;
// Far beyond any real count, time or TTL, and small enough that a few can be added up.
constexpr int64_t kMaxLoggedNumber = int64_t{1} << 60;

// By AccessReport::Kind.
constexpr std::array<std::string_view, AccessReport::kSwap + 1> kKindNames = {
    "hit", "miss", "set", "expire", "delete", "flush", "swap"};

constexpr auto kTotalsFields = std::to_array<std::pair<std::string_view, uint64_t Totals::*>>({
    {"elapsed-ms", &Totals::elapsed_ms},
    {"reads", &Totals::reads},
    {"misses", &Totals::misses},
    {"hit-bytes", &Totals::hit_bytes},
    {"used-memory", &Totals::used_memory},
    {"reports", &Totals::reports},
    {"lost", &Totals::lost},
    {"old-clients", &Totals::old_clients},
    {"unreported-reads", &Totals::unreported_reads},
    {"garbled-clients", &Totals::garbled_clients},
    {"refused-clients", &Totals::refused_clients},
    {"cut-short", &Totals::cut_short},
});

std::optional<int64_t> number_up_to(int64_t most, std::string_view digits) {
  const std::optional<int64_t> number = parse_integer(digits);
  return number && *number >= 0 && *number <= most ? number : std::nullopt;
}

// The words NAME=VALUE of one line. It remembers the first that is missing or wrong.
class NamedFields {
 public:
  explicit NamedFields(std::string_view line) : words_(split_words(line)) {}

  std::string_view text(std::string_view name) {
    const std::string start = fmt::format("{}=", name);
    for (const std::string_view word : words_) {
      if (word.starts_with(start)) return word.substr(start.size());
    }
    reject(name);
    return {};
  }

  int64_t number(std::string_view name, int64_t least = 0, int64_t most = kMaxLoggedNumber) {
    const std::optional<int64_t> number = number_up_to(most, text(name));
    if (number && *number >= least) return *number;
    reject(name);
    return least;
  }

  template <class T>
  Result<T> unless_wrong(T value) const {
    if (wrong_.empty()) return value;
    return Error{fmt::format("has no valid {}=; record the log again", wrong_)};
  }

 private:
  void reject(std::string_view name) {
    if (wrong_.empty()) wrong_ = name;
  }

  std::vector<std::string_view> words_;
  std::string_view wrong_;
};

}  // namespace

std::string format(const Heading& heading, int64_t started_unix_ms) {
  return fmt::format(
      "{}version={} started={} one-in={} database={} maxmemory={} maxmemory-policy={} "
      "own-limits={}\n",
      kHeadingStart, kVersion, utc_time(started_unix_ms), heading.one_in,
      heading.database ? std::to_string(*heading.database) : "all", heading.maxmemory,
      heading.policy, heading.own_limits);
}

std::string format(const Access& access) {
  return fmt::format(FMT_COMPILE("{} {} {} {} {} {}\n"), access.time_us, kKindNames[access.kind],
                     access.database, access.size,
                     access.ttl_ms ? std::to_string(*access.ttl_ms) : "-", quote(access.key));
}

std::string format(const Totals& totals) {
  std::string line(kTotalsStart);
  for (const auto& [name, field] : kTotalsFields) {
    line += fmt::format("{}={} ", name, totals.*field);
  }
  line.back() = '\n';
  return line;
}

Result<Heading> parse_heading(std::string_view line) {
  NamedFields fields(line);
  if (fields.number("version") > kVersion) {
    return Error{"begins a recording of a newer format; upgrade larder-advise"};
  }
  Heading heading;
  heading.one_in = fields.number("one-in", 1, shm::KeySample::kMaxOneIn);
  if (fields.text("database") != "all") {
    heading.database = static_cast<int>(fields.number("database", 0, shm::kDatabases - 1));
  }
  heading.maxmemory = fields.number("maxmemory", 0, shm::kMaxSegmentSize);
  heading.policy = fields.text("maxmemory-policy");
  heading.own_limits = fields.number("own-limits", 0, (1 << shm::kDatabases) - 1);
  return fields.unless_wrong(heading);
}

Result<Access> parse_access(std::string_view line) {
  const auto malformed = [line] {
    return Error{fmt::format("({}) is not TIME KIND DATABASE SIZE TTL \"KEY\"; mend or remove it",
                             quote(line.substr(0, 64)))};
  };
  const size_t key_start = std::min(line.find('"'), line.size());
  const std::vector<std::string_view> words = split_words(line.substr(0, key_start));
  if (words.size() != 5) return malformed();
  const auto* name = std::ranges::find(kKindNames, words[1]);
  const auto kind = static_cast<AccessReport::Kind>(name - kKindNames.begin());
  const auto time_us = number_up_to(kMaxLoggedNumber, words[0]);
  const auto database = number_up_to(shm::kDatabases - 1, words[2]);
  const auto size = number_up_to(
      kind == AccessReport::kSwap ? shm::kDatabases - 1 : shm::kMaxValueSize, words[3]);
  const auto ttl_ms = number_up_to(INT64_MAX, words[4]);
  std::optional<std::string> key = unquote(line.substr(key_start));
  if (!time_us || name == kKindNames.end() || !database || !size || (!ttl_ms && words[4] != "-") ||
      !key || key->size() > shm::kMaxKeySize) {
    return malformed();
  }
  return Access{.time_us = *time_us,
                .kind = kind,
                .database = static_cast<int>(*database),
                .size = static_cast<uint32_t>(*size),
                .ttl_ms = ttl_ms < kMaxLoggedNumber ? ttl_ms : std::nullopt,
                .key = std::move(*key)};
}

Result<Totals> parse_totals(std::string_view line) {
  NamedFields fields(line);
  Totals totals;
  for (const auto& [name, field] : kTotalsFields) totals.*field = fields.number(name);
  return fields.unless_wrong(totals);
}

double share_kept(const Totals& totals) {
  if (totals.lost == 0) return 1;
  return static_cast<double>(totals.reports) / static_cast<double>(totals.reports + totals.lost);
}

std::string describe_gaps(const Totals& totals) {
  std::string text;
  if (totals.lost != 0) {
    text += fmt::format(
        "{} of {} reports were lost, because they came faster than they were "
        "collected.\n",
        totals.lost, totals.lost + totals.reports);
  }
  if (totals.old_clients != 0) {
    text += fmt::format(
        "{} reads are missing: {} of the attached clients had a liblarder too old "
        "to report them.\n",
        totals.unreported_reads, totals.old_clients);
  }
  if (totals.garbled_clients != 0) {
    text += fmt::format(
        "Reads are missing: {} of the clients sent garbled reports, and larderd's "
        "log names them.\n",
        totals.garbled_clients);
  }
  if (totals.refused_clients != 0) {
    text += fmt::format(
        "Reads may be missing: larderd has refused {} connections, whose threads "
        "can read unseen. Raise maxclients, restart them, and run config "
        "resetstat.\n",
        totals.refused_clients);
  }
  if (totals.cut_short != 0) text += "The recording was cut short, and lacks its last reports.\n";
  return text;
}

}  // namespace larder::access_log
