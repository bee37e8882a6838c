#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/persist/collection_scan.hpp"

namespace larder::persist {

// Turns every key into a record, reading as a client does while writes go on. A key that is there
// throughout is recorded with a value that it held meanwhile. A collection larger than a frame
// takes several records, and the same is true of it member by member.
class SnapshotScan {
 public:
  SnapshotScan(const shm::Header& segment, size_t frame_size)
      : segment_(segment), frame_size_(frame_size) {}

  // Fills frame() to the frame size, or to the last key. It ends up with at most twice that, and
  // one more key. False if it keeps losing races: then call try_next() between two writes.
  bool fill_frame();
  // Adds the next bucket, long item or part of a collection, or nothing if it loses a race.
  bool try_next();

  std::string& frame() { return frame_; }
  bool done() const { return table_ == shm::kDatabases && long_keys_.empty(); }
  uint64_t keys() const { return keys_; }
  bool has_collections() const { return has_collections_; }
  // The keys that were given one large collection after another, faster than those could be read.
  struct LeftOut {
    uint64_t keys = 0;
    std::string example;
  };
  const LeftOut& left_out() const { return left_out_; }

 private:
  bool try_bucket();
  bool try_long_key();
  bool try_long_item(shm::BucketVisit& visit, const shm::ItemView& item);
  void take_back_collection();
  void leave_out_long_key();
  void finish_long_key();
  bool append(shm::BucketVisit& visit, int table, const shm::ItemView& item);

  const shm::Header& segment_;
  const size_t frame_size_;
  std::string frame_;
  uint64_t keys_ = 0;
  bool has_collections_ = false;
  LeftOut left_out_;
  std::string key_;
  int table_ = 0;
  uint32_t cursor_ = 0;
  // Of the last bucket. Its chain may hold more than any frame can, so they are copied one by one.
  std::vector<std::string> long_keys_;
  int table_of_long_keys_ = 0;
  // Of the last long key, while its collection is recorded in part.
  std::optional<CollectionScan> collection_;
  int restarts_ = 0;
};

}  // namespace larder::persist
