#include "config/database.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "config/redis_conf.hpp"
#include "config/setting_table.hpp"
#include "config/values.hpp"
#include "shm/segment.hpp"

namespace larder::config {
namespace {

// As a setting would be written, and exact, so that the figures in a message add up.
std::string exact_size(uint64_t bytes) {
  return bytes % (1 << 20) == 0 ? fmt::format("{}mb", bytes >> 20) : fmt::format("{} bytes", bytes);
}

Result<uint64_t> parse_database_size(std::string_view text) {
  Result<uint64_t> bytes = parse_size(text);
  if (!bytes || (*bytes >= kMinMaxmemory && *bytes <= kMaxMaxmemory)) return bytes;
  return Error{fmt::format("is too {}; give {}mb to {}gb with its unit{}",
                           *bytes < kMinMaxmemory ? "small" : "large", kMinMaxmemory >> 20,
                           kMaxMaxmemory >> 30,
                           *bytes == 0 ? ", or remove the table to have no limit" : "")};
}

Result<> check_sum(const Settings& settings, uint64_t maxmemory) {
  const uint64_t sum = memory_set_aside(settings);
  const uint64_t for_others = settings.databases.size() < shm::kDatabases ? kMinMaxmemory : 0;
  if (sum + for_others <= maxmemory) return {};
  std::vector<std::string> terms;
  for (const DatabaseLimit& each : settings.databases) {
    terms.push_back(fmt::format("{} for database {}", exact_size(each.maxmemory), each.number));
  }
  const std::string_view origin = !settings.maxmemory        ? " (it is not set)"
                                  : *settings.maxmemory == 0 ? " (it is 0, for all that fits)"
                                                             : "";
  return Error{fmt::format(
      "the [[database]] limits add up to {} ({}){}, but maxmemory is {}{}; lower them, or raise "
      "maxmemory to at least {}",
      exact_size(sum), fmt::join(terms, " + "),
      for_others == 0 ? "" : " and the other databases need " + exact_size(for_others),
      exact_size(maxmemory), origin, exact_size(sum + for_others))};
}

// Clients follow one kind of access word for the whole segment.
Result<> check_policies(const Settings& settings) {
  Policy first = settings.maxmemory_policy;
  std::string first_owner = "the top-level maxmemory-policy";
  for (const DatabaseLimit& each : settings.databases) {
    const std::optional<shm::AccessKind> kind = access_kind_of(each.maxmemory_policy);
    const std::string owner = fmt::format("database {}'s", each.number);
    if (!access_kind_of(first)) {
      first = each.maxmemory_policy;
      first_owner = owner;
    } else if (kind && kind != access_kind_of(first)) {
      return Error{fmt::format(
          "{} {} and {} {} cannot run together, because clients track the use of keys in one way "
          "for all databases; choose both from one of lru, lfu, lrm and s3fifo, or make either "
          "noeviction, allkeys-random, volatile-random or volatile-ttl",
          first_owner, name_of(first), owner, name_of(each.maxmemory_policy))};
    }
  }
  return {};
}

}  // namespace

std::span<const std::string_view> database_keys() {
  static constexpr auto kKeys =
      std::to_array<std::string_view>({"number", "maxmemory", "maxmemory-policy"});
  return kKeys;
}

std::string explain_unknown_database_key(std::string_view name) {
  const std::string key = canonical(name);
  const std::string unknown = "[[database]] has no key " + echo(name);
  if (matches_any("database db id index name", key)) {
    return unknown + "; say which database it is with number, such as number = 1";
  }
  if (std::ranges::count(upstream_keys(), key) != 0) {
    return unknown + "; that belongs below a line that says [[upstream]]";
  }
  if (const auto near = nearest(key, database_keys())) {
    return fmt::format("{}; the nearest is {}", unknown, *near);
  }
  return fmt::format("{}; its keys are {}", unknown, fmt::join(database_keys(), ", "));
}

Result<DatabaseLimit> parse_database(const std::map<std::string, std::string>& table) {
  if (!table.contains("number")) {
    return Error{"has no number; add the database that it limits, such as number = 1"};
  }
  if (!table.contains("maxmemory")) {
    return Error{"has no maxmemory; add the most that it may take, such as maxmemory = \"64mb\""};
  }
  const auto bad_value = [&](const std::string& key, const Error& error) {
    return Error{fmt::format("{}: {} {}", key, echo(table.at(key)), error.message)};
  };
  const Result<int64_t> number = parse_whole(table.at("number"), 0, shm::kDatabases - 1);
  if (!number) return bad_value("number", number.error());
  const Result<uint64_t> bytes = parse_database_size(table.at("maxmemory"));
  if (!bytes) return bad_value("maxmemory", bytes.error());

  DatabaseLimit limit{.number = static_cast<int>(*number),
                      .maxmemory = *bytes,
                      .inherits_policy = !table.contains("maxmemory-policy")};
  if (limit.inherits_policy) return limit;
  const Result<Policy> policy = parse_policy(table.at("maxmemory-policy"));
  if (!policy) return bad_value("maxmemory-policy", policy.error());
  limit.maxmemory_policy = *policy;
  return limit;
}

void inherit_policy(Settings& settings) {
  for (DatabaseLimit& each : settings.databases) {
    if (each.inherits_policy) each.maxmemory_policy = settings.maxmemory_policy;
  }
}

const DatabaseLimit* limit_of(const Settings& settings, int database) {
  const auto found = std::ranges::find(settings.databases, database, &DatabaseLimit::number);
  return found == settings.databases.end() ? nullptr : &*found;
}

Policy policy_of(const Settings& settings, int database) {
  const DatabaseLimit* limit = limit_of(settings, database);
  return limit != nullptr ? limit->maxmemory_policy : settings.maxmemory_policy;
}

uint64_t memory_set_aside(const Settings& settings) {
  uint64_t sum = 0;
  for (const DatabaseLimit& each : settings.databases) sum += each.maxmemory;
  return sum;
}

Result<> check_databases(const Settings& settings, uint64_t maxmemory) {
  if (settings.databases.empty()) return {};
  if (Result<> fits = check_sum(settings, maxmemory); !fits) return fits;
  return check_policies(settings);
}

}  // namespace larder::config
