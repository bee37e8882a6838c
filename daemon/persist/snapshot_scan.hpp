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

  // Fills frame() until it reaches the frame size, or the keys run out. The frame may end up with
  // twice that size and one more key. Returns false if the scan keeps losing races with the writer;
  // the caller must then run try_next() on the loop, between two writes.
  bool fill_frame();
  // Adds the next bucket, long item or part of a collection, or nothing if it loses a race.
  bool try_next();

  std::string& frame() { return frame_; }
  bool done() const { return table_ == shm::kDatabases && long_keys_.empty(); }
  uint64_t keys() const { return keys_; }
  bool has_collections() const { return has_collections_; }
  // Keys that the snapshot lacks, because their large collections were replaced again and again
  // before the scan could finish reading one.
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
  // Keys of the bucket just read whose items have yet to be copied. Together they may be more than
  // any frame can hold, so they are copied one by one.
  std::vector<std::string> long_keys_;
  int table_of_long_keys_ = 0;
  // The scan of the last key in `long_keys_`, while its collection is partly recorded.
  std::optional<CollectionScan> collection_;
  int restarts_ = 0;
};

}  // namespace larder::persist
