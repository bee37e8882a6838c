#include "daemon/advise/sample.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "daemon/store/items.hpp"

namespace larder::advise {
namespace {

// An error is given as this many standard deviations.
constexpr double kDeviations = 3;
// The spread among fewer keys than this says too little about the keys that were not drawn.
constexpr size_t kFewestKeys = 100;
// Beyond this, the scaled cache holds so few keys that it no longer behaves like a large one.
constexpr double kMaxSizeUncertainty = 0.5;
// What a large table takes for each key. A small one has the room already, in its first page.
constexpr double kTableBytesPerKey = 12;
// A sample of 1/N draws none of 6 N keys only one time in 400.
constexpr double kMostUnseenKeysPerN = 6;
constexpr double kUnknown = std::numeric_limits<double>::infinity();

double real(uint64_t count) { return static_cast<double>(count); }

}  // namespace

Sample::Sample(const Trace& trace, const Footprint& footprint)
    : trace_(trace),
      footprint_(footprint),
      one_in_(real(trace.one_in())),
      all_reads_(trace.recording ? trace.recording->totals.reads : trace.requests.size()),
      reads_per_report_(trace.recording ? one_in_ / share_kept(trace.recording->totals) : 1) {
  double keys = 0;
  double sum = 0;
  double squares = 0;
  for (const Trace::Entry& entry : trace.entries) {
    if (!entry.is_stored) continue;
    const double charge = real(store::item_charge(entry.key.size() + entry.value_size));
    keys += 1;
    sum += charge;
    squares += charge * charge;
  }
  mean_charge_ = sum / std::max(keys, 1.0);
  weighted_charge_ = squares / std::max(sum, 1.0);
}

uint64_t Sample::needed_by_all() const {
  // A write sets room aside for the tables to grow.
  return footprint_.fixed + footprint_.keys * trace_.one_in() + 3 * shm::kPageSize;
}

uint64_t Sample::scale_up(uint64_t reads) const {
  return std::llround(std::min(real(reads) * reads_per_report_, real(all_reads_)));
}

double Sample::missing_reads() const {
  if (trace_.one_in() == 1) return 0;
  return real(all_reads_) / reads_per_report_ - real(trace_.recording.value().reads);
}

// A sample that lacks a few reads by chance also lacks their misses: this many for each, going by
// its own keys. But if it lacks more than chance among such keys explains, the reads belong to far
// hotter keys, which hardly miss.
double Sample::misses_per_missing_read(const Tally& tally) const {
  const double by_chance = kDeviations * std::sqrt(tally.reads_squared * (1 - 1 / one_in_));
  return std::abs(missing_reads()) < by_chance ? tally.misses_by_reads / tally.reads_squared : 0;
}

uint64_t Sample::all_misses(const Tally& tally) const {
  const double correction = missing_reads() * misses_per_missing_read(tally);
  const double misses = (real(tally.misses) + correction) * reads_per_report_;
  return std::llround(std::clamp(misses, 0.0, real(all_reads_)));
}

double Sample::points(double sampled_reads) const {
  return 100 * sampled_reads * reads_per_report_ / real(all_reads_);
}

// A few large hot keys can fill a cache and yet leave no trace in a sample. But the recording has
// added up the sizes of all hits. If the sample lacks more of those bytes than chance explains,
// there are such keys, and the bytes for each missing read say how large they are.
uint64_t Sample::bound_unseen_bytes() const {
  if (trace_.one_in() == 1) return 0;
  const Recording& recording = trace_.recording.value();
  std::vector<double> by_key(trace_.entries.size());
  for (const Step& step : recording.steps) {
    if (step.kind == shm::AccessReport::kHit) by_key[step.entry] += step.size;
  }
  const double missing = real(recording.totals.hit_bytes) / reads_per_report_ -
                         std::reduce(by_key.begin(), by_key.end());
  const double squares = std::inner_product(by_key.begin(), by_key.end(), by_key.begin(), 0.0);
  if (missing <= kDeviations * std::sqrt(squares)) return 0;
  const double each = missing / std::max(missing_reads(), 1 / one_in_);
  return std::llround(std::min({kMostUnseenKeysPerN * one_in_ * each, missing * reads_per_report_,
                                real(recording.totals.used_memory)}));
}

// The keys that compete for a scaled cache of `bytes` are by chance more or fewer than their share,
// which is as if the cache were smaller or larger. This gives by how much, as a part of its size.
double Sample::size_uncertainty(double bytes) const {
  const double by_chance = kDeviations * std::sqrt(weighted_charge_ / bytes * (1 - 1 / one_in_));
  const double table = kTableBytesPerKey * bytes / std::max(mean_charge_, 1.0);
  return std::hypot(by_chance, real(unseen_bytes_) / one_in_ / bytes) +
         std::min(table, real(shm::kPageSize)) / bytes;
}

// A hot key that keeps missing leaves no trace in a sample that lacks it. But the recording has
// counted all real misses, so the sample can be tested on those.
double Sample::unsampled_misses_error() const {
  const Recording& recording = trace_.recording.value();
  return std::abs(points(real(recording.misses)) -
                  100 * real(recording.totals.misses) / real(all_reads_));
}

Result<Sample::Estimate> Sample::estimate(config::Policy policy, uint64_t maxmemory, int64_t rate,
                                          const std::function<void(double)>& progress) const {
  if (trace_.one_in() == 1) {
    const Result<Tally> tally = replay(trace_, policy, maxmemory, rate, progress);
    if (!tally) return tally.error();
    return Estimate{.misses = all_misses(*tally), .refused = scale_up(tally->refused)};
  }
  // Empty tables take as much room in the scaled cache as in the real one.
  const double bytes = std::max(real(maxmemory) - real(footprint_.fixed), one_in_) / one_in_;
  const double uncertainty = size_uncertainty(bytes);
  const double change = std::min(uncertainty, kMaxSizeUncertainty);
  const std::array factors = {1.0, 1 - change, 1 + change};
  std::array<Tally, factors.size()> tallies;
  for (size_t i = 0; i < factors.size(); ++i) {
    const Result<Tally> tally =
        replay(trace_, policy, footprint_.fixed + std::llround(bytes * factors[i]), rate,
               [&](double share) { progress((real(i) + share) / factors.size()); });
    if (!tally) return tally.error();
    tallies[i] = *tally;
  }
  const auto& [middle, smaller, larger] = tallies;
  Estimate estimate{.misses = all_misses(middle), .error = kUnknown};
  if (uncertainty > kMaxSizeUncertainty || trace_.entries.size() < kFewestKeys) return estimate;

  // Each key is drawn or not with all its misses, so the variance is a sum of squares: of how far
  // each key's misses are from what its reads account for.
  const double slope = misses_per_missing_read(middle);
  const double explained = slope * middle.misses_by_reads;
  const double variance = std::max(middle.misses_squared - explained, 0.0) * (1 - 1 / one_in_);
  const double by_keys = kDeviations * std::sqrt(variance);
  const double by_size = std::max(std::abs(real(smaller.misses) - real(middle.misses)),
                                  std::abs(real(larger.misses) - real(middle.misses)));
  // The whole correction counts too, since the missing reads may yet belong to a hot key.
  const double by_chance = std::hypot(by_keys, by_size, slope * missing_reads());
  // A value that does not fit the scaled cache may well fit the real one.
  estimate.error = std::max(points(by_chance + real(middle.refused)), unsampled_misses_error());
  return estimate;
}

double Sample::gap_error() const {
  const access_log::Totals& totals = trace_.recording.value().totals;
  // Nothing is known of how much such clients read.
  if (totals.garbled_clients != 0 || totals.refused_clients != 0) return kUnknown;
  const double unreported = real(totals.unreported_reads);
  return 100 * (1 - share_kept(totals) + unreported / (unreported + real(all_reads_)));
}

}  // namespace larder::advise
