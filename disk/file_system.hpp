// All that Larder asks of a file system, so that a simulation can fill, stall or cut it off.
// Every error names the file.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace larder::disk {

// A file's status changes when it is written to, or when another file takes its name.
struct FileStatus {
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;

  bool operator==(const FileStatus&) const = default;
};

// An open file. One thread uses it at a time.
class File {
 public:
  virtual ~File() = default;

  // Each of these two transfers every byte, or fails.
  virtual Result<> read_at(uint64_t offset, std::span<char> out) = 0;
  virtual Result<> write_at(uint64_t offset, std::string_view bytes) = 0;
  virtual Result<> truncate(uint64_t size) = 0;
  // Makes the file's bytes durable, but not its name.
  virtual Result<> sync() = 0;
  virtual Result<FileStatus> status() = 0;
  // Takes the place of any file at `path`, in one step. Later errors give the new name.
  virtual Result<> rename(std::string path) = 0;
};

// Any thread may call it.
class FileSystem {
 public:
  enum class Access {
    kRead,
    kUpdate,   // creates the file if it is absent
    kReplace,  // creates an empty file, in place of any that has the name
  };

  virtual ~FileSystem() = default;

  virtual Result<std::unique_ptr<File>> open(const std::string& path, Access access) = 0;
  // Nothing if there is no such file.
  virtual Result<std::optional<FileStatus>> status(const std::string& path) = 0;
  virtual Result<> rename(const std::string& from, const std::string& to) = 0;
  // It is no error if the file is absent.
  virtual Result<> remove(const std::string& path) = 0;

  // The names in a folder, in no order.
  virtual Result<std::vector<std::string>> list(const std::string& folder) = 0;
  // Makes the names in a folder durable.
  virtual Result<> sync_folder(const std::string& folder) = 0;
  virtual Result<uint64_t> free_bytes(const std::string& folder) = 0;
};

FileSystem& real_file_system();

// The errors for an errno.
Error cannot_read(const std::string& path, int number);
Error cannot_write(const std::string& path, int number);

}  // namespace larder::disk
