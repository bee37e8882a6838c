#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "daemon/persist/files.hpp"
#include "daemon/server/presence.hpp"
#include "shm/mapping.hpp"

namespace larder::server {

// The control page in `dir`, its twin in the segment, and the lock that keeps a second daemon out.
// Only hold() and record_maxmemory() are for a daemon that serves; the rest wait for the disk.
class ControlFile {
 public:
  static Result<std::unique_ptr<ControlFile>> open(const std::string& dir);

  // Puts back `dir`, the lock and the page if someone has removed or overwritten them. It fails if
  // another daemon has taken the lock meanwhile. Any thread may call it.
  Result<> hold();

  bool has_segment() const { return page_.segment_id != 0; }
  // Whether this segment holds the latest writes. If so, it is ready to be served again.
  bool adopt(shm::Header& segment, const persist::Files& files);
  // Before a new segment takes its name.
  void announce(shm::Header& segment);
  void withdraw_segment();

  uint64_t last_maxmemory() const { return page_.maxmemory; }
  // The next hold() writes it.
  void record_maxmemory(uint64_t bytes) { page_.maxmemory = bytes; }

  // Sends readers to this segment, and returns the new epoch.
  uint64_t enter_service(shm::Header& segment);
  // Tells clients to stop posting; they go on reading. The segment must still be mapped.
  void leave_service();

  int read_only_fd() const { return read_only_.get(); }

 private:
  Error unusable(int number) const;
  Result<> lock();
  void write_page(const shm::Fd& file) const;

  std::string dir_;
  std::string path_;
  uint64_t dir_hash_ = 0;
  uint64_t inode_ = 0;
  shm::Fd file_;
  shm::Fd read_only_;
  shm::Mapping mapping_;  // for `presence_` alone

  std::mutex mutex_;  // guards the rest, and the writing of the file
  shm::Fd lock_;
  shm::ControlPage page_{};  // what the file should hold
  std::optional<Presence> presence_;
};

}  // namespace larder::server
