#include "daemon/persist/replay_plan.hpp"

#include <algorithm>
#include <array>

namespace larder::persist {

class ReplayPlan::Planner {
 public:
  using Record = disk::Record;

  Planner(const Files& files, uint64_t seed, const Read& read)
      : files_(files), seed_(seed), read_(read) {}

  Result<ReplayPlan> make(uint64_t memory) {
    if (Result<> surveyed = survey(); !surveyed) return surveyed.error();
    if (records_ == 0) return std::move(plan_);
    plan_.journals_.superseded.assign(records_, true);
    // Allow for every record naming a different key, and keep a third of the index empty.
    const uint64_t entries = records_ + records_ / 2;
    parts_ = entries * sizeof(Entry) / memory + 1;
    for (part_ = 0; part_ < parts_; ++part_) {
      index_.assign(entries / parts_ + kSpareEntries, {});
      free_entries_ = index_.size();
      Result<> step = index_journals();
      if (step && files_.snapshot() != nullptr) step = judge_snapshot();
      if (!step) return step.error();
      judge_journals();
    }
    for (Verdicts* verdicts : {&plan_.snapshot_, &plan_.journals_}) {
      std::ranges::sort(verdicts->amendments, {},
                        [](const Amendment& each) -> uint64_t { return each.record; });
    }
    return std::move(plan_);
  }

 private:
  // By chance, a part may get a few keys more than its share.
  static constexpr uint64_t kSpareEntries = 128;

  // What the journals last did to one key. Keys are known only by a 128-bit hash: among a billion
  // keys, two share a hash once in 10^20 loads.
  struct Entry {
    enum Value : uint8_t { kNoEntry, kAsInSnapshot, kPut, kRemoved };

    Amendment amendment_of(uint64_t number) const {
      return {number, is_edited, mebibytes, deadline};
    }

    XXH128_hash_t hash{};
    int64_t deadline = 0;
    uint64_t record : 40 = 0;  // for kPut
    Value value : 2 = kNoEntry;
    bool is_amended : 1 = false;
    bool is_edited : 1 = false;
    uint8_t table : 4 = 0;
    uint16_t mebibytes = 0;
  };
  static_assert(sizeof(Entry) == 32);

  // Counts the journals' records and edits, and finds their last clears and their last order.
  Result<> survey() {
    if (files_.snapshot() != nullptr) plan_.order_ = files_.snapshot()->header.order;
    for (const SavedFile& journal : files_.journals()) {
      Result<> read = read_(journal, [&](std::span<const Record> frame) {
        for (const Record& record : frame) {
          ++records_;
          if (record.kind == Record::kEdits) plan_.edits_ += record.members;
          if (record.kind == Record::kOrder) plan_.order_ = record.word;
          if (record.kind == Record::kClear) cleared_before_[record.table] = records_;
        }
        return Result<>();
      });
      if (!read) return read;
    }
    return {};
  }

  // Calls visit(number, record, hash, entry) for each record whose key falls in the current part.
  // `entry` is the key's entry in the index, or the free entry that it would get.
  template <class Visit>
  Result<> visit_part(std::span<const SavedFile> files, Visit visit) {
    uint64_t number = 0;
    for (const SavedFile& file : files) {
      Result<> read = read_(file, [&](std::span<const Record> frame) -> Result<> {
        // Hash and prefetch several records at a time, so that their cache misses overlap.
        std::array<XXH128_hash_t, 16> hashes;
        for (size_t size = 0; !frame.empty(); frame = frame.subspan(size)) {
          size = std::min(frame.size(), hashes.size());
          for (size_t i = 0; i < size; ++i) {
            const std::string_view key = frame[i].key;
            hashes[i] = XXH3_128bits_withSeed(key.data(), key.size(), seed_ + frame[i].table);
            __builtin_prefetch(&index_[hashes[i].low64 % index_.size()]);
          }
          for (size_t i = 0; i < size; ++i, ++number) {
            if (free_entries_ == 0) return Error{"the journals have changed while being loaded"};
            if (hashes[i].high64 % parts_ != part_) continue;
            visit(number, frame[i], hashes[i], find(hashes[i], frame[i].table));
          }
        }
        return {};
      });
      if (!read) return read;
    }
    return {};
  }

  Entry& find(XXH128_hash_t hash, uint8_t table) {
    for (size_t at = hash.low64 % index_.size();; at = at + 1 == index_.size() ? 0 : at + 1) {
      Entry& entry = index_[at];
      if (entry.value == Entry::kNoEntry ||
          (XXH128_isEqual(entry.hash, hash) != 0 && entry.table == table)) {
        return entry;
      }
    }
  }

  Result<> index_journals() {
    return visit_part(files_.journals(), [&](uint64_t number, const Record& record,
                                             XXH128_hash_t hash, Entry& entry) {
      if (record.kind == Record::kOrder || number < cleared_before_[record.table] ||
          number >= records_) {
        return;
      }
      if (entry.value == Entry::kNoEntry) {
        entry = {.hash = hash, .value = Entry::kAsInSnapshot, .table = record.table};
        --free_entries_;
      }
      entry.is_amended = record.kind == Record::kDeadline || record.kind == Record::kEdits;
      entry.deadline = record.deadline;
      if (record.kind == Record::kEdits) {
        entry.is_edited = true;
        entry.mebibytes = record.mebibytes;
      } else if (!entry.is_amended) {
        const bool is_put = record.kind == Record::kPut || record.kind == Record::kCollection;
        entry.value = is_put ? Entry::kPut : Entry::kRemoved;
        entry.is_edited = false;
        entry.record = number;
      }
    });
  }

  Result<> judge_snapshot() {
    Verdicts& verdicts = plan_.snapshot_;
    return visit_part({files_.snapshot(), 1}, [&](uint64_t number, const Record& record,
                                                  XXH128_hash_t /*hash*/, const Entry& entry) {
      if (cleared_before_[record.table] != 0 || entry.value == Entry::kPut ||
          entry.value == Entry::kRemoved) {
        if (number >= verdicts.superseded.size()) verdicts.superseded.resize(2 * number + 1);
        verdicts.superseded[number] = true;
      } else if (entry.is_amended) {
        verdicts.amendments.push_back(entry.amendment_of(number));
      }
    });
  }

  void judge_journals() {
    for (const Entry& entry : index_) {
      if (entry.value != Entry::kPut) continue;
      const uint64_t number = entry.record;
      plan_.journals_.superseded[number] = false;
      if (entry.is_amended) plan_.journals_.amendments.push_back(entry.amendment_of(number));
    }
  }

  const Files& files_;
  const uint64_t seed_;
  const Read& read_;
  ReplayPlan plan_;
  uint64_t records_ = 0;
  std::array<uint64_t, shm::kDatabases> cleared_before_{};  // by table: a record's number
  uint64_t parts_ = 1;
  uint64_t part_ = 0;
  std::vector<Entry> index_;
  uint64_t free_entries_ = 0;
};

Result<ReplayPlan> ReplayPlan::make(const Files& files, uint64_t memory, uint64_t seed,
                                    const Read& read) {
  return Planner(files, seed, read).make(memory);
}

std::optional<ReplayPlan::Outcome> ReplayPlan::Verdicts::next(const disk::Record& record) {
  const uint64_t number = next_record++;
  if (number < superseded.size() && superseded[number]) return std::nullopt;
  if (next_amendment == amendments.size() || amendments[next_amendment].record != number) {
    return Outcome{record.deadline, record.mebibytes};
  }
  const Amendment& amendment = amendments[next_amendment++];
  return Outcome{amendment.deadline, amendment.is_edited ? amendment.mebibytes : record.mebibytes};
}

}  // namespace larder::persist
