#include "daemon/upstream/slot_table.hpp"

#include <fmt/format.h>

#include <boost/crc.hpp>

namespace larder::upstream {

SlotSet SlotTable::relying_on(const Node& node) const {
  SlotSet slots;
  for (int slot = 0; slot < kSlots; ++slot) slots[slot] = sources_[slot] == &node;
  return slots;
}

void SlotTable::move(int slot, Node* owner, int64_t now_us) {
  if (owner == nullptr || std::exchange(owners_[slot], owner) == owner) return;
  ++version_;
  summary_.reset();
  sources_[slot] == nullptr ? void(sources_[slot] = owner) : unsettled_.push_back({slot, now_us});
}

std::optional<SlotSet> SlotTable::settle() {
  std::optional<SlotSet> settled;
  std::erase_if(unsettled_, [&](const Move& move) {
    const Node& source = *sources_[move.slot];
    if (source.is_source && source.is_linked() && source.proof_us() < move.learnt_us) return false;
    (settled ? *settled : settled.emplace()).set(move.slot);
    sources_[move.slot] = owners_[move.slot];
    summary_.reset();
    return true;
  });
  return settled;
}

const SlotTable::Summary& SlotTable::summary() const {
  if (summary_) return *summary_;
  Summary& summary = summary_.emplace(Summary{});
  boost::crc_32_type crc;
  for (int slot = 0; slot < kSlots; ++slot) {
    const Node* owner = owners_[slot];
    if (owner == nullptr || (slot != 0 && owner == owners_[slot - 1])) continue;
    if (summary.nodes.insert(owner).second) summary.first_slots.push_back(slot);
    const std::string range = fmt::format("{} {} ", slot, owner->endpoint().shown());
    crc.process_bytes(range.data(), range.size());
  }
  summary.fingerprint = crc.checksum();
  for (const Move& move : unsettled_) summary.nodes.insert(sources_[move.slot]);
  return summary;
}

}  // namespace larder::upstream
