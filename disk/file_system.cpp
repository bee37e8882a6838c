#include "disk/file_system.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "base/text.hpp"
#include "shm/fd.hpp"

namespace larder::disk {
namespace {

FileStatus status_from(const struct stat& status) {
  return {status.st_ino, static_cast<uint64_t>(status.st_size),
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

// For a system call that returns 0 or sets errno.
Result<> written(int returned, const std::string& path) {
  return returned == 0 ? Result<>() : cannot_write(path, errno);
}

class RealFile final : public File {
 public:
  RealFile(shm::Fd fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  Result<> read_at(uint64_t offset, std::span<char> out) override {
    while (!out.empty()) {
      const ssize_t count = pread(fd_.get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0) return cannot_read(path_, errno);
      if (count == 0) return Error{fmt::format("cannot read {}: it has shrunk", quote(path_))};
      offset += count;
      out = out.subspan(count);
    }
    return {};
  }

  Result<> write_at(uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count =
          pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0) return cannot_write(path_, errno);
      offset += count;
      bytes.remove_prefix(count);
    }
    return {};
  }

  Result<> truncate(uint64_t size) override {
    return written(ftruncate(fd_.get(), static_cast<off_t>(size)), path_);
  }

  Result<> sync() override { return written(fdatasync(fd_.get()), path_); }

  Result<FileStatus> status() override {
    struct stat status {};
    if (fstat(fd_.get(), &status) != 0) return cannot_read(path_, errno);
    return status_from(status);
  }

  Result<> rename(std::string path) override {
    Result<> renamed = real_file_system().rename(path_, path);
    if (renamed) path_ = std::move(path);
    return renamed;
  }

 private:
  shm::Fd fd_;
  std::string path_;
};

class RealFileSystem final : public FileSystem {
 public:
  Result<std::unique_ptr<File>> open(const std::string& path, Access access) override {
    // A pipe in a file's place must not block the caller.
    int flags = O_CLOEXEC | O_NONBLOCK | (access == Access::kRead ? O_RDONLY : O_RDWR | O_CREAT);
    if (access == Access::kReplace) {
      // Unlink rather than truncate, which would write through a link that someone has planted.
      unlink(path.c_str());
      flags |= O_EXCL;
    }
    shm::Fd fd(::open(path.c_str(), flags, 0600));
    if (!fd) return access == Access::kRead ? cannot_read(path, errno) : cannot_write(path, errno);
    return std::unique_ptr<File>(std::make_unique<RealFile>(std::move(fd), path));
  }

  Result<std::optional<FileStatus>> status(const std::string& path) override {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0) return std::optional(status_from(status));
    if (errno == ENOENT) return std::optional<FileStatus>();
    return cannot_read(path, errno);
  }

  Result<> rename(const std::string& from, const std::string& to) override {
    return written(::rename(from.c_str(), to.c_str()), to);
  }

  Result<> remove(const std::string& path) override {
    return unlink(path.c_str()) == 0 || errno == ENOENT ? Result<>() : cannot_write(path, errno);
  }

  Result<std::vector<std::string>> list(const std::string& folder) override {
    std::vector<std::string> names;
    std::error_code failure;
    for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
         entry.increment(failure)) {
      names.push_back(entry->path().filename());
    }
    if (failure) return cannot_read(folder, failure.value());
    return names;
  }

  Result<> sync_folder(const std::string& folder) override {
    const shm::Fd fd(::open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    return written(fd ? fsync(fd.get()) : -1, folder);
  }

  Result<uint64_t> free_bytes(const std::string& folder) override {
    struct statvfs status {};
    if (statvfs(folder.c_str(), &status) != 0) return cannot_read(folder, errno);
    // A file system with no limit, such as a ramfs, reports no blocks at all.
    return status.f_blocks == 0 ? uint64_t{INT64_MAX} : status.f_bavail * status.f_frsize;
  }
};

}  // namespace

FileSystem& real_file_system() {
  static RealFileSystem file_system;
  return file_system;
}

Error cannot_read(const std::string& path, int number) {
  return {fmt::format("cannot read {}: {}", quote(path), describe_errno(number))};
}

Error cannot_write(const std::string& path, int number) {
  return {fmt::format("cannot write {}: {}; free space on its disk, or check the disk", quote(path),
                      describe_errno(number))};
}

}  // namespace larder::disk
