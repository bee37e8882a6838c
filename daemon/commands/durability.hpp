#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "daemon/commands/request.hpp"

namespace larder::commands {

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
  uint64_t ticket() const { return last_ticket_ > settled() ? last_ticket_ : 0; }
  // Fronts ask as soon as they are told of progress, before a later fsync could hide a loss.
  Fate fate(uint64_t ticket) const {
    if (ticket <= durable_) return Fate::kDurable;
    return ticket <= lost_ ? Fate::kLost : Fate::kPending;
  }

  // Why writes are refused; empty if they are not.
  virtual std::string_view refusal() const { return {}; }

  virtual bool can_save() const { return false; }
  virtual bool saving() const { return false; }
  virtual int64_t last_save_ms() const { return 0; }
  // If it can: completes, always later, once a snapshot begun after this call is on disk or has
  // failed.
  virtual void save(std::weak_ptr<Completion> /*completion*/) {}

 protected:
  uint64_t settled() const { return std::max(durable_, lost_); }

  uint64_t last_ticket_ = 0;
  uint64_t durable_ = 0;
  uint64_t lost_ = 0;
};

inline Durability& Durability::none() {
  static Durability none;
  return none;
}

}  // namespace larder::commands
