// Which records of the files are still in force at their end.
//
// Replaying them all would need more memory than the cache ever had: the snapshot is not one
// instant, and the journals hold keys that they go on to delete. So the journals are first read to
// find the last change to each key, while the segment is empty and its memory can be spared.
#pragma once

#include <optional>
#include <vector>

#include "daemon/persist/files.hpp"

namespace larder::persist {

class ReplayPlan {
 public:
  // Calls `visit` for each frame of a file.
  using Read = std::function<Result<>(const SavedFile& file, const disk::Reader::Visit& visit)>;

  // The index of keys takes at most about `memory`, and is freed before this returns. If the
  // keys need more, they are divided into parts by hash, and the files are read once for each
  // part. The finished plan takes a bit for each record, and 16 bytes for each key whose
  // deadline or members were changed.
  static Result<ReplayPlan> make(const Files& files, uint64_t memory, uint64_t seed,
                                 const Read& read);

  // How a key ends up.
  struct Outcome {
    int64_t deadline;
    uint16_t mebibytes;  // of a collection
  };
  // Must be called for each record of the files in turn. It gives an Outcome only for the record
  // that last gave its key a whole value, and for the snapshot's continuations of that record.
  std::optional<Outcome> next(const disk::Record& record, bool in_snapshot) {
    return (in_snapshot ? snapshot_ : journals_).next(record);
  }
  // Which table serves each database in the end.
  uint64_t order() const { return order_; }
  // How many members the journals' edits put or remove.
  uint64_t edits() const { return edits_; }

 private:
  class Planner;

  // What later records do to a key, short of replacing its value.
  struct Amendment {
    uint64_t record : 47;
    bool is_edited : 1;
    uint16_t mebibytes;  // if it is edited
    int64_t deadline;
  };
  static_assert(sizeof(Amendment) == 16);

  struct Verdicts {
    std::optional<Outcome> next(const disk::Record& record);

    std::vector<bool> superseded;       // by record; records past its end are not superseded
    std::vector<Amendment> amendments;  // in the order of their records
    uint64_t next_record = 0;
    size_t next_amendment = 0;
  };

  Verdicts snapshot_;
  Verdicts journals_;
  uint64_t order_ = shm::kInitialOrder;
  uint64_t edits_ = 0;
};

}  // namespace larder::persist
