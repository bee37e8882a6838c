#include "daemon/persist/member_plan.hpp"

#include "disk/members.hpp"

namespace larder::persist {

class MemberPlan::Planner {
 public:
  using Record = disk::Record;

  Planner(const Files& files, uint64_t seed, const ReplayPlan::Read& read)
      : files_(files), seed_(seed), read_(read) {}

  Result<MemberPlan> make(uint64_t edits, uint64_t memory) {
    // Allow for every edit naming a different member, and keep a third of the index empty.
    const uint64_t entries = edits + edits / 2;
    parts_ = entries * sizeof(Entry) / memory + 1;
    may_be_edited_.resize(8 * std::min(edits, kMostEditedKeys));
    for (part_ = 0; part_ < parts_; ++part_) {
      index_.assign(entries / parts_ + kSpareEntries, {});
      free_entries_ = index_.size();
      if (Result<> step = index_edits(); !step) return step.error();
      if (Result<> step = judge_members(); !step) return step.error();
    }
    return std::move(plan_);
  }

 private:
  // By chance, a part may get a few members more than its share.
  static constexpr uint64_t kSpareEntries = 128;
  // This caps the filter `may_be_edited_`. With more edited keys the filter has more false
  // positives, which only cost needless lookups.
  static constexpr uint64_t kMostEditedKeys = 1 << 20;

  // The latest edit of one member of one key. A time is a member's position in the journals,
  // counted from 1. The snapshot's members all have time 0.
  struct Entry {
    XXH128_hash_t hash{};
    uint64_t last_edit = 0;  // 0 in a free entry
    uint64_t last_move = 0;  // when it last lost its place in the order, or took a new one
  };

  XXH128_hash_t hash_of_key(const Record& record) const {
    return XXH3_128bits_withSeed(record.key.data(), record.key.size(), seed_ + record.table);
  }

  // Calls visit(position, member, hash, entry) for each member whose hash falls in the current
  // part. `entry` is the member's entry in the index, or the free entry that it would get.
  template <class Visit>
  void visit_part(const Record& record, XXH128_hash_t key_hash, Visit visit) {
    disk::MemberReader reader(record);
    disk::Member member;
    for (uint64_t position = 0; free_entries_ != 0 && reader.next(member); ++position) {
      const std::string_view name =
          record.type == shm::Type::kList ? disk::bytes_of(member.number) : member.name;
      XXH128_hash_t hash = XXH3_128bits_withSeed(name.data(), name.size(), key_hash.low64);
      hash.high64 ^= key_hash.high64;
      if (hash.high64 % parts_ == part_) visit(position, member, hash, find(hash));
    }
  }

  Entry& find(XXH128_hash_t hash) {
    for (size_t at = hash.low64 % index_.size();; at = at + 1 == index_.size() ? 0 : at + 1) {
      Entry& entry = index_[at];
      if (entry.last_edit == 0 || XXH128_isEqual(entry.hash, hash) != 0) return entry;
    }
  }

  // Calls visit(record, time) for each record of a collection. The time is its first member's.
  template <class Visit>
  Result<> visit_records(std::span<const SavedFile> files, Visit visit) {
    uint64_t time = 1;
    for (const SavedFile& file : files) {
      Result<> read = read_(file, [&](std::span<const Record> frame) -> Result<> {
        for (const Record& record : frame) {
          if (!record.is_of_collection()) continue;
          visit(record, file.is_snapshot() ? 0 : time);
          if (!file.is_snapshot()) time += record.members;
        }
        if (free_entries_ == 0) return Error{"the journals have changed while being loaded"};
        return {};
      });
      if (!read) return read;
    }
    return {};
  }

  Result<> index_edits() {
    return visit_records(files_.journals(), [&](const Record& record, uint64_t time) {
      if (record.kind != Record::kEdits) return;
      const XXH128_hash_t key_hash = hash_of_key(record);
      may_be_edited_[key_hash.low64 % may_be_edited_.size()] = true;
      visit_part(
          record, key_hash,
          [&](uint64_t position, const disk::Member& member, XXH128_hash_t hash, Entry& entry) {
            if (entry.last_edit == 0) --free_entries_;
            entry.hash = hash;
            entry.last_edit = time + position;
            if (member.removes || member.is_new) entry.last_move = entry.last_edit;
          });
    });
  }

  Result<> judge_members() {
    uint64_t end = 0;
    return visit_records(files_.sequence, [&](const Record& record, uint64_t first_time) {
      const uint64_t first = std::exchange(end, end + record.members);
      const XXH128_hash_t key_hash = hash_of_key(record);
      if (!may_be_edited_[key_hash.low64 % may_be_edited_.size()]) return;
      plan_.superseded_.resize(std::max(plan_.superseded_.size(), end));
      plan_.keeps_place_.resize(plan_.superseded_.size());
      visit_part(record, key_hash,
                 [&](uint64_t position, const disk::Member& member, XXH128_hash_t /*hash*/,
                     const Entry& entry) {
                   const uint64_t time = first_time == 0 ? 0 : first_time + position;
                   plan_.superseded_[first + position] = member.removes || entry.last_edit > time;
                   plan_.keeps_place_[first + position] = record.type == shm::Type::kHash &&
                                                          !member.removes &&
                                                          entry.last_move <= time;
                 });
    });
  }

  const Files& files_;
  const uint64_t seed_;
  const ReplayPlan::Read& read_;
  MemberPlan plan_;
  std::vector<bool> may_be_edited_;  // by the hash of a key
  uint64_t parts_ = 1;
  uint64_t part_ = 0;
  std::vector<Entry> index_;
  uint64_t free_entries_ = 0;
};

Result<MemberPlan> MemberPlan::make(const Files& files, uint64_t edits, uint64_t memory,
                                    uint64_t seed, const ReplayPlan::Read& read) {
  if (edits == 0) return MemberPlan();
  return Planner(files, seed, read).make(edits, memory);
}

}  // namespace larder::persist
