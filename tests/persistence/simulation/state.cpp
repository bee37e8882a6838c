#include "tests/persistence/simulation/state.hpp"

#include "shm/collection_reader.hpp"
#include "tests/persistence/simulation/random.hpp"

namespace larder::simulation {
namespace {

// By hash. States share them, so that a state is quick to copy.
std::map<uint64_t, Collection> known_collections;

Collection read_collection(shm::BucketVisit& visit, const shm::ItemView& head) {
  Collection collection{head.type()};
  shm::CollectionReader reader(visit, head);
  const auto copy = [&](const shm::EntryString& string, std::string& out) -> std::string_view {
    out.resize(reader.string(string).size());
    reader.string(string).copy(out.data());
    return out;
  };
  std::string name;
  std::string value;
  uint64_t cursor = 0;
  do {
    cursor = reader.read_leaf(cursor, [&](const shm::EntryReader& entry) {
      const bool has_score = collection.type == shm::Type::kSortedSet;
      collection.put({copy(entry.name, name), copy(entry.value, value),
                      has_score ? entry.value.score_order() : entry.number});
      return true;
    });
  } while (cursor != 0);
  return collection;
}

}  // namespace

void Collection::put(const disk::Member& member) {
  members[type == shm::Type::kList ? member.number : disk::checksum_of(member.name)] =
      type == shm::Type::kSortedSet ? member.number : disk::checksum_of(member.value);
}

State empty_state() {
  State state;
  state[kOrder].value = shm::kInitialOrder;
  return state;
}

int index_of(int table, std::string_view key) {
  return table * kKeysInATable + std::stoi(std::string(key.substr(key.find(':') + 1)));
}

std::string describe(int index) {
  return index == kOrder ? "the order"
                         : fmt::format("{} of table {}", key_name(index), index / kKeysInATable);
}

Entry entry_of(std::string_view value, int64_t deadline) {
  return {disk::checksum_of(value) | 1, deadline};
}

Entry entry_of(Collection collection, int64_t deadline) {
  auto hash = static_cast<uint64_t>(collection.type);
  for (const auto& [name, value] : collection.members) {
    hash = disk::checksum_of(disk::bytes_of(std::array{hash, name, value})) | 1;
  }
  return {hash, deadline,
          &known_collections.try_emplace(hash, std::move(collection)).first->second};
}

Entry entry_after(const disk::Record& record, const Entry& before) {
  if (record.kind == disk::Record::kRemove) return {};
  if (!record.is_of_collection()) return entry_of(record.value, record.deadline);
  const bool goes_on = record.kind == disk::Record::kEdits;
  Collection collection = goes_on ? *before.collection : Collection{record.type};
  disk::MemberReader reader(record);
  for (disk::Member member; reader.next(member);) collection.put(member);
  return entry_of(std::move(collection), goes_on ? before.deadline : record.deadline);
}

void forget_collections() { known_collections.clear(); }

Entry read_entry(const shm::Header& segment, int index) {
  static std::string scratch;
  const std::string key = key_name(index);
  const uint64_t hash = shm::hash_key(key, segment.hash_seed);
  shm::BucketVisit visit(segment);
  visit.locate(index / kKeysInATable, hash);
  Entry entry;
  visit.search([&](const shm::Bucket& in) { return shm::slots_tagged(in, shm::tag_of(hash)); },
               [&](const shm::ItemView& item) {
                 if (!item.has_key(key)) return false;
                 entry = item.type() == shm::Type::kString
                             ? entry_of(item.value(scratch), item.deadline())
                             : entry_of(read_collection(visit, item), item.deadline());
                 return true;
               });
  if (!visit.saw_every_item(hash)) throw Violation(describe(index) + " cannot be read");
  return entry;
}

State read_state(const shm::Header& segment) {
  State state;
  state[kOrder].value = segment.order;
  for (int index = 0; index < kOrder; ++index) state[index] = read_entry(segment, index);
  return state;
}

}  // namespace larder::simulation
