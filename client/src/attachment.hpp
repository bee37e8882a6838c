// The daemon's files, as one welcome handed them over.
#pragma once

#include <sys/stat.h>

#include "shm/control.hpp"
#include "shm/fd.hpp"

namespace larder::client {

// A descriptor that the program may close behind the library's back, as a program does
// when it turns itself into a daemon. So it is used, and closed, only while it still leads
// to the same file.
struct KeptFile {
  // Takes the descriptor.
  static KeptFile keep(shm::Fd& file) {
    struct stat status {};
    if (fstat(file.get(), &status) != 0) return {};
    return {file.release(), status.st_dev, status.st_ino};
  }

  bool is_open(struct stat& status) const {
    return fstat(fd, &status) == 0 && status.st_dev == device && status.st_ino == inode;
  }
  bool has_a_name() const {
    struct stat status {};
    return is_open(status) && status.st_nlink != 0;
  }
  int fd_if_open() const {
    struct stat status {};
    return fd >= 0 && is_open(status) ? fd : -1;
  }
  void close() const { const shm::Fd closer(fd_if_open()); }

  int fd = -1;
  dev_t device = 0;
  ino_t inode = 0;
};

struct Attachment {
  bool is_current() const {
    return control != nullptr && control->segment_id == segment_id &&
           (control->daemon_present() || may_be_served_again());
  }

  // Asked while no daemon is present. A successor that cannot reach this segment cannot mark it as
  // replaced, so this checks the files for signs that it may have been.
  bool may_be_served_again() const {
    if (!segment_file.has_a_name() || !control_file.has_a_name()) return false;
    struct {
      uint64_t epoch;
      uint64_t segment_id;
    } in_file{};
    // A successor writes these before it serves, so an emptied file does not mean a new segment.
    if (pread(control_file.fd, &in_file, sizeof in_file, 0) != sizeof in_file) return true;
    return in_file.segment_id == segment_id || in_file.epoch == 0;
  }
  bool has_its_files() const {
    return control_file.fd_if_open() >= 0 && segment_file.fd_if_open() >= 0;
  }

  const shm::ControlPage* control = nullptr;
  const shm::Header* segment = nullptr;  // null if its format is unknown: read through the daemon
  uint64_t segment_id = 0;
  uint64_t hash_seed = 0;
  // Whether the last daemon to send a welcome has collections, in a segment that can be read.
  bool has_collections = false;
  KeptFile control_file;
  KeptFile segment_file;
};

}  // namespace larder::client
