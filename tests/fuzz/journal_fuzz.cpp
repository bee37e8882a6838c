#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/saved_file.hpp"

namespace larder::fuzz {

std::vector<std::string> seeds() {
  using disk::Record;
  Frames frames{{{.key = "a", .value = "1", .deadline = kNow - 1}, {.key = "b", .value = "2"}},
                {{.kind = Record::kDeadline, .key = "a", .deadline = kNow + 1000}},
                {{.kind = Record::kRemove, .key = "b"}},
                {{.table = 1, .key = "c", .value = "3"}, {.kind = Record::kClear, .table = 1}},
                {{.kind = Record::kOrder, .word = 0x0123'4567'89ab'cdef}}};
  std::vector<std::string> inputs = seeds_of(disk::FileKind::kJournal, frames);

  // A key in each of the tables is more than maxmemory.
  for (uint8_t table = 0; table < shm::kDatabases; ++table) {
    frames[0].push_back({.table = table, .key = "key", .deadline = kNow + table - 8});
  }
  inputs.push_back(seeds_of(disk::FileKind::kJournal, frames).back());

  using enum shm::Type;
  for (const shm::Type type : {kHash, kSet, kSortedSet, kList}) {
    frames = {{{.kind = Record::kCollection, .key = "a", .value = "abc", .type = type},
               {.kind = Record::kCollection, .key = "b", .value = "a", .type = type}},
              {{.kind = Record::kEdits, .key = "a", .value = "-ab+d", .type = type},
               {.kind = Record::kEdits, .key = "b", .value = "b-a", .type = type}},
              {{.kind = Record::kEdits, .key = "absent", .value = "a", .type = type}}};
    inputs.push_back(seeds_of(disk::FileKind::kJournal, frames).back());
  }
  return inputs;
}

void run(std::string_view input) { load_and_audit(disk::FileKind::kJournal, input); }

}  // namespace larder::fuzz
