#include "disk/reader.hpp"

#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.hpp"
#include "disk/members.hpp"
#include "shm/collection.hpp"

namespace larder::disk {
namespace {

constexpr size_t kSectorSize = 512;

// Whether any sector's share of `bytes` is all zeros, which is what a power cut leaves where the
// file had grown but the sector was not yet written. A partial sector counts, however few of the
// bytes lie in it.
bool has_blank_sector(std::string_view bytes, uint64_t offset) {
  while (!bytes.empty()) {
    const std::string_view sector = bytes.substr(0, kSectorSize - offset % kSectorSize);
    if (sector.find_first_not_of('\0') == std::string_view::npos) return true;
    offset += sector.size();
    bytes.remove_prefix(sector.size());
  }
  return false;
}

// Takes the CollectionPrefix off the record's value, and checks and counts its members.
bool decode_collection(Record& record, const FileHeader& file) {
  CollectionPrefix prefix{};
  if (file.version < kVersionWithCollections || record.value.size() < sizeof prefix) return false;
  std::memcpy(&prefix, record.value.data(), sizeof prefix);
  record.value.remove_prefix(sizeof prefix);
  record.type = prefix.type;
  record.mebibytes = prefix.mebibytes;
  if (!shm::is_collection(record.type)) return false;
  const bool may_remove = record.kind == Record::kEdits && file.kind == FileKind::kJournal;
  MemberReader reader(record);
  for (Member member; reader.next(member); ++record.members) {
    if (member.removes && !may_remove) return false;
  }
  return !reader.is_malformed();
}

bool decode_record(Record& record, const FileHeader& file) {
  if (record.kind < Record::kPut || record.kind > Record::kEdits ||
      record.table >= shm::kDatabases || record.key.size() > shm::kMaxKeySize) {
    return false;
  }
  if (record.is_of_collection()) return decode_collection(record, file);
  if (record.kind == Record::kOrder && !shm::is_valid_order(record.word)) return false;
  return record.value.size() <= shm::kMaxValueSize;
}

}  // namespace

Result<Reader> Reader::open(FileSystem& file_system, std::string path) {
  Result<std::unique_ptr<File>> file = file_system.open(path, FileSystem::Access::kRead);
  if (!file) return file.error();
  const Result<FileStatus> status = (*file)->status();
  if (!status) return status.error();
  Reader reader;
  reader.path_ = std::move(path);
  reader.file_ = std::move(*file);
  reader.status_ = *status;
  FileHeader& header = reader.header_;
  const Result<> read =
      reader.read_at(0, &header, std::min<uint64_t>(reader.size(), sizeof header));
  if (!read) return read.error();

  if (header.kind != FileKind::kSnapshot && header.kind != FileKind::kJournal) {
    return reader.damaged("it does not begin as a Larder snapshot or journal does");
  }
  if (header.version > kVersionWithCollections) {
    return Error{
        fmt::format("{} has format version {}, and needs a newer Larder than this, which "
                    "reads up to version {}",
                    quote(reader.path_), header.version, kVersionWithCollections)};
  }
  if (reader.size() < sizeof header || header.checksum != checksum_of(header, 0) ||
      !shm::is_valid_order(header.order)) {
    return reader.damaged("its header fails its checksum");
  }
  if (header.kind == FileKind::kSnapshot && header.size != reader.size()) {
    return reader.damaged(fmt::format("it has {} bytes, not {}", reader.size(), header.size));
  }
  return reader;
}

Error Reader::damaged(std::string_view fault) const {
  return {fmt::format("{} is damaged: {}", quote(path_), fault)};
}

Result<> Reader::read_at(uint64_t offset, void* out, size_t size) const {
  return file_->read_at(offset, {static_cast<char*>(out), size});
}

Result<> Reader::read(const Visit& visit) {
  keys_ = 0;
  last_type_ = shm::Type::kString;
  for (offset_ = sizeof header_; offset_ < size();) {
    FrameHeader frame;
    const Result<Frame> state = read_frame(frame);
    if (!state) return state.error();
    if (*state == Frame::kTorn && header_.kind == FileKind::kJournal) return {};
    if (*state != Frame::kWhole) {
      return damaged(fmt::format("the frame at byte {} fails its checksum", offset_));
    }
    if (visit) {
      if (!decode(frame)) return damaged(fmt::format("the frame at byte {} is malformed", offset_));
      if (Result<> visited = visit(records_); !visited) return visited;
    }
    offset_ += sizeof frame + frame.stored_size;
  }
  if (visit && header_.kind == FileKind::kSnapshot && keys_ != header_.keys) {
    return damaged(fmt::format("it has {} keys, not {}", keys_, header_.keys));
  }
  return {};
}

// A kill tears only the last frame. A power cut may also leave blank sectors in any frames that
// were not yet synced.
Result<Reader::Frame> Reader::read_frame(FrameHeader& frame) {
  if (size() - offset_ < sizeof frame) return Frame::kTorn;
  if (Result<> read = read_at(offset_, &frame, sizeof frame); !read) return read.error();
  const uint64_t body = offset_ + sizeof frame;
  if (frame.checksum == checksum_of(frame, offset_)) {
    if (frame.stored_size > ZSTD_compressBound(kMaxFrameSize)) return Frame::kDamaged;
    if (frame.stored_size > size() - body) return Frame::kTorn;
    stored_.resize(frame.stored_size);
    if (Result<> read = read_at(body, stored_.data(), stored_.size()); !read) return read.error();
    if (checksum_of(stored_) == frame.body_checksum) return Frame::kWhole;
    return has_blank_sector(stored_, body) ? judge_fault(/*is_blank=*/true) : Frame::kDamaged;
  }
  stored_.resize(std::min<uint64_t>(size() - offset_, sizeof frame + kSectorSize));
  if (Result<> read = read_at(offset_, stored_.data(), stored_.size()); !read) return read.error();
  return judge_fault(has_blank_sector(stored_, offset_));
}

// Tells a torn tail from damage by looking for valid frame headers after the faulty frame. If there
// is one, the fault is damage, unless it is a blank in bytes that had not yet been synced.
Result<Reader::Frame> Reader::judge_fault(bool is_blank) {
  constexpr uint64_t kWindow = 1 << 20;
  for (uint64_t start = offset_ + 1; start + sizeof(FrameHeader) <= size(); start += kWindow) {
    stored_.resize(std::min(kWindow + sizeof(FrameHeader) - 1, size() - start));
    if (Result<> read = read_at(start, stored_.data(), stored_.size()); !read) return read.error();
    for (size_t at = 0; at + sizeof(FrameHeader) <= stored_.size(); ++at) {
      FrameHeader frame;
      std::memcpy(&frame, stored_.data() + at, sizeof frame);
      if (frame.checksum != checksum_of(frame, start + at)) continue;
      const bool had_been_synced = start + at - offset_ > frame.extent;
      if (!is_blank || had_been_synced) return Frame::kDamaged;
    }
  }
  return Frame::kTorn;
}

bool Reader::decode(const FrameHeader& frame) {
  std::string_view rest = stored_;
  if (header_.kind == FileKind::kSnapshot) {
    if (frame.extent > kMaxFrameSize) return false;
    if (ZSTD_getFrameContentSize(stored_.data(), stored_.size()) != frame.extent) return false;
    raw_.resize(frame.extent);
    if (ZSTD_decompress(raw_.data(), raw_.size(), stored_.data(), stored_.size()) != raw_.size()) {
      return false;
    }
    rest = raw_;
  }
  records_.clear();
  while (!rest.empty()) {
    RecordHeader head{};
    if (rest.size() < sizeof head) return false;
    std::memcpy(&head, rest.data(), sizeof head);
    rest.remove_prefix(sizeof head);
    const size_t size = size_t{head.key_size} + head.value_size;
    if (rest.size() < size) return false;
    records_.push_back({static_cast<Record::Kind>(head.kind), head.table,
                        rest.substr(0, head.key_size), rest.substr(head.key_size, head.value_size),
                        head.deadline, head.word});
    if (!decode_record(records_.back(), header_)) return false;
    if (header_.kind == FileKind::kSnapshot && !follows_in_snapshot(records_.back())) return false;
    rest.remove_prefix(size);
  }
  return true;
}

// Whether the record may come next. It also counts the keys.
bool Reader::follows_in_snapshot(const Record& record) {
  const shm::Type type_before = std::exchange(last_type_, record.type);
  if (record.kind == Record::kCollection) {
    last_table_ = record.table;
    last_key_ = record.key;
  }
  if (record.kind == Record::kPut || record.kind == Record::kCollection) {
    ++keys_;
    return true;
  }
  if (record.is_left_out()) return header_.version >= kVersionWithCollections;
  if (type_before == shm::Type::kString || record.table != last_table_ || record.key != last_key_) {
    return false;
  }
  if (record.kind != Record::kRemove) return record.type == type_before;
  --keys_;
  return true;
}

}  // namespace larder::disk
