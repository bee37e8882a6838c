#include "tests/fuzz/saved_file.hpp"

#include <zstd.h>

#include <filesystem>
#include <fstream>

#include "daemon/persist/loader.hpp"
#include "disk/members.hpp"
#include "disk/writer.hpp"
#include "shm/collection.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/persistence/no_segments.hpp"

namespace larder::fuzz {
namespace {

using disk::FileKind;

// The options. The bits above them choose the policy.
constexpr uint8_t kRepair = 1;  // make checksums and sizes right, so that a mutation gets past them
constexpr uint8_t kCompress = 2;  // besides, compress each frame, so that it gets past zstd too

struct Folder {
  Folder() { require(mkdtemp(path.data()) != nullptr, "cannot make a temporary folder"); }
  ~Folder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "larder-fuzz-XXXXXX";
};

const std::string& folder() {
  static const Folder made;
  return made.path;
}

std::string compress(std::string_view raw) {
  std::string packed(ZSTD_compressBound(raw.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), raw.data(), raw.size(), 1));
  return packed;
}

std::string repair(FileKind kind, std::string_view input, bool compresses) {
  auto header = take<disk::FileHeader>(input);
  std::string frames;
  while (input.size() >= sizeof(disk::FrameHeader)) {
    auto frame = take<disk::FrameHeader>(input);
    std::string body(input.substr(0, frame.stored_size));
    input.remove_prefix(body.size());
    if (compresses) {
      frame.extent = body.size();
      body = compress(body);
    }
    frame.stored_size = body.size();
    frame.body_checksum = disk::checksum_of(body);
    frame.checksum = disk::checksum_of(frame, sizeof header + frames.size());
    frames.append(disk::bytes_of(frame)).append(body);
  }
  frames += input;
  header.kind = kind;
  header.size = sizeof header + frames.size();
  header.checksum = disk::checksum_of(header, 0);
  return std::string(disk::bytes_of(header)) + frames;
}

// Each byte of the record's value names a member. After a '-' it is removed, and after a '+' long.
void append_collection(std::string& frame, disk::Record record) {
  const std::string_view names = std::exchange(record.value, {});
  disk::MemberWriter writer(frame, record);
  char before = 0;
  for (const char each : names) {
    const char mark = std::exchange(before, each);
    if (each == '-' || each == '+') continue;
    const std::string name(mark == '+' ? shm::kMaxShortString + 1 : 1, each);
    writer.add({name, name, disk::kNumberBeforeRecord + each * disk::kNumberStep, mark == '-'});
  }
  writer.finish();
}

std::string write(FileKind kind, const Frames& frames) {
  const std::string path = folder() + "/seed";
  Result<disk::Writer> writer = disk::Writer::create(disk::real_file_system(), path, kind);
  if (!writer) require(writer.error());
  disk::FileHeader header{.created_ms = kNow, .journal = 1};
  for (const std::vector<disk::Record>& records : frames) {
    std::string frame;
    for (const disk::Record& record : records) {
      if (record.is_of_collection()) header.version = disk::kVersionWithCollections;
      record.is_of_collection() ? append_collection(frame, record)
                                : disk::append_record(frame, record);
      if (record.kind == disk::Record::kRemove && !record.is_left_out()) --header.keys;
      if (record.kind == disk::Record::kPut || record.kind == disk::Record::kCollection) {
        ++header.keys;
      }
    }
    require(writer->write_frame(frame));
  }
  require(static_cast<bool>(writer->finish(header, path)), "cannot write a seed");
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

std::vector<std::string> seeds_of(FileKind kind, const Frames& frames) {
  const std::string file = write(kind, frames);
  std::vector<std::string> inputs{'\0' + file, char{kRepair} + file};
  if (kind == FileKind::kSnapshot) {
    // A journal's frames are a snapshot's before compression.
    inputs.push_back(char{kRepair | kCompress} + write(FileKind::kJournal, frames));
  }
  for (const std::string& input : inputs) require(load_and_audit(kind, input), "a seed is refused");
  return inputs;
}

bool load_and_audit(FileKind kind, std::string_view input) {
  const bool is_snapshot = kind == FileKind::kSnapshot;
  const auto options = take<uint8_t>(input);
  const std::string path =
      is_snapshot ? disk::snapshot_path(folder()) : disk::journal_path(folder(), 1);
  // Some file systems flush a file that is truncated and written again.
  std::filesystem::remove(path);
  std::ofstream(path) << ((options & kRepair) != 0
                              ? repair(kind, input, is_snapshot && (options & kCompress) != 0)
                              : std::string(input));

  const auto file = persist::SavedFile::inspect(disk::real_file_system(), path, kind);
  if (!file) return false;
  require(file->whole_size <= file->status.size, "the reader went past the end");

  Cache cache(options >> 2);
  unit::NoSegments segments;
  const persist::Environment environment{disk::real_file_system(), segments, cache.engine().clock(),
                                         nullptr, [](std::string_view /*activity*/) {}};
  const bool loaded = static_cast<bool>(
      persist::load(environment, folder(), {.sequence = {*file}}, cache.engine()));
  cache.audit();
  return loaded;
}

}  // namespace larder::fuzz
