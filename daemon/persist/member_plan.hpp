// Says which members in the files are still in force at the end of the files, as a ReplayPlan does
// for keys. A collection that is loaded by this plan only ever grows, so it never needs more memory
// than it has in the end.
#pragma once

#include "daemon/persist/replay_plan.hpp"

namespace larder::persist {

class MemberPlan {
 public:
  enum class Verdict {
    kLoad,
    kSkip,      // it is a removal, or a later edit supersedes it
    kLoadName,  // a hash's field whose value is set later; load the name now, to keep its place
  };

  // `edits` is how many edits the journals hold. As in ReplayPlan::make(), the index takes at most
  // about `memory`. The finished plan takes two bits for each member in the files.
  static Result<MemberPlan> make(const Files& files, uint64_t edits, uint64_t memory, uint64_t seed,
                                 const ReplayPlan::Read& read);

  // The members of the files' records are numbered from 0, through the snapshot and the journals.
  Verdict verdict(uint64_t number) const {
    if (number >= superseded_.size() || !superseded_[number]) return Verdict::kLoad;
    return keeps_place_[number] ? Verdict::kLoadName : Verdict::kSkip;
  }

 private:
  class Planner;

  std::vector<bool> superseded_;  // by member; members past its end are not superseded
  std::vector<bool> keeps_place_;
};

}  // namespace larder::persist
