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

  // About what a collection takes in the segment. It is garbage if `head` is.
  static uint64_t memory_of(const shm::ItemView& head);

  // False if another value has taken the key.
  bool is_of(const shm::ItemView& head) const;
  // Appends a record with the next members. It stops once the frame has grown to `frame_end`, or
  // when the visit has lost a race, and keeps what it had read until then. If that is nothing, it
  // returns false and the caller cuts the frame back.
  bool append_record(std::string& frame, size_t frame_end, shm::BucketVisit& visit, int table,
                     std::string_view key, const shm::ItemView& head);
  bool has_begun() const { return has_begun_; }
  bool done() const { return has_read_last_leaf_ && long_members_.empty(); }

 private:
  struct Attempt;
  // A hash's field or a list's number.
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
  // A list that is pushed to faster than it is saved would never end, so the scan stops at what
  // was its last element.
  uint64_t last_cursor_ = UINT64_MAX;
  // Of the last leaf. Its values may be more than any frame can hold, so they are copied one by
  // one.
  std::vector<LongMember> long_members_;
};

}  // namespace larder::persist
