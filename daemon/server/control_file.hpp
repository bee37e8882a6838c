#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "shm/control.hpp"
#include "shm/mapping.hpp"

namespace larder::server {

// The control page in `dir`, and the lock that keeps a second daemon out of it.
class ControlFile {
 public:
  static Result<std::unique_ptr<ControlFile>> open(const std::string& dir);
  ~ControlFile() { leave_service(); }

  // Whether a segment with this id holds the latest writes.
  bool is_current(uint64_t segment_id) const;
  bool has_segment() const { return page().segment_id != 0; }
  void announce_next(uint64_t segment_id) { page().next_segment_id = segment_id; }
  uint64_t last_maxmemory() const { return page().maxmemory; }
  void record_maxmemory(uint64_t bytes) { page().maxmemory = bytes; }

  // Sends readers to this segment, and returns the new epoch. The calling thread must stay alive.
  uint64_t enter_service(uint64_t segment_id);
  // Tells clients to stop posting. They go on reading.
  void leave_service();
  void withdraw_segment();

  int read_only_fd() const { return read_only_.get(); }

 private:
  shm::ControlPage& page() const { return *mapping_.as<shm::ControlPage>(); }

  shm::Fd lock_;
  shm::Fd read_only_;
  shm::Mapping mapping_;
  bool in_service_ = false;
};

}  // namespace larder::server
