#include "daemon/advise/findings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/progress_bar.hpp"
#include "daemon/advise/report.hpp"
#include "daemon/advise/sample.hpp"

namespace larder::advise {
namespace {

std::optional<Setting> present_setting(const Trace& trace, const Options& options) {
  Setting present;
  if (trace.recording) {
    const access_log::Heading& heading = trace.recording->heading;
    const Result<config::Policy> policy = parse_policy(heading.policy);
    present = {heading.maxmemory, policy ? std::optional(*policy) : std::nullopt};
  }
  if (options.maxmemory) present.maxmemory = *options.maxmemory;
  if (options.policy) present.policy = options.policy;
  return present.maxmemory >= config::kMinMaxmemory ? std::optional(present) : std::nullopt;
}

// `one_in` keys are replayed, so a replay takes that much less memory than its size says.
Result<std::vector<uint64_t>> choose_sizes(std::vector<uint64_t> sizes, const Findings& findings,
                                           uint64_t one_in) {
  const uint64_t limit =
      std::min(whole_megabytes(machine_memory() / 2) * one_in, config::kMaxMaxmemory);
  if (sizes.empty()) {
    for (const int percent : {1, 2, 5, 10, 25, 50, 75, 100}) {
      sizes.push_back(
          whole_megabytes(std::min(findings.needed + findings.unseen, limit) * percent / 100));
    }
  }
  if (findings.present) sizes.push_back(findings.present->maxmemory);
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  if (std::min(sizes.back(), findings.needed) <= limit) return sizes;
  return Error{
      fmt::format("a replay may fill {}, half of this machine's memory; lower --sizes or "
                  "--maxmemory, or record fewer keys with --sample",
                  as_setting(limit / one_in))};
}

// A tie goes to the policy that does best over all sizes.
size_t best_policy(const Findings& findings, const Row& row) {
  std::array<std::pair<uint64_t, uint64_t>, kComparedPolicies.size()> scores{};
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i].first = row.misses[i];
    for (const Row& each : findings.rows) scores[i].second += each.misses[i];
  }
  return std::ranges::min_element(scores) - scores.begin();
}

}  // namespace

uint64_t machine_memory() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

Result<Findings> compare(const Trace& trace, const Options& options) {
  const Result<Footprint> footprint = measure(trace);
  if (!footprint) return footprint.error();
  const Sample sample(trace, *footprint);
  Findings findings{.requests = sample.all_reads(),
                    .keys = trace.entries.size() * trace.one_in(),
                    .floor = sample.all_misses(footprint->floor),
                    .has_sizes = trace.has_sizes,
                    .needed = whole_megabytes(sample.needed_by_all()),
                    .present = present_setting(trace, options)};
  if (trace.recording) {
    findings.recording = &*trace.recording;
    findings.held_before = sample.scale_up(trace.recording->held_before);
    findings.unseen = sample.unseen_bytes() >> 20 << 20;
    findings.gap_error = sample.gap_error();
  }
  const auto sizes = choose_sizes(options.sizes, findings, trace.one_in());
  if (!sizes) return sizes.error();

  ProgressBar bar("Replaying");
  const auto replays = static_cast<double>(sizes->size() * kComparedPolicies.size());
  int done = 0;
  for (const uint64_t size : *sizes) {
    Row row{.maxmemory = size};
    for (size_t i = 0; i < kComparedPolicies.size(); ++i, ++done) {
      const Result<Sample::Estimate> estimate =
          sample.estimate(kComparedPolicies[i], size, options.rate,
                          [&](double share) { bar.show((done + share) / replays); });
      if (!estimate) return estimate.error();
      row.misses[i] = estimate->misses;
      if (i == 0) row.refused = estimate->refused;
      row.sampling_error = std::max(row.sampling_error, estimate->error);
    }
    findings.rows.push_back(row);
  }
  return findings;
}

std::optional<Recommendation> recommend(const Findings& findings) {
  if (findings.floor == findings.requests) return std::nullopt;
  const std::vector<Row>& rows = findings.rows;
  const uint64_t one_point = findings.requests / 100;
  const uint64_t lowest = std::ranges::min(rows, {}, &Row::fewest_misses).fewest_misses();
  const uint64_t tolerated = lowest + std::max(lowest / 4, one_point);
  auto row =
      std::ranges::find_if(rows, [&](auto& each) { return each.fewest_misses() <= tolerated; });

  // The real cache had hits that no replay can have, on keys that it stored before the recording.
  // A smaller one might lose them all, and the table cannot show that.
  const uint64_t held =
      findings.held_before > one_point && findings.present
          ? std::min(findings.recording->totals.used_memory, findings.present->maxmemory)
          : 0;
  const bool keeps_what_is_held = row->maxmemory < held;
  while (row->maxmemory < held) ++row;
  return Recommendation{&*row, best_policy(findings, *row), keeps_what_is_held};
}

}  // namespace larder::advise
