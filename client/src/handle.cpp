#include "client/src/handle.hpp"

#include <fcntl.h>

namespace larder::client {
namespace {

std::shared_ptr<Sender> create_sender(shm::Features features) {
  std::shared_ptr<Sender> sender = Sender::create(features);
  if (!sender) {
    fail(Status::kUnavailable, {"cannot create a channel: ", errno_text(errno),
                                "; raise the limits on memory and open files"});
  }
  return sender;
}

Status explain_dial_failure(int error, const std::string& socket) {
  switch (error) {
    case EACCES:
    case EPERM:
      return fail(Status::kPermissionDenied,
                  {"no permission to use ", socket,
                   "; join the socket's group, or change the daemon's socket-mode"});
    case ENAMETOOLONG:
      return fail(Status::kInvalidArgument, {"the socket's path is over 107 bytes: ", socket});
    case EPROTOTYPE:
      return fail(Status::kIncompatible, {socket, " is not larderd's socket for linked clients"});
    case ENOENT:
    case ECONNREFUSED:
      return fail(Status::kUnavailable, {"no daemon is listening on ", socket,
                                         "; start larderd, or set LARDER_SOCKET to its socket"});
    default:
      return fail(Status::kUnavailable, {"cannot connect to ", socket, ": ", errno_text(error)});
  }
}

}  // namespace

std::mutex& process_lock() {
  static constinit std::mutex lock;
  return lock;
}

Status Handle::dial_or_explain(Sender& sender, bool& may_come_later) const {
  const int error = dial(sender);
  may_come_later = error == ENOENT || error == ECONNREFUSED || error == EAGAIN || error == EPIPE ||
                   error == ECONNRESET;
  return error == 0 ? Status::kOk : explain_dial_failure(error, socket_);
}

Status Handle::take_welcome(Sender& sender, bool& may_come_later) {
  shm::Welcome welcome{.magic = 0, .refusal = {}};
  shm::PassedFds fds;
  if (!sender.receive_welcome(welcome, fds)) {
    may_come_later = true;
    return fail(Status::kUnavailable, {"the daemon went away; check larderd's log"});
  }
  if (welcome.magic != shm::kHandshakeMagic) {
    return fail(Status::kIncompatible, {socket_, " is not larderd's socket"});
  }
  if (welcome.status != Status::kOk) return fail(welcome.status, {welcome.refusal.view()});
  const Status status = attach(welcome, fds);
  if (status == Status::kOk) sender.accept_welcome(welcome);
  return status;
}

Status Handle::attach(const shm::Welcome& welcome, shm::PassedFds& fds) {
  const auto cannot_map = [] {
    return fail(Status::kUnavailable, {"cannot map the daemon's files: ", errno_text(errno),
                                       "; raise the limits on address space and open files"});
  };
  auto& [control_fd, segment_fd] = fds;
  Attachment next = attachment_;
  shm::Mapping segment;
  if (welcome.segment_id != next.segment_id) {
    if (!segment_fd) {
      errno = EMFILE;  // the kernel drops the descriptors that a process has no room for
      return cannot_map();
    }
    if (welcome.segment_format == shm::kSegmentFormat) {
      segment = shm::Mapping(segment_fd, welcome.segment_capacity, shm::Mapping::kReadOnly);
      if (!segment) return cannot_map();
      segment.exclude_from_core_dumps();
    }
    next.segment = segment.as<const shm::Header>();
    next.segment_id = welcome.segment_id;
    next.hash_seed = segment ? next.segment->hash_seed : 0;
  }
  next.has_collections = next.segment != nullptr && (welcome.features & shm::kCollections) != 0;
  next.control =
      next.segment != nullptr && (welcome.features & shm::kControlInSegment) != 0
          ? &shm::control_page_in(*next.segment)
          : map_control_file(control_fd ? control_fd.get() : next.control_file.fd_if_open());
  if (next.control == nullptr) return cannot_map();
  // A welcome may lie unread for long, and its segment may have been replaced since.
  if (next.control->segment_id != welcome.segment_id) return Status::kOk;

  if (next.segment_id != attachment_.segment_id) {
    detach();
    next.control_file = KeptFile::keep(control_fd);
    next.segment_file = KeptFile::keep(segment_fd);
    if (segment) segments_.push_back(std::move(segment));
  }
  attachment_ = next;
  return Status::kOk;
}

const shm::ControlPage* Handle::map_control_file(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return nullptr;
  if (const std::pair file(status.st_dev, status.st_ino); file != mapped_control_file_) {
    shm::Mapping page(shm::Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0)), shm::kControlPageSize,
                      shm::Mapping::kReadOnly);
    if (!page) return nullptr;
    control_pages_.push_back(std::move(page));
    mapped_control_file_ = file;
  }
  return control_pages_.back().as<const shm::ControlPage>();
}

void Handle::detach_if_withdrawn() {
  if (!attachment_.is_current()) detach();
}

void Handle::detach_if_descriptors_closed() {
  if (attachment_.control != nullptr && !attachment_.has_its_files()) detach();
}

void Handle::follow_page_in_segment() {
  if (attachment_.segment == nullptr) return;
  const shm::ControlPage& page = shm::control_page_in(*attachment_.segment);
  if (page.segment_id == attachment_.segment_id && page.epoch >= attachment_.control->epoch) {
    attachment_.control = &page;
  }
}

void Handle::detach() {
  if (attachment_.segment != nullptr) segments_.back().overlay_with_zeros();
  close_files();
  attachment_ = {};
}

void Handle::close_files() const {
  attachment_.control_file.close();
  attachment_.segment_file.close();
}

Sender* Handle::open_sender(shm::Features more_features) {
  reap_senders();
  std::shared_ptr<Sender> sender = create_sender(shm::kClientFeatures | more_features);
  if (!sender) return nullptr;
  has_opened_a_sender_ = true;
  return senders_.emplace_back(Entry{std::move(sender)}).sender.get();
}

ReaderSlots::Slot Handle::take_reader_slot(uint64_t epoch) {
  if (const ReaderSlots::Slot slot = reader_slots_.take(epoch)) return slot;
  std::shared_ptr<Sender> sender = create_sender(shm::kClientFeatures | shm::kReaderSlots);
  if (!sender) return {};
  dial(*sender);  // reads work whether or not a daemon is there to hear of them
  return reader_slots_.add(std::move(sender), epoch);
}

void Handle::release_sender(Sender* sender) {
  for (Entry& entry : senders_) entry.released |= entry.sender.get() == sender;
  sender->finish();
  reap_senders();
}

void Handle::note_failure(Sender& sender) {
  post_failure_ = shm::more_severe(post_failure_, sender.take_post_failure());
}

void Handle::reap_senders() {
  std::erase_if(senders_, [&](const Entry& entry) {
    Sender& sender = *entry.sender;
    if (!entry.released || (!sender.settled(sender.last_post()) && !sender.hung_up())) return false;
    note_failure(sender);
    return true;
  });
}

void Handle::disown_senders() {
  // Disown each explicitly: a thread that did not survive the fork may hold a reference for ever.
  for (const Entry& entry : senders_) entry.sender->disown();
  senders_.clear();
  has_opened_a_sender_ = false;
  reader_slots_.disown();
  post_failure_ = Status::kOk;
  probe_.reset();
  has_probe_ = false;
  ++forks_;
}

void Handle::note_timeout() {
  if (!options().fail_fast) return;
  const std::lock_guard lock(process_lock());
  if (probe_) return;
  probe_ = Sender::create(shm::kClientFeatures);
  if (probe_ && dial(*probe_) != 0) probe_.reset();
  has_probe_ = probe_ != nullptr;
}

bool Handle::check_probe() {
  const std::lock_guard lock(process_lock());
  if (probe_ && probe_->has_packet()) probe_.reset();
  has_probe_ = probe_ != nullptr;
  return has_probe_;
}

Status Handle::sync(Deadline& deadline) {
  std::vector<std::pair<std::shared_ptr<Sender>, uint64_t>> waiting;
  std::unique_lock lock(process_lock());
  for (const auto& [sender, released] : senders_) {
    if (!sender->settled(sender->last_post())) waiting.emplace_back(sender, sender->last_post());
  }
  lock.unlock();

  for (const auto& [sender, number] : waiting) {
    if (is_daemon_silent()) return posts_timed_out();
    if (sender->await_settled(number, deadline) == Sender::Wait::kTimedOut) {
      note_timeout();
      return posts_timed_out();
    }
  }

  lock.lock();
  waiting.clear();
  for (const Entry& entry : senders_) note_failure(*entry.sender);
  reap_senders();
  return explain_post_failure(std::exchange(post_failure_, Status::kOk));
}

}  // namespace larder::client
