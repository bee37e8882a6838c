// Which node has each slot, and which node's invalidations the copies of its keys rely on. A
// standalone server has every slot.
//
// The two differ for a moment after a slot has moved, until the node that had it has given a later
// proof. By then a migration's invalidations have all arrived, and any copies that are left would
// never get one, so they are dropped.
#pragma once

#include <unordered_set>

#include "daemon/upstream/node.hpp"

namespace larder::upstream {

using SlotSet = std::bitset<kSlots>;

class SlotTable {
 public:
  Node* owner(int slot) const { return owners_[slot]; }
  // Whether what this node says of the slot's keys may be kept.
  bool is_tracked(int slot, const Node& node) const {
    return node.is_source && owners_[slot] == &node && sources_[slot] == &node;
  }
  SlotSet relying_on(const Node& node) const;

  void move(int slot, Node* owner, int64_t now_us);
  // Returns the moved slots that from now on rely on their new owners. The caller
  // must drop their copies.
  std::optional<SlotSet> settle();
  void clear() { *this = SlotTable(version_ + 1); }

  // Rises with each move.
  uint64_t version() const { return version_; }
  // One slot of each owner, in order.
  const std::vector<int>& first_slots() const { return summary().first_slots; }
  // The same for every daemon that sees the same owners.
  uint32_t fingerprint() const { return summary().fingerprint; }
  bool refers_to(const Node& node) const { return summary().nodes.contains(&node); }

  explicit SlotTable(uint64_t version = 0) : version_(version) {}

 private:
  struct Move {
    int slot;
    int64_t learnt_us;
  };
  struct Summary {
    std::vector<int> first_slots;
    std::unordered_set<const Node*> nodes;
    uint32_t fingerprint = 0;
  };

  const Summary& summary() const;

  std::vector<Node*> owners_ = std::vector<Node*>(kSlots);
  std::vector<Node*> sources_ = std::vector<Node*>(kSlots);
  std::vector<Move> unsettled_;
  uint64_t version_;
  mutable std::optional<Summary> summary_;
};

}  // namespace larder::upstream
