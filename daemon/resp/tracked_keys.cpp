#include "daemon/resp/tracked_keys.hpp"

#include <algorithm>

#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

size_t memory_of(const TrackedKeys::Entry& entry) {
  constexpr size_t kContainerBytes = 192;
  return kContainerBytes + entry.name.size() + entry.readers.capacity() * sizeof(uint64_t);
}

}  // namespace

void TrackedKeys::add(const store::Key& key, uint64_t reader) {
  Index& index = index_for(key);
  if (const auto found = index.find(key); found != index.end()) {
    if (!is_cleared(*found->second)) return add_reader(*found->second, reader);
    remove(*found->second);
  }
  const auto entry =
      entries_.insert(entries_.end(), {std::string(key.bytes), key.hash, generation_, {reader}});
  index.emplace(store::Key{.bytes = entry->name, .hash = key.hash}, entry);
  bytes_ += memory_of(*entry);
}

void TrackedKeys::add_reader(Entry& entry, uint64_t reader) {
  std::vector<uint64_t>& readers = entry.readers;
  if (std::ranges::binary_search(readers, reader)) return;
  if (readers.size() == readers.capacity()) {
    // A key that never changes would otherwise collect every client that has ever read it.
    bytes_ -= memory_of(entry);
    std::erase_if(readers, [this](uint64_t id) { return !is_tracking_(id); });
    readers.reserve(2 * readers.size());
    bytes_ += memory_of(entry);
  }
  readers.insert(std::ranges::lower_bound(readers, reader), reader);
}

const TrackedKeys::Entry* TrackedKeys::find(const store::Key& key) {
  if (size() == 0) return nullptr;
  const Index& index = index_for(key);
  const auto found = index.find(key);
  return found == index.end() || is_cleared(*found->second) ? nullptr : &*found->second;
}

void TrackedKeys::remove(const Entry& entry) {
  bytes_ -= memory_of(entry);
  if (is_cleared(entry)) --cleared_;
  const store::Key key{.bytes = entry.name, .hash = entry.hash};
  entries_.erase(index_for(key).extract(key).mapped());
}

const TrackedKeys::Entry* TrackedKeys::next_to_evict() {
  while (entries_.size() > kMaxTrackedKeys || bytes_ > kMaxTrackedKeyMemory) {
    if (cleared_ == 0) return &entries_.front();
    remove(entries_.front());
  }
  return nullptr;
}

void TrackedKeys::clear() {
  ++generation_;
  cleared_ = entries_.size();
}

void TrackedKeys::free_some() {
  constexpr int kKeysAtOnce = 4096;
  for (int i = 0; i < kKeysAtOnce && cleared_ != 0; ++i) remove(entries_.front());
}

}  // namespace larder::resp
