#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "disk/file_system.hpp"
#include "disk/format.hpp"

struct ZSTD_CCtx_s;

namespace larder::disk {

void append_record(std::string& frame, const Record& record);
// Appends all of the record but its value, which the caller must append next.
void append_record_head(std::string& frame, const Record& record);

// Writes one new file, frame by frame. Its errors name the file.
class Writer {
 public:
  // Replaces a file that has the name already. The header is written by finish().
  static Result<Writer> create(FileSystem& file_system, std::string path, FileKind kind);

  // On failure, the file is cut back to the frames before this one.
  Result<> write_frame(std::string_view records);
  Result<> sync();
  // Fills in the header's kind and checksum, and a snapshot's size. Then it makes the file durable
  // and gives it the name `path`, in place of any other. The folder has yet to be synced.
  Result<FileStatus> finish(FileHeader& header, std::string path);
  // Raises the format version of a journal, whose `header` finish() has written. The new version is
  // durable when this returns, so a frame that needs it is never found under the old version.
  Result<> raise_version(FileHeader& header, uint32_t version);
  Result<FileStatus> status() const { return file_->status(); }

  uint64_t size() const { return size_; }
  uint64_t unsynced() const { return size_ - synced_size_; }

 private:
  FileSystem* file_system_ = nullptr;
  std::string path_;
  FileKind kind_{};
  std::unique_ptr<File> file_;
  uint64_t size_ = sizeof(FileHeader);
  uint64_t synced_size_ = 0;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  std::string compressed_;
};

}  // namespace larder::disk
