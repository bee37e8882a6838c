// A collection as a client's library finds it, in a segment that nobody is writing.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "shm/collection_reader.hpp"

namespace larder::support {

// Names with values, by name; a score's value is its order in decimal. A list has no names, and is
// in its own order.
using Members = std::vector<std::pair<std::string, std::string>>;

// None if the key is absent or a string.
inline Members stored_members(const shm::Header& segment, int database, std::string_view key) {
  const uint64_t hash = shm::hash_key(key, segment.hash_seed);
  shm::BucketVisit visit(segment);
  visit.locate(shm::table_of(visit.order(), database), hash);
  Members members;
  const auto read = [&](const shm::ItemView& head) {
    shm::CollectionReader reader(visit, head);
    const auto text = [&](const shm::EntryString& string) {
      const shm::StringReader stored = reader.string(string);
      std::string bytes(stored.size(), '\0');
      visit.broken() |= !stored.copy(bytes.data());
      return bytes;
    };
    const auto add = [&](const shm::EntryReader& entry) {
      const bool has_score = head.type() == shm::Type::kSortedSet;
      members.emplace_back(text(entry.name), has_score ? std::to_string(entry.value.score_order())
                                                       : text(entry.value));
      return true;
    };
    for (uint64_t cursor = 0; (cursor = reader.read_leaf(cursor, add)) != 0;) {
    }
    visit.broken() |= members.size() > reader.most_members();
    if (head.type() == shm::Type::kList) return;
    std::ranges::sort(members);
    visit.broken() |= members.empty() || !reader.find(members.back().first, [](const auto&) {});
  };
  visit.search(
      [&](const shm::Bucket& bucket) { return shm::slots_tagged(bucket, shm::tag_of(hash)); },
      [&](const shm::ItemView& item) {
        if (!item.has_key(key)) return false;
        if (shm::is_collection(item.type())) read(item);
        return true;
      });
  if (!visit.saw_whole_items()) throw std::runtime_error("a reader cannot read a collection");
  return members;
}

}  // namespace larder::support
