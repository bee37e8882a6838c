#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/saved_file.hpp"

namespace larder::fuzz {

std::vector<std::string> seeds() {
  const std::string chained(5000, 'v');
  Frames frames{{{.key = "plain", .value = "value", .word = 4},
                 {.key = "expired", .value = "value", .deadline = kNow - 1}},
                {{.table = 15, .key = "", .value = "", .deadline = kNow + 1000, .word = 21}}};
  std::vector<std::string> inputs = seeds_of(disk::FileKind::kSnapshot, frames);

  // A key in each of the tables is more than maxmemory.
  frames = {{{.key = "chained", .value = chained}}};
  for (uint8_t table = 0; table < shm::kDatabases; ++table) {
    frames[0].push_back({.table = table, .key = "key", .deadline = kNow + 1000});
  }
  inputs.push_back(seeds_of(disk::FileKind::kSnapshot, frames).back());

  using disk::Record;
  using enum shm::Type;
  for (const shm::Type type : {kHash, kSet, kSortedSet, kList}) {
    frames = {{{.kind = Record::kCollection, .key = "in parts", .value = "abc", .type = type}},
              {{.kind = Record::kEdits, .key = "in parts", .value = "c+d", .type = type},
               {.kind = Record::kCollection, .key = "taken back", .value = "a", .type = type},
               {.kind = Record::kRemove, .key = "taken back"},
               {.kind = Record::kRemove, .key = "taken back", .word = Record::kLeftOut}}};
    inputs.push_back(seeds_of(disk::FileKind::kSnapshot, frames).back());
  }
  return inputs;
}

void run(std::string_view input) { load_and_audit(disk::FileKind::kSnapshot, input); }

}  // namespace larder::fuzz
