#include "client/src/reader_slots.hpp"

#include <bit>

namespace larder::client {
namespace {

// Whether the daemon would collect what a thread reports in this slot.
bool is_collected(const Sender& sender, uint32_t index) {
  const shm::Channel& channel = sender.channel();
  if ((channel.daemon_features.load(std::memory_order_relaxed) & shm::kReaderSlots) != 0) {
    return channel.closed.load(std::memory_order_relaxed) == 0;
  }
  // The daemon has yet to see the sender, has refused it, or knows only its first slot.
  return index == 0 && !sender.hung_up();
}

}  // namespace

ReaderSlots::Slot ReaderSlots::take(uint64_t epoch) {
  for (Group& group : groups_) {
    const auto index = static_cast<uint32_t>(std::countr_one(group.taken));
    if (group.epoch != epoch || index == shm::kSlotsPerChannel ||
        !is_collected(*group.sender, index))
      continue;
    group.taken |= 1U << index;
    std::atomic<uint32_t>& last = group.sender->channel().last_reader_slot;
    last.store(std::max(last.load(std::memory_order_relaxed), index), std::memory_order_relaxed);
    return {group.sender.get(), index};
  }
  return {};
}

ReaderSlots::Slot ReaderSlots::add(std::shared_ptr<Sender> sender, uint64_t epoch) {
  std::erase_if(groups_, [](const Group& group) { return group.taken == 0; });
  return {groups_.emplace_back(Group{std::move(sender), epoch, 1}).sender.get(), 0};
}

void ReaderSlots::give_back(Slot slot) {
  const auto own =
      std::ranges::find(groups_, slot.sender, [](auto& each) { return each.sender.get(); });
  own->taken &= ~(1U << slot.index);
  if (own->taken != 0) return;
  // One empty sender stays for the next thread: the newest, whose daemon is likeliest to be alive.
  const auto is_empty = [](const Group& group) { return group.taken == 0; };
  if (std::ranges::count_if(groups_, is_empty) > 1) {
    groups_.erase(std::ranges::find_if(groups_, is_empty));
  }
}

}  // namespace larder::client
