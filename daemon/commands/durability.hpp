#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "daemon/commands/request.hpp"

namespace larder::commands {

// How far the journal has got. Persistence writes it, and every command reads it.
struct JournalProgress {
  uint64_t last_ticket = 0;
  uint64_t durable_ticket = 0;
  uint64_t lost_ticket = 0;

  uint64_t bytes = 0;  // a running total of what the journal has accepted
  // Zero while the disk keeps up. Otherwise a number that identifies the present congestion.
  uint64_t congestion = 0;
  uint64_t allowance = 0;   // what a client may add during one congestion
  bool overloaded = false;  // it is so far behind that no long write may be added
};

// What commands and fronts need from persistence.
//
// With appendfsync always, a front takes a ticket after each command and holds the reply until the
// ticket's fate is known. It goes on with the next command meanwhile, so one fsync serves many.
class Durability {
 public:
  enum class Fate { kPending, kDurable, kLost };

  static constexpr std::string_view kLostMessage =
      "the journal failed, so the write is in the cache but may not be on disk; see larderd's log";

  // For a cache that keeps nothing on disk.
  static Durability& none();

  virtual ~Durability() = default;

  // Covers every change so far. Zero if no reply need wait.
  uint64_t ticket() const {
    const JournalProgress& journal = journal_progress_;
    const uint64_t settled = std::max(journal.durable_ticket, journal.lost_ticket);
    return journal.last_ticket > settled ? journal.last_ticket : 0;
  }
  // Fronts ask as soon as they are told of progress, before a later fsync could hide a loss.
  Fate fate(uint64_t ticket) const {
    if (ticket <= journal_progress_.durable_ticket) return Fate::kDurable;
    return ticket <= journal_progress_.lost_ticket ? Fate::kLost : Fate::kPending;
  }
  const JournalProgress& journal_progress() const { return journal_progress_; }

  // Why a write is refused; empty if it is not.
  virtual std::string_view refusal(bool /*only_removes*/) const { return {}; }
  // Called when a write command has left this stored key unchanged. Its reply may tell the client
  // that the key is already as it wants, which may be due to an earlier write that the journal
  // lacks. The journal then records the key again.
  virtual void confirm(const store::Key& /*key*/) {}

  virtual bool can_save() const { return false; }
  virtual bool keeps_journal() const { return false; }
  virtual bool saving() const { return false; }
  virtual int64_t last_save_ms() const { return 0; }
  // Only if can_save(). `completion` is completed once a snapshot begun after this call is on disk
  // or has failed, and never from within this call.
  virtual void save(std::weak_ptr<Completion> /*completion*/) {}

 protected:
  JournalProgress journal_progress_;
};

inline Durability& Durability::none() {
  static Durability none;
  return none;
}

}  // namespace larder::commands
