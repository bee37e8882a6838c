// What a local reader may see while the daemon reuses memory. The input is a row of Scribbles
// over a segment with keys of every type and form. Each read must end, and stay within the
// segment and its own buffer.
#include <sys/mman.h>

#include "client/src/string_table.hpp"
#include "daemon/commands/editor.hpp"
#include "disk/format.hpp"
#include "shm/collection_queries.hpp"
#include "tests/fuzz/harness.hpp"

namespace larder::fuzz {
namespace {

using shm::Type;

struct [[gnu::packed]] Scribble {
  uint16_t item;    // among those that have something in them
  uint16_t offset;  // within it, if it is that long
  uint8_t size;     // less one, of the bytes below
  uint64_t bytes;
};

struct Sample {
  std::string key;
  Type type;
  size_t members;
};

// Some are too long for a leaf, and one for a single chunk.
std::string name_at(size_t index) {
  return std::to_string(index) + std::string(index == 20 ? 5000 : index % 50 == 9 ? 300 : 0, 'n');
}

class Segment {
 public:
  Segment() {
    Cache cache(0);
    for (const Type type : {Type::kHash, Type::kSet, Type::kSortedSet}) {
      const std::string name(shm::name_of(type));
      samples.insert(samples.end(), {{name + ":small", type, 5},
                                     {name + ":large", type, 700},
                                     {name + std::string(5000, 'k'), type, 12}});
    }
    for (const Sample& sample : samples) add(cache.commands(), sample);
    samples.push_back({"string", Type::kString, 0});
    const std::string value(9000, 'v');
    const std::array<std::string_view, 2> pair = {"string", value};
    cache.commands().operations().set_pairs(0, pair, false);

    // As in a client, all that a reference can reach is mapped, and only the start is backed.
    const shm::Header& original = cache.engine().keyspace().segment();
    const size_t used = original.high_water * shm::kRefUnit;
    void* memory = mmap(nullptr, shm::kMaxSegmentSize + 4 * shm::kHugePageSize, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED &&
                mprotect(memory, used + shm::kPageSize, PROT_READ | PROT_WRITE) == 0,
            "cannot map the segment");
    bytes_ = static_cast<char*>(std::memcpy(memory, &original, used));
    find_items(used);
  }

  const shm::Header& header() const { return *reinterpret_cast<const shm::Header*>(bytes_); }
  size_t items() const { return items_.size(); }

  // Swaps the scribble's bytes with the segment's, so doing it again undoes it.
  void swap(Scribble& scribble) {
    const std::span<char> item = items_[scribble.item % items_.size()];
    char* const own = reinterpret_cast<char*>(&scribble) + offsetof(Scribble, bytes);
    std::swap_ranges(own, own + 1 + scribble.size % 8, &item[scribble.offset % item.size()]);
  }

  std::vector<Sample> samples;

 private:
  static void add(commands::Commands& commands, const Sample& sample) {
    const store::Key key = commands.engine().keyspace().key(0, sample.key);
    commands::Editor editor(commands.operations(), key, {}, sample.type);
    for (size_t i = 0; i < sample.members; ++i) {
      if (sample.type == Type::kSortedSet) {
        editor->put_score(name_at(i), static_cast<double>(i));
      } else {
        editor->put(name_at(i), sample.type == Type::kHash ? name_at(i + 1) : "");
      }
    }
    require(editor.commit({}).status == shm::Status::kOk, "cannot store a sample");
  }

  // Most of a segment is zeros, where a scribble would be wasted. A run of other bytes, up to the
  // end of its chunk at most, is near enough to an item.
  void find_items(size_t used) {
    bool in_run = false;
    for (size_t at = shm::kPageSize; at < used; at += shm::kRefUnit) {
      const bool is_blank =
          std::all_of(bytes_ + at, bytes_ + at + shm::kRefUnit, std::logical_not());
      if (!is_blank && (!in_run || at % shm::kMaxChunkSize == 0))
        items_.emplace_back(bytes_ + at, 0);
      if (!is_blank) items_.back() = {items_.back().data(), items_.back().size() + shm::kRefUnit};
      in_run = !is_blank;
    }
  }

  char* bytes_ = nullptr;
  std::vector<std::span<char>> items_;
};

Segment& segment() {
  static Segment built;
  return built;
}

// Asks what the library would ask of the item's type. Returns how many members it has found.
size_t query(shm::BucketVisit& visit, const shm::ItemView& item, std::span<char> room) {
  if (item.type() == Type::kString) shm::copy_value(visit, item, room.data(), room.size());
  for (const size_t index : {0, 4, 9, 19, 20, 350, 699, 700}) {
    if (item.type() == Type::kHash) shm::read_field(visit, item, name_at(index), room);
    if (item.type() == Type::kSet) shm::has_member(visit, item, name_at(index));
    if (item.type() == Type::kSortedSet) shm::read_score(visit, item, name_at(index));
  }
  if (item.type() == Type::kSortedSet) {
    return shm::CollectionReader(visit, item).most_members() - size_t{shm::is_large(item)};
  }
  if (item.type() != Type::kHash && item.type() != Type::kSet) return 0;
  client::StringTable table(room.data(), room.size());
  shm::read_whole(
      visit, item, [&](size_t strings) { table.start(strings); },
      [&](size_t size) { return table.place(size); });
  return table.strings() / (item.type() == Type::kHash ? 2 : 1);
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs = {{}};
  // In each item: its sizes, and what follows its header, such as a child or a long string.
  for (size_t item = 0; item < segment().items(); ++item) {
    for (const uint16_t offset : {8, 16, 28}) {
      const Scribble scribble{static_cast<uint16_t>(item), offset, 1, 0x80 + item * offset};
      inputs.push_back(std::string("\xff\xff").append(disk::bytes_of(scribble)));
    }
  }
  return inputs;
}

void run(std::string_view input) {
  std::vector<char> room(take<uint16_t>(input));
  std::vector<Scribble> scribbles;
  while (!input.empty()) segment().swap(scribbles.emplace_back(take<Scribble>(input)));

  const shm::Header& header = segment().header();
  for (const Sample& sample : segment().samples) {
    const uint64_t hash = shm::hash_key(sample.key, header.hash_seed);
    shm::BucketVisit visit(header);
    visit.locate(0, hash);
    shm::Found found;
    size_t members = 0;
    const shm::Lookup outcome =
        shm::look_up(visit, sample.key, hash, found,
                     [&](const shm::ItemView& item) { members = query(visit, item, room); });
    require(!scribbles.empty() || (outcome == shm::Lookup::kFound && members == sample.members),
            "a sound segment is misread");
  }
  for (; !scribbles.empty(); scribbles.pop_back()) segment().swap(scribbles.back());
}

}  // namespace larder::fuzz
