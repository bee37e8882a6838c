#include "daemon/advise/report.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace larder::advise {
namespace {

uint64_t fewest_misses(const Row& row) {
  return std::ranges::min(row.tallies, {}, &Tally::misses).misses;
}

// A tie goes to the policy that does best over all sizes.
config::Policy best_policy(const Findings& findings, const Row& row) {
  std::array<std::pair<uint64_t, uint64_t>, kComparedPolicies.size()> scores{};
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i].first = row.tallies[i].misses;
    for (const Row& each : findings.rows) scores[i].second += each.tallies[i].misses;
  }
  return kComparedPolicies[std::ranges::min_element(scores) - scores.begin()];
}

std::string recommendation(const Findings& findings) {
  if (findings.keys == findings.requests) {
    return "No key comes twice, so no cache helps; check that the lines hold no time or counter.\n";
  }
  const uint64_t lowest = fewest_misses(std::ranges::min(findings.rows, {}, fewest_misses));
  const uint64_t tolerated = lowest + std::max(lowest / 4, findings.requests / 100);
  const Row& row = *std::ranges::find_if(
      findings.rows, [&](const Row& each) { return fewest_misses(each) <= tolerated; });
  return fmt::format("Recommended: --maxmemory {} --maxmemory-policy {} ({:.2f}% misses)\n",
                     as_setting(row.maxmemory), config::name_of(best_policy(findings, row)),
                     findings.percent(fewest_misses(row)));
}

std::string table(const Findings& findings) {
  std::string text = fmt::format("{:>10}{:>9}", "maxmemory", "of need");
  for (const config::Policy policy : kComparedPolicies) {
    text += fmt::format("{:>16}", config::name_of(policy));
  }
  for (const Row& row : findings.rows) {
    text += fmt::format(
        "\n{:>10}{:>8.1f}%", as_setting(row.maxmemory),
        100.0 * static_cast<double>(row.maxmemory) / static_cast<double>(findings.needed));
    for (const Tally& tally : row.tallies) {
      const char* mark = tally.misses == fewest_misses(row) ? "*" : "";
      text += fmt::format("{:>15}%", fmt::format("{}{:.2f}", mark, findings.percent(tally.misses)));
    }
  }
  return text + '\n';
}

}  // namespace

std::string as_setting(uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, "gb"}, {20, "mb"}, {10, "kb"}}) {
    if (bytes != 0 && bytes >> shift << shift == bytes) {
      return fmt::format("{}{}", bytes >> shift, unit);
    }
  }
  return fmt::format("{}b", bytes);
}

std::string describe(const Findings& findings, const Options& options) {
  std::string text = fmt::format(
      "{} requests for {} keys, with {}. Holding them all needs {}.\n\n"
      "Miss ratios; * marks the best at each size:\n{}\n"
      "Floor: {:.2f}% of requests are a key's first, and miss at any size.\n",
      findings.requests, findings.keys,
      findings.has_sizes ? "sizes from the log" : "values of " + as_setting(options.value_size),
      as_setting(findings.needed), table(findings), findings.percent(findings.keys));
  for (const Row& row : findings.rows) {
    if (const uint64_t refused = row.tallies.front().refused) {
      text += fmt::format("At {}, {} requests missed because the value was too large to store.\n",
                          as_setting(row.maxmemory), refused);
    }
  }
  return text +
         "If every key has a TTL, each volatile-* policy acts as its allkeys-* twin;\n"
         "if the TTLs are equal, volatile-ttl acts as allkeys-lrm.\n\n" +
         recommendation(findings);
}

}  // namespace larder::advise
