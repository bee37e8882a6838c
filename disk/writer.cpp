#include "disk/writer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <zstd.h>

#include <filesystem>

#include "base/text.hpp"

namespace larder::disk {
namespace {

constexpr int kCompressionLevel = 1;

Error cannot_write(const std::string& path, int number) {
  return {fmt::format("cannot write {}: {}; free space on its disk, or check the disk", quote(path),
                      describe_errno(number))};
}

}  // namespace

void append_record(std::string& frame, const Record& record) {
  append_record_head(frame, record);
  frame += record.value;
}

void append_record_head(std::string& frame, const Record& record) {
  const RecordHeader header{record.kind,
                            record.table,
                            static_cast<uint32_t>(record.key.size()),
                            static_cast<uint32_t>(record.value.size()),
                            record.deadline,
                            record.word};
  frame.append(bytes_of(header)).append(record.key);
}

Result<> sync_path(const std::string& path) {
  const shm::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || fsync(file.get()) != 0) return cannot_write(path, errno);
  return {};
}

Result<Writer> Writer::create(std::string path, FileKind kind) {
  Writer writer;
  writer.path_ = std::move(path);
  writer.kind_ = kind;
  writer.file_ =
      shm::Fd(open(writer.path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!writer.file_) return cannot_write(writer.path_, errno);
  if (kind == FileKind::kSnapshot) {
    writer.compressor_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
    if (!writer.compressor_) return cannot_write(writer.path_, ENOMEM);
  }
  return writer;
}

Result<> Writer::write_at(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0) return cannot_write(path_, errno);
    offset += written;
    bytes.remove_prefix(written);
  }
  return {};
}

Result<> Writer::write_frame(std::string_view records) {
  if (records.size() > kMaxFrameSize) return cannot_write(path_, EFBIG);
  std::string_view body = records;
  if (compressor_) {
    compressed_.resize(std::max(compressed_.size(), ZSTD_compressBound(records.size())));
    const size_t size = ZSTD_compressCCtx(compressor_.get(), compressed_.data(), compressed_.size(),
                                          records.data(), records.size(), kCompressionLevel);
    if (ZSTD_isError(size) != 0) return cannot_write(path_, ENOMEM);
    body = {compressed_.data(), size};
  }
  FrameHeader header{
      static_cast<uint32_t>(body.size()),
      static_cast<uint32_t>(compressor_ ? records.size()
                                        : std::min<uint64_t>(size_ - synced_size_, UINT32_MAX)),
      checksum_of(body)};
  header.checksum = checksum_of(header, size_);
  Result<> written = write_at(size_, bytes_of(header));
  if (written) written = write_at(size_ + sizeof header, body);
  if (written) {
    size_ += sizeof header + body.size();
  } else {
    // If this fails too, the reader finds a torn tail.
    std::ignore = ftruncate(file_.get(), static_cast<off_t>(size_));
  }
  return written;
}

Result<> Writer::write_header(FileHeader header) {
  header.kind = kind_;
  if (kind_ == FileKind::kSnapshot) header.size = size_;
  header.checksum = checksum_of(header, 0);
  return write_at(0, bytes_of(header));
}

Result<> Writer::sync() {
  if (fdatasync(file_.get()) != 0) return cannot_write(path_, errno);
  synced_size_ = size_;
  return {};
}

Result<> Writer::rename(std::string path) {
  if (::rename(path_.c_str(), path.c_str()) != 0) return cannot_write(path, errno);
  path_ = std::move(path);
  return sync_path(std::filesystem::path(path_).parent_path());
}

}  // namespace larder::disk
