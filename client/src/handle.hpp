// What the threads and sessions of one client share. Reads and writes never touch the lock;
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

namespace larder::client {
class Handle;
class Session;
}  // namespace larder::client

struct larder_options {
  std::chrono::milliseconds timeout() const { return std::chrono::milliseconds(timeout_ms); }

  int database = 0;
  int64_t timeout_ms = 1000;
  std::string name;
  bool lazy_connect = false;
  bool fail_fast = false;
};

// What the C API's calls are made on: a handle, or one of its sessions.
struct larder_client {
  larder_client(const larder_client&) = delete;
  larder_client& operator=(const larder_client&) = delete;

  const larder_options& options() const { return options_; }
  larder::client::Handle& handle() const { return handle_; }
  // Null for a handle.
  larder::client::Session* session() const { return session_; }

 protected:
  larder_client(larder::client::Handle& handle, larder_options options,
                larder::client::Session* session)
      : options_(std::move(options)), handle_(handle), session_(session) {}
  ~larder_client() = default;

 private:
  const larder_options options_;
  larder::client::Handle& handle_;
  larder::client::Session* const session_;
};

namespace larder::client {

// One lock for the whole process, so that fork() has one to take.
std::mutex& process_lock();

inline constexpr std::chrono::milliseconds kRedialPause{2};

class Handle final : public larder_client {
 public:
  Handle(std::string socket, larder_options options)
      : larder_client(*this, std::move(options), nullptr), socket_(std::move(socket)) {}
  ~Handle() { close_files(); }

  const std::string& socket() const { return socket_; }
  Deadline deadline() const { return Deadline(options().timeout()); }
  // Rises in a forked child, so that a session can tell that it belongs to the parent.
  uint64_t forks() const { return forks_; }

  // With fail_fast, calls after a timeout fail at once instead of waiting. That lasts until the
  // daemon has gone, or shows that it runs by welcoming a connection made for the purpose.
  void note_timeout();
  bool is_daemon_silent() { return has_probe_.load(std::memory_order_relaxed) && check_probe(); }

  // Waits for what every thread has posted, and gives the most severe failure.
  Status sync(Deadline& deadline);

  // ---- The rest need the process lock. ----

  const Attachment& attachment() const { return attachment_; }
  // take_welcome() needs a sender that has a packet waiting. Both set `may_come_later` if the
  // failure may only mean that the daemon is restarting.
  Status take_welcome(Sender& sender, bool& may_come_later);
  Status dial_or_explain(Sender& sender, bool& may_come_later) const;

  // Lets go of a segment that has been withdrawn, so that its memory can be freed.
  void detach_if_withdrawn();
  // Detaches if the program has closed the kept descriptors, so that the next
  // welcome brings them again.
  void detach_if_descriptors_closed();
  // For a handle that was attached by a daemon with no control page in its segment.
  void follow_page_in_segment();

  int dial(Sender& sender) const {
    return sender.dial(socket_, options().name, attachment_.segment_id);
  }
  Sender* open_sender(shm::Features more_features = 0);
  // The sender stays until the fate of its posts is known.
  void release_sender(Sender* sender);
  void disown_senders();

  // The first thread of a process is likely to write too, so it gets a sender of its own instead
  // of a reader slot.
  bool has_opened_a_sender() const { return has_opened_a_sender_; }
  // For a thread that has no sender. None, with the last error set, if a sender cannot be made.
  ReaderSlots::Slot take_reader_slot(uint64_t epoch);
  void give_back(ReaderSlots::Slot slot) { reader_slots_.give_back(slot); }

 private:
  struct Entry {
    std::shared_ptr<Sender> sender;
    bool released = false;
  };

  bool check_probe();
  Status attach(const shm::Welcome& welcome, shm::PassedFds& fds);
  const shm::ControlPage* map_control_file(int fd);
  void detach();
  void close_files() const;
  void note_failure(Sender& sender);
  void reap_senders();

  std::string socket_;
  Attachment attachment_;
  // Old mappings stay until the handle closes, since another thread may still be reading them.
  std::list<shm::Mapping> control_pages_;
  std::list<shm::Mapping> segments_;
  std::pair<dev_t, ino_t> mapped_control_file_;
  std::vector<Entry> senders_;
  bool has_opened_a_sender_ = false;
  ReaderSlots reader_slots_;
  Status post_failure_ = Status::kOk;
  std::shared_ptr<Sender> probe_;
  std::atomic<bool> has_probe_ = false;
  uint64_t forks_ = 0;
};

}  // namespace larder::client
