// What the threads that use one larder_client share. Reads and writes never touch the lock;
// attaching, syncing and forking do, and nothing waits for the daemon while holding it.
#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/src/attachment.hpp"
#include "client/src/reader_slots.hpp"
#include "client/src/sender.hpp"

struct larder_options {
  int database = 0;
  int64_t timeout_ms = 1000;
  std::string name;
  bool lazy_connect = false;
};

namespace larder::client {

// One lock for the whole process, so that fork() has one to take.
std::mutex& process_lock();

class Handle {
 public:
  Handle(std::string socket, larder_options options)
      : socket_(std::move(socket)), options_(std::move(options)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close_files(); }

  const std::string& socket() const { return socket_; }
  const larder_options& options() const { return options_; }
  Deadline deadline() const { return Deadline(std::chrono::milliseconds(options_.timeout_ms)); }

  // Waits for what every thread has posted, and gives the most severe failure.
  Status sync(Deadline& deadline);

  // ---- The rest need the process lock. ----

  const Attachment& attachment() const { return attachment_; }
  Status attach(const shm::Welcome& welcome, shm::PassedFds& fds);

  // Lets go of a segment that has been withdrawn, so that its memory can be freed.
  void detach_if_withdrawn();
  // The next welcome then brings them again.
  void detach_if_descriptors_closed();
  // For a handle that was attached by a daemon with no control page in its segment.
  void follow_page_in_segment();

  int dial(Sender& sender) const {
    return sender.dial(socket_, options_.name, attachment_.segment_id);
  }
  Sender* open_sender();
  // The sender stays until the fate of its posts is known.
  void release_sender(Sender* sender);
  void disown_senders();

  // The first thread of a process is likely to write too, and then one sender serves for both.
  bool has_opened_a_sender() const { return has_opened_a_sender_; }
  // For a thread that has no sender. None, with the last error set, if a sender cannot be made.
  ReaderSlots::Slot take_reader_slot(uint64_t epoch);
  void give_back(ReaderSlots::Slot slot) { reader_slots_.give_back(slot); }

 private:
  struct Entry {
    std::shared_ptr<Sender> sender;
    bool released = false;
  };

  const shm::ControlPage* map_control_file(int fd);
  void detach();
  void close_files() const;
  void note_failure(Sender& sender);
  void reap_senders();

  std::string socket_;
  larder_options options_;
  Attachment attachment_;
  // Old ones stay until the handle closes, since another thread may be inside them.
  std::list<shm::Mapping> control_pages_;
  std::list<shm::Mapping> segments_;
  std::pair<dev_t, ino_t> mapped_control_file_;
  std::vector<Entry> senders_;
  bool has_opened_a_sender_ = false;
  ReaderSlots reader_slots_;
  Status post_failure_ = Status::kOk;
};

}  // namespace larder::client

struct larder_client final : larder::client::Handle {
  using Handle::Handle;
};
