// What the accesses to one key in N say about all keys, and how far that may be off.
//
// A cache of 1/N the size, given 1/N of the keys, has about 1/N of the misses. Those are scaled up
// and divided by the true number of reads, which the recording has counted. So a hot key, which has
// many reads and few misses, changes little whether it falls in the sample or not.
#pragma once

#include "daemon/advise/replay.hpp"

namespace larder::advise {

// A key log, or a recording of every key, is a sample of one in one and has no error.
class Sample {
 public:
  struct Estimate {
    uint64_t misses = 0;
    uint64_t refused = 0;
    double error = 0;  // in percentage points; infinite if the sample cannot even tell that
  };

  Sample(const Trace& trace, const Footprint& footprint);

  uint64_t all_reads() const { return all_reads_; }
  uint64_t needed_by_all() const;
  // How much memory hot keys may take that are unlike any in the sample, and so not in that need.
  uint64_t unseen_bytes() const { return unseen_bytes_; }
  // From a number of the sample's reads to the number among all reads.
  uint64_t scale_up(uint64_t reads) const;
  // The same for its misses, which also takes account of having too many reads or too few.
  uint64_t all_misses(const Tally& tally) const;

  // For a cache of all keys with this maxmemory. The arguments are those of replay().
  Result<Estimate> estimate(config::Policy policy, uint64_t maxmemory, int64_t rate,
                            const std::function<void(double)>& progress) const;
  // In points: how much the reads that were lost, or never reported, could change any ratio.
  double gap_error() const;

 private:
  double points(double sampled_reads) const;
  // How many fewer reads the sample has than its share.
  double missing_reads() const;
  double misses_per_missing_read(const Tally& tally) const;
  uint64_t bound_unseen_bytes() const;
  double size_uncertainty(double bytes) const;
  double unsampled_misses_error() const;

  const Trace& trace_;
  const Footprint footprint_;
  const double one_in_;
  const uint64_t all_reads_;
  const double reads_per_report_;
  double mean_charge_ = 0;      // of a stored key
  double weighted_charge_ = 0;  // the same, with each key weighted by its charge
  const uint64_t unseen_bytes_ = bound_unseen_bytes();
};

}  // namespace larder::advise
