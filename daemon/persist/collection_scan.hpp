#pragma once

#include <string>
#include <vector>

#include "disk/members.hpp"
#include "shm/collection_reader.hpp"

namespace larder::persist {

// Turns one collection into records, leaf by leaf, while writes to it go on. A member that is there
// throughout is recorded with a value that it held meanwhile.
class CollectionScan {
 public:
  explicit CollectionScan(const shm::ItemView& head);

  // About how much memory the item takes in the segment, with its parts. If `head` is garbage,
  // so is the result.
  static uint64_t memory_of(const shm::ItemView& head);

  // Whether `head` is still the large collection that the scan began with.
  bool is_of(const shm::ItemView& head) const;
  // Appends a record with the next members. It stops once the frame has grown to `frame_end`, or
  // when the visit loses a race, and keeps the members that it had read until then. If there are
  // none, it returns false, and the caller must cut the frame back to its former size.
  bool append_record(std::string& frame, size_t frame_end, shm::BucketVisit& visit, int table,
                     std::string_view key, const shm::ItemView& head);
  bool has_begun() const { return has_begun_; }
  bool done() const { return has_read_last_leaf_ && long_members_.empty(); }

 private:
  struct Attempt;
  // Names a member with a long value: by its field in a hash, or by its number in a list.
  struct LongMember {
    std::string name;
    uint64_t number;
  };

  bool try_leaf(Attempt& attempt);
  bool try_long_member(Attempt& attempt);

  shm::Type type_;
  uint64_t id_;
  bool has_begun_ = false;
  bool has_read_last_leaf_ = false;
  uint64_t cursor_ = 0;
  // The scan of a list that grows faster than it is saved would never end, so it stops at the
  // element that was last when the scan began.
  uint64_t last_cursor_ = UINT64_MAX;
  // Members of the leaf just read whose long values have yet to be copied. Together they may be
  // more than any frame can hold, so they are copied one by one.
  std::vector<LongMember> long_members_;
};

}  // namespace larder::persist
