// Which members in the files are still in force at their end: for members, what a ReplayPlan is for
// keys. A collection that is loaded by it only ever grows, so it never needs more memory than it
// has in the end.
#pragma once

#include "daemon/persist/replay_plan.hpp"

namespace larder::persist {

class MemberPlan {
 public:
  enum class Verdict {
    kLoad,
    kSkip,      // it is a removal, or a later edit has the last word
    kLoadName,  // a hash's field gets another value later, but has its place in the order from here
  };

  // The journals have `edits` edits. As in ReplayPlan::make(), the index takes about `memory` at
  // most. What remains is two bits for each member in the files.
  static Result<MemberPlan> make(const Files& files, uint64_t edits, uint64_t memory, uint64_t seed,
                                 const ReplayPlan::Read& read);

  // The members of the files' records are numbered from 0, through the snapshot and the journals.
  Verdict verdict(uint64_t number) const {
    if (number >= superseded_.size() || !superseded_[number]) return Verdict::kLoad;
    return keeps_place_[number] ? Verdict::kLoadName : Verdict::kSkip;
  }

 private:
  class Planner;

  std::vector<bool> superseded_;  // those beyond it are not
  std::vector<bool> keeps_place_;
};

}  // namespace larder::persist
