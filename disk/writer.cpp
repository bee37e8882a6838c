#include "disk/writer.hpp"

#include <fmt/format.h>
#include <zstd.h>

#include <tuple>

#include "base/text.hpp"

namespace larder::disk {
namespace {

constexpr int kCompressionLevel = 1;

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

Result<Writer> Writer::create(FileSystem& file_system, std::string path, FileKind kind) {
  Result<std::unique_ptr<File>> file = file_system.open(path, FileSystem::Access::kReplace);
  if (!file) return file.error();
  Writer writer;
  writer.file_system_ = &file_system;
  writer.path_ = std::move(path);
  writer.kind_ = kind;
  writer.file_ = std::move(*file);
  if (kind == FileKind::kSnapshot) {
    writer.compressor_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
    if (!writer.compressor_) return cannot_write(writer.path_, ENOMEM);
  }
  return writer;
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
  FrameHeader header{static_cast<uint32_t>(body.size()),
                     static_cast<uint32_t>(
                         compressor_ ? records.size() : std::min<uint64_t>(unsynced(), UINT32_MAX)),
                     checksum_of(body)};
  header.checksum = checksum_of(header, size_);
  Result<> written = file_->write_at(size_, bytes_of(header));
  if (written) written = file_->write_at(size_ + sizeof header, body);
  if (written) {
    size_ += sizeof header + body.size();
  } else {
    // If this fails too, the reader finds a torn tail.
    std::ignore = file_->truncate(size_);
  }
  return written;
}

Result<> Writer::sync() {
  Result<> synced = file_->sync();
  if (synced) synced_size_ = size_;
  return synced;
}

Result<FileStatus> Writer::finish(FileHeader& header, std::string path) {
  header.kind = kind_;
  if (kind_ == FileKind::kSnapshot) header.size = size_;
  header.checksum = checksum_of(header, 0);
  Result<> step = file_->write_at(0, bytes_of(header));
  if (step) step = sync();
  if (!step) return step.error();

  Result<FileStatus> own = file_->status();
  if (!own) return own;
  const Result<std::optional<FileStatus>> named = file_system_->status(path_);
  if (!named) return named.error();
  if (!*named || (*named)->inode != own->inode || own->size != size_) {
    return Error{fmt::format("{} was removed or changed by another program", quote(path_))};
  }
  if (Result<> renamed = file_->rename(path); !renamed) return renamed.error();
  path_ = std::move(path);
  return own;
}

// The header lies within one sector, so a power cut leaves either the old header or the new one.
Result<> Writer::raise_version(FileHeader& header, uint32_t version) {
  FileHeader raised = header;
  raised.version = version;
  raised.checksum = checksum_of(raised, 0);
  if (Result<> written = file_->write_at(0, bytes_of(raised)); !written) return written;
  header = raised;
  return sync();
}

}  // namespace larder::disk
