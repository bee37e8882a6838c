#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "disk/file_system.hpp"
#include "disk/format.hpp"

namespace larder::disk {

// Reads a snapshot or a journal, and trusts none of it. Its errors name the file and the fault.
class Reader {
 public:
  // The records are valid only during the call. Returning an error stops the reading.
  using Visit = std::function<Result<>(std::span<const Record> frame)>;

  static Result<Reader> open(FileSystem& file_system, std::string path);

  // Reads every frame. Without `visit` it only checks their checksums, which is much faster.
  Result<> read(const Visit& visit);
  Result<> read_at(uint64_t offset, void* out, size_t size) const;

  const FileHeader& header() const { return header_; }
  const std::string& path() const { return path_; }
  const FileStatus& status() const { return status_; }
  uint64_t size() const { return status_.size; }
  // The end of the whole frames so far. If that falls short of size() once read() has succeeded,
  // the rest is the torn tail of a journal.
  uint64_t offset() const { return offset_; }

 private:
  enum class Frame { kWhole, kTorn, kDamaged };

  Result<Frame> read_frame(FrameHeader& frame);
  Result<Frame> judge_fault(bool is_blank);
  bool decode(const FrameHeader& frame);
  bool follows_in_snapshot(const Record& record);
  Error damaged(std::string_view fault) const;

  std::string path_;
  std::unique_ptr<File> file_;
  FileStatus status_;
  FileHeader header_;
  uint64_t offset_ = sizeof(FileHeader);
  std::string stored_;
  std::string raw_;
  std::vector<Record> records_;
  // For a snapshot: how many keys it has had so far, and the collection that the next record
  // may continue or discard.
  uint64_t keys_ = 0;
  shm::Type last_type_ = shm::Type::kString;
  uint8_t last_table_ = 0;
  std::string last_key_;
};

}  // namespace larder::disk
