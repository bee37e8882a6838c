#include "daemon/advise/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "daemon/store/partitions.hpp"

namespace larder::advise {
namespace {

bool has_errors(const Findings& findings) {
  return std::ranges::any_of(findings.rows, [&](auto& row) { return findings.error_of(row) > 0; });
}

// Rounded up, so that an error that is over the tolerance never looks as if it were within it.
std::string in_points(double error) {
  return error < 100 ? fmt::format("{:.1f}", std::ceil(10 * error) / 10) : "?";
}

std::string introduction(const Findings& findings, const Options& options) {
  const std::string need = fmt::format("Holding them all needs {}.\n", as_setting(findings.needed));
  if (findings.recording == nullptr) {
    return fmt::format(
        "{} requests for {} keys, with {}. {}", findings.requests, findings.keys,
        findings.has_sizes ? "sizes from the log" : "values of " + as_setting(options.value_size),
        need);
  }
  const access_log::Heading& heading = findings.recording->heading;
  return fmt::format(
      "{} reads in {:.1f} s{}, and {} keys{}. {}", findings.requests,
      static_cast<double>(findings.recording->totals.elapsed_ms) / 1000,
      heading.database ? fmt::format(" in database {}", *heading.database) : "", findings.keys,
      heading.one_in == 1 ? "" : fmt::format(" going by a sample of 1/{}", heading.one_in), need);
}

std::string table(const Findings& findings) {
  const bool shows_errors = has_errors(findings);
  std::string text = fmt::format("{:>10}{:>9}", "maxmemory", "of need");
  for (const config::Policy policy : kComparedPolicies) {
    text += fmt::format("{:>16}", config::name_of(policy));
  }
  if (shows_errors) text += fmt::format("{:>7}", "error");
  for (const Row& row : findings.rows) {
    text += fmt::format(
        "\n{:>10}{:>8.1f}%", as_setting(row.maxmemory),
        100.0 * static_cast<double>(row.maxmemory) / static_cast<double>(findings.needed));
    for (const uint64_t misses : row.misses) {
      const char* mark = misses == row.fewest_misses() ? "*" : "";
      text += fmt::format("{:>15}%", fmt::format("{}{:.2f}", mark, findings.percent(misses)));
    }
    if (shows_errors) text += fmt::format("{:>7}", in_points(findings.error_of(row)));
  }
  return text + '\n';
}

std::string floor_of(const Findings& findings) {
  const double floor = findings.percent(findings.floor);
  if (findings.recording == nullptr) {
    return fmt::format("Floor: {:.2f}% of requests are a key's first, and miss at any size.\n",
                       floor);
  }
  std::string text = fmt::format(
      "Floor: {:.2f}% of reads miss at any size, as their keys are new, expired or deleted.\n",
      floor);
  if (findings.held_before != 0) {
    text += fmt::format(
        "A replay starts empty, so {:.2f} points of that are keys that the real cache already "
        "had.\n",
        findings.percent(findings.held_before));
  }
  return text;
}

std::string present_of(const Findings& findings) {
  if (!findings.present) return "";
  std::string text = "Present setting: " + describe(*findings.present) + ".";
  if (findings.recording == nullptr) return text + '\n';
  text += fmt::format(" The real cache missed {:.2f}% during the recording.\n",
                      findings.percent(findings.recording->totals.misses));
  const access_log::Heading& heading = findings.recording->heading;
  const store::Databases limited{static_cast<uint32_t>(heading.own_limits)};
  if (heading.database && !limited.has(*heading.database)) {
    text += "This database has no limit of its own, so others may take a part of that size.\n";
  } else if (!heading.database && !limited.empty()) {
    text +=
        "Some databases have limits of their own, which the replay ignores; record each with "
        "-n.\n";
  }
  return text;
}

std::string doubts_about(const Findings& findings) {
  if (findings.recording == nullptr) return "";
  std::string text = access_log::describe_gaps(findings.recording->totals);
  if (findings.unseen > findings.needed / 10) {
    text += fmt::format("Large hot keys that are not in the sample may need up to {} more.\n",
                        as_setting(findings.unseen));
  }
  std::vector<std::string> sizes;
  for (const Row& row : findings.rows) {
    if (findings.error_of(row) > kToleratedError) sizes.push_back(as_setting(row.maxmemory));
  }
  if (sizes.empty()) return text;
  const access_log::Totals& totals = findings.recording->totals;
  const char* remedy = findings.gap_error < kToleratedError / 2
                           ? "record a larger share of the keys"
                       : 100 * (1 - share_kept(totals)) > findings.gap_error / 2
                           ? "record a smaller share of the keys, so that fewer reports are lost"
                           : "mend the clients named above, and record again";
  return text + fmt::format(
                    "The sample is too small at {}, where the figures may be over {} points "
                    "off;\n{}.\n",
                    sizes.size() == findings.rows.size() ? "every size"
                                                         : fmt::to_string(fmt::join(sizes, ", ")),
                    kToleratedError, remedy);
}

// What the recommended setting would do to the keys that the recording did not see.
std::string losses_under(const Findings& findings, const Recommendation& chosen) {
  std::string text;
  const uint64_t used =
      findings.recording != nullptr ? whole_megabytes(findings.recording->totals.used_memory) : 0;
  if (chosen.row->maxmemory < used) {
    text = fmt::format(
        "{} is in use, and the recording saw {} of keys; the size below would evict "
        "about {}.\n",
        as_setting(used), as_setting(findings.needed), as_setting(used - chosen.row->maxmemory));
  }
  const std::optional<config::Policy> policy =
      findings.present ? findings.present->policy : std::nullopt;
  if (policy && !config::name_of(*policy).starts_with("allkeys-")) {
    text += fmt::format(
        "The policy below evicts keys that {} keeps; take it only if every key can "
        "be made again.\n",
        config::name_of(*policy));
  }
  return text;
}

std::string recommendation_of(const Findings& findings) {
  const std::optional<Recommendation> chosen = recommend(findings);
  if (!chosen) {
    return findings.recording != nullptr
               ? "No read could have hit, so nothing can be recommended; record for longer.\n"
               : "No key comes twice, so no cache helps; check that the lines hold no time or "
                 "counter.\n";
  }
  return fmt::format(
      "{}{}{}: --maxmemory {} --maxmemory-policy {} ({:.2f}% misses)\n",
      losses_under(findings, *chosen),
      chosen->keeps_what_is_held
          ? "The recording is too short to show that a smaller cache would do; record for longer.\n"
          : "",
      is_guess(findings, *chosen) ? "Best guess" : "Recommended",
      as_setting(chosen->row->maxmemory), config::name_of(kComparedPolicies[chosen->policy]),
      findings.percent(chosen->row->fewest_misses()));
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

std::string describe(const Setting& setting) {
  const std::string size = as_setting(setting.maxmemory);
  return setting.policy ? fmt::format("{} {}", size, config::name_of(*setting.policy)) : size;
}

bool is_guess(const Findings& findings, const Recommendation& recommendation) {
  return findings.error_of(*recommendation.row) > kToleratedError;
}

std::string describe(const Findings& findings, const Options& options) {
  std::string text = fmt::format(
      "{}\nMiss ratios; * marks the best at each size{}:\n{}\n{}", introduction(findings, options),
      has_errors(findings) ? ", and the error is in percentage points" : "", table(findings),
      floor_of(findings));
  for (const Row& row : findings.rows) {
    if (row.refused == 0) continue;
    text += fmt::format("At {}, {} requests missed because the value was too large to store.\n",
                        as_setting(row.maxmemory), row.refused);
  }
  return text +
         "If every key has a TTL, each volatile-* policy acts as its allkeys-* twin;\n"
         "if the TTLs are equal, volatile-ttl acts as allkeys-lrm.\n\n" +
         present_of(findings) + doubts_about(findings) + recommendation_of(findings);
}

}  // namespace larder::advise
