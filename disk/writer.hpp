#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "disk/format.hpp"
#include "shm/fd.hpp"

struct ZSTD_CCtx_s;

namespace larder::disk {

void append_record(std::string& frame, const Record& record);
// All but its value, which must come next.
void append_record_head(std::string& frame, const Record& record);

// Writes one new file, frame by frame. Its errors name the file.
class Writer {
 public:
  // Truncates a file that has the name already. The header is written by write_header().
  static Result<Writer> create(std::string path, FileKind kind);

  // On failure, the file is cut back to the frames before this one.
  Result<> write_frame(std::string_view records);
  // Fills in the kind, a snapshot's size, and the checksum.
  Result<> write_header(FileHeader header);
  Result<> sync();
  // Takes the place of any file at `path`, in one step, and makes the new name durable.
  Result<> rename(std::string path);

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

 private:
  Result<> write_at(uint64_t offset, std::string_view bytes);

  std::string path_;
  FileKind kind_{};
  shm::Fd file_;
  uint64_t size_ = sizeof(FileHeader);
  uint64_t synced_size_ = 0;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  std::string compressed_;
};

// Makes a file's data, or a folder's names, durable.
Result<> sync_path(const std::string& path);

}  // namespace larder::disk
