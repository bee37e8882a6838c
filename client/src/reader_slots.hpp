// The senders of one handle that carry no requests, and which of their slots are taken by threads
// that have only read so far. All of it needs the process lock.
#pragma once

#include <memory>
#include <vector>

#include "client/src/sender.hpp"

namespace larder::client {

class ReaderSlots {
 public:
  struct Slot {
    Sender* sender = nullptr;
    uint32_t index = 0;

    explicit operator bool() const { return sender != nullptr; }
  };

  // None, unless a sender of this epoch has one free.
  Slot take(uint64_t epoch);
  // Keeps a sender that has just been dialled, and takes its first slot.
  Slot add(std::shared_ptr<Sender> sender, uint64_t epoch);
  void give_back(Slot slot);
  // In a forked child: closing its copies of the sockets tells the daemon nothing.
  void disown() { groups_.clear(); }

 private:
  struct Group {
    std::shared_ptr<Sender> sender;
    uint64_t epoch;  // of the daemon that was in service when the sender was dialled
    uint32_t taken;  // a bit for each slot
  };
  static_assert(shm::kSlotsPerChannel == 32);

  std::vector<Group> groups_;
};

}  // namespace larder::client
