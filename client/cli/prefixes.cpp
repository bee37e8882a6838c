// prefixes: keys and bytes by key prefix, in bounded memory.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "client/cli/activity.hpp"
#include "client/cli/command.hpp"
#include "client/cli/info.hpp"
#include "client/cli/json.hpp"

namespace larder::cli {
namespace {

constexpr size_t kMaxPrefixes = 100'000;
constexpr size_t kMaxPrefixSize = 256;

struct Grouping {
  std::string_view separator = ":";
  int64_t depth = 1;
  int64_t limit = 20;
  std::string_view pattern = "*";

  // Up to and with its last separator. Empty if the key has none.
  std::string_view prefix_of(std::string_view key) const {
    key = key.substr(0, kMaxPrefixSize);
    size_t size = 0;
    for (int64_t level = 0; level < depth; ++level) {
      const size_t found = key.find(separator, size);
      if (found == std::string_view::npos) break;
      size = found + separator.size();
    }
    return key.substr(0, size);
  }
};

struct Holding {
  uint64_t keys = 0;
  uint64_t bytes = 0;
  uint64_t keys_with_ttl = 0;

  void add(const Holding& more) {
    keys += more.keys;
    bytes += more.bytes;
    keys_with_ttl += more.keys_with_ttl;
  }
};

constexpr std::string_view kPrefixRow = "{:>12} {:>12} {:>10} {:>6}  {}";

// Without a prefix, it prints the row that sums up all the other prefixes.
void print_holding(const Context& c, std::optional<std::string_view> prefix, const Holding& holding,
                   uint64_t all_bytes) {
  if (c.options.json) {
    JsonValue row;
    put_bytes(row, "prefix", prefix);
    row["keys"] = holding.keys;
    row["keys_with_ttl"] = holding.keys_with_ttl;
    row["bytes"] = holding.bytes;
    return c.out.line(to_text(row));
  }
  std::string name = "(others)";
  if (prefix) name = prefix->empty() ? "(no prefix)" : quote(*prefix);
  const double share =
      static_cast<double>(holding.bytes) / static_cast<double>(std::max<uint64_t>(all_bytes, 1));
  c.out.line(fmt::format(kPrefixRow, holding.keys, holding.keys_with_ttl, human_size(holding.bytes),
                         percent(share), name));
}

Outcome print_prefixes(const Context& c, const Grouping& grouping) {
  std::map<std::string, Holding, std::less<>> by_prefix;
  Holding others;
  uint64_t all_bytes = 0;
  // Keys come in the order of their hashes, so a common prefix is met long before the table fills.
  const Status status = c.client.survey(grouping.pattern, [&](const larder_key_info& info) {
    const std::string_view prefix =
        grouping.prefix_of({static_cast<const char*>(info.key), info.key_len});
    auto found = by_prefix.find(prefix);
    if (found == by_prefix.end() && by_prefix.size() < kMaxPrefixes)
      found = by_prefix.emplace(prefix, Holding()).first;
    const Holding one{1, info.key_len + info.len, info.deadline_ms != LARDER_NO_TTL ? 1U : 0U};
    (found != by_prefix.end() ? found->second : others).add(one);
    all_bytes += one.bytes;
  });
  if (!status) return status;
  const bool overflowed = others.keys != 0;

  std::vector<std::pair<std::string_view, Holding>> rows(by_prefix.begin(), by_prefix.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.bytes; });
  for (; std::ssize(rows) > grouping.limit; rows.pop_back()) others.add(rows.back().second);
  if (!c.options.json)
    c.out.line(fmt::format(kPrefixRow, "KEYS", "WITH TTL", "BYTES", "SHARE", "PREFIX"));
  for (const auto& [prefix, holding] : rows) print_holding(c, prefix, holding, all_bytes);
  if (others.keys != 0) print_holding(c, std::nullopt, others, all_bytes);
  Outcome outcome;
  const Upstreams upstreams = upstreams_in(parse_info(*c.client.info("upstream")));
  if (upstreams.transparent[c.options.database.value_or(0)])
    outcome.add_line("these are this host's copies, not all of the upstream's keys");
  if (overflowed) {
    outcome.add_line(fmt::format(
        "only the first {} prefixes were ranked; try a lower --depth, or --match", kMaxPrefixes));
  }
  return outcome;
}

}  // namespace

Action parse_prefixes(Arguments& args) {
  Grouping grouping;
  while (args.more()) {
    if (args.accept_option("separator")) {
      grouping.separator = args.word("separator");
      if (grouping.separator.empty()) args.fail("the separator is empty");
    } else if (args.accept_option("depth")) {
      grouping.depth = args.integer("depth", 1, kMaxPrefixSize);
    } else if (args.accept_option("limit")) {
      grouping.limit = args.integer("limit", 1, kMaxPrefixes);
    } else if (args.accept_option("match")) {
      grouping.pattern = args.word("pattern");
    } else {
      args.expect_end();
    }
  }
  return [=](const Context& c) { return print_prefixes(c, grouping); };
}

}  // namespace larder::cli
