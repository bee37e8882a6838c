// Everything outside itself that persistence uses: files, segments, threads and time. The daemon
// supplies the real ones, and tests/persistence/simulation supplies ones that a seed controls.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "daemon/store/clock.hpp"
#include "daemon/store/heap.hpp"
#include "disk/file_system.hpp"

namespace larder::persist {

struct Files;

class Segment : public store::Backing {
 public:
  virtual shm::Header& header() const = 0;
  // Makes a new segment the one that a successor will find, in one step.
  virtual Result<> install() = 0;
  // Makes every read of it fail, which sends readers to the daemon, and removes it.
  virtual void discard() = 0;
};

class Segments {
 public:
  virtual ~Segments() = default;

  // The segment that holds the last daemon's writes, or null if there is none. If `dir` no longer
  // records which segment that was, a segment is accepted only if `files` do not belong to another.
  virtual Result<std::unique_ptr<Segment>> open_last(const Files& files) = 0;
  // An empty segment, which is removed again unless it is installed.
  virtual Result<std::unique_ptr<Segment>> create(std::optional<uint64_t> hash_seed) = 0;
  // How large a second segment may be, beside one of this size.
  virtual uint64_t room_for_another(uint64_t bytes_in_use) const = 0;
  // Waits a moment for clients to unmap a removed segment, which frees its room on the tmpfs.
  // Returns false once the time allowed for that has run out.
  virtual bool wait_for_room() = 0;
};

// Each of these threads runs its tasks one at a time, in the order in which they were posted.
class Threads {
 public:
  enum Name {
    kLoop,  // the daemon's own, between writes; it must not use the disk
    kDisk,  // writes the journal, and gives files their names
    kScan,  // writes a snapshot
  };

  // Lets the tasks that are running finish, and drops the rest.
  virtual ~Threads() = default;

  virtual void post(Name thread, std::function<void()> task) = 0;
  // For the loop, while it starts or stops: waits until it has a task, and runs it.
  virtual void wait() = 0;
};

// In bytes. The simulation scales them down, so that a few writes reach them.
struct Limits {
  uint64_t frame = 1 << 20;
  // Journals smaller than this in all are not compacted, however small the cache.
  uint64_t compaction = 16 << 20;
  // A file is synced each time that this much has been written, so that no sync takes long.
  uint64_t sync = 8 << 20;
  // The files leave twice this much free on their disk, except that a journal which is healing may
  // use half of that. So there is always room to record a flush, and to save the empty cache.
  uint64_t reserve = 64 << 10;
  // The backlog is what the journal has accepted but not yet made durable. Past
  // `congested_backlog`, a client that has written `allowance` bytes is slowed. Past
  // `overloaded_backlog`, no long write is accepted. Passing `failed_backlog` counts as a
  // failure of the disk.
  uint64_t congested_backlog = 32 << 20;
  uint64_t overloaded_backlog = 256 << 20;
  uint64_t failed_backlog = 512 << 20;
  uint64_t allowance = 256 << 10;
  // The largest collection that is recorded whole after a gap; see Recorder::begin_gap().
  uint64_t whole_after_gap = 4 << 20;
  // A cap on the index of a ReplayPlan or a MemberPlan, whose size otherwise follows maxmemory.
  uint64_t replay_index = UINT64_MAX;
};

struct Environment {
  disk::FileSystem& file_system;
  Segments& segments;
  const store::Clock& clock;
  // Called on the disk thread before `dir` is used. It fails if another daemon has taken `dir`.
  std::function<Result<>()> hold_dir;
  // Told what long work is under way, about once a second, and "" when it is over.
  std::function<void(std::string_view activity)> on_activity;
  Limits limits{};
};

}  // namespace larder::persist
