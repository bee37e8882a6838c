#include "tests/persistence/simulation/disk.hpp"

#include <algorithm>

namespace larder::simulation {
namespace {

using disk::cannot_read;
using disk::cannot_write;

constexpr uint64_t kSector = 512;

uint64_t in_whole_sectors(uint64_t bytes) { return (bytes + kSector - 1) / kSector * kSector; }
bool is_on_disk(const std::string& path) { return path.starts_with(kDir); }

}  // namespace

class Disk::OpenFile final : public disk::File {
 public:
  OpenFile(Disk& disk, std::string path, std::shared_ptr<Inode> inode)
      : disk_(disk), path_(std::move(path)), inode_(std::move(inode)) {}
  ~OpenFile() override {
    if (is_on_disk(path_) && disk_.on_close) disk_.on_close();
  }

  Result<> read_at(uint64_t offset, std::span<char> out) override {
    if (disk_.fails("read", path_) || offset + out.size() > inode_->bytes.size()) {
      return cannot_read(path_, EIO);
    }
    inode_->bytes.copy(out.data(), out.size(), offset);
    return {};
  }

  // As much is written as there is room for.
  Result<> write_at(uint64_t offset, std::string_view bytes) override {
    if (disk_.fails("write", path_)) return cannot_write(path_, EIO);
    const uint64_t limit = is_on_disk(path_) ? in_whole_sectors(inode_->bytes.size()) + disk_.room()
                                             : offset + bytes.size();
    if (offset >= limit) return cannot_write(path_, ENOSPC);
    const std::string_view part = bytes.substr(0, limit - offset);
    resize(std::max(inode_->bytes.size(), offset + part.size()));
    part.copy(inode_->bytes.data() + offset, part.size());
    inode_->unsynced_from = std::min(inode_->unsynced_from, offset);
    return part.size() == bytes.size() ? Result<>() : cannot_write(path_, ENOSPC);
  }

  Result<> truncate(uint64_t size) override {
    if (disk_.fails("truncate", path_)) return cannot_write(path_, EIO);
    resize(size);
    return {};
  }

  Result<> sync() override {
    if (disk_.fails("sync", path_)) return cannot_write(path_, EIO);
    inode_->synced.resize(inode_->unsynced_from);
    inode_->synced.append(inode_->bytes, inode_->unsynced_from);
    inode_->unsynced_from = inode_->bytes.size();
    return {};
  }

  Result<disk::FileStatus> status() override {
    if (disk_.fails("status", path_)) return cannot_read(path_, EIO);
    return inode_->status();
  }

  Result<> rename(std::string path) override {
    Result<> renamed = disk_.rename(path_, path);
    if (renamed) path_ = std::move(path);
    return renamed;
  }

 private:
  void resize(uint64_t size) {
    inode_->bytes.resize(size);
    inode_->unsynced_from = std::min(inode_->unsynced_from, size);
    inode_->modified = ++disk_.counter_;
  }

  Disk& disk_;
  std::string path_;
  std::shared_ptr<Inode> inode_;
};

// ---- Names ----

bool Disk::fails(std::string_view operation, const std::string& path) {
  return is_on_disk(path) && before_operation && before_operation(operation, path);
}

void Disk::Renaming::apply(Names& names) const {
  const auto found = names.find(from);
  if (found != names.end() && found->second == inode) names.erase(found);
  if (!to.empty()) names[to] = inode;
}

void Disk::change_name(const Renaming& renaming) {
  renaming.apply(names_);
  if (is_on_disk(renaming.from) || is_on_disk(renaming.to)) unsynced_names_.push_back(renaming);
}

Result<std::unique_ptr<disk::File>> Disk::open(const std::string& path, Access access) {
  if (fails("open", path)) return cannot_read(path, EIO);
  if (access == Access::kRead && !names_.contains(path)) return cannot_read(path, ENOENT);
  if (access == Access::kReplace || !names_.contains(path)) {
    change_name({"", path, std::make_shared<Inode>(Inode{static_cast<uint64_t>(++counter_)})});
  }
  return std::unique_ptr<disk::File>(std::make_unique<OpenFile>(*this, path, names_.at(path)));
}

Result<std::optional<disk::FileStatus>> Disk::status(const std::string& path) {
  if (fails("status", path)) return cannot_read(path, EIO);
  const auto found = names_.find(path);
  return found != names_.end() ? std::optional(found->second->status()) : std::nullopt;
}

Result<> Disk::rename(const std::string& from, const std::string& to) {
  if (fails("rename", from)) return cannot_write(to, EIO);
  if (!names_.contains(from)) return cannot_write(to, ENOENT);
  change_name({from, to, names_.at(from)});
  return {};
}

Result<> Disk::remove(const std::string& path) {
  if (fails("remove", path)) return cannot_write(path, EIO);
  if (names_.contains(path)) change_name({path, "", names_.at(path)});
  return {};
}

Result<std::vector<std::string>> Disk::list(const std::string& folder) {
  if (fails("list", folder)) return cannot_read(folder, EIO);
  std::vector<std::string> names;
  for (const auto& [path, inode] : names_) {
    if (is_on_disk(path)) names.push_back(path.substr(folder.size() + 1));
  }
  return names;
}

Result<> Disk::sync_folder(const std::string& folder) {
  if (fails("sync", folder)) return cannot_write(folder, EIO);
  for (const Renaming& each : std::exchange(unsynced_names_, {})) each.apply(durable_names_);
  return {};
}

// ---- Room ----

uint64_t Disk::room() const {
  uint64_t used = 0;
  for (const auto& [path, inode] : names_) {
    if (is_on_disk(path) && path.find(".kept-") == std::string::npos) {
      used += in_whole_sectors(inode->bytes.size());
    }
  }
  return (capacity - std::min(capacity, used)) / kSector * kSector;
}

Result<uint64_t> Disk::free_bytes(const std::string& folder) {
  if (fails("measure", folder)) return cannot_read(folder, EIO);
  return room();
}

// ---- Power cuts ----

void Disk::cut_power() {
  for (const Renaming& each : std::exchange(unsynced_names_, {})) {
    if (random_.one_in(2)) each.apply(durable_names_);
  }
  names_ = durable_names_;
  for (const auto& [path, inode] : names_) lose_unsynced(*inode);
}

void Disk::lose_unsynced(Inode& inode) {
  const uint64_t shorter = std::min(inode.bytes.size(), inode.synced.size());
  const uint64_t longer = std::max(inode.bytes.size(), inode.synced.size());
  const auto size =
      random_.pick<uint64_t>({shorter, longer, shorter + random_.below(longer - shorter + 1)});
  const auto lost_in = random_.pick<uint64_t>({0, 1, 3, 20});
  inode.synced.resize(size);
  for (uint64_t at = inode.unsynced_from / kSector * kSector;
       at < std::min(size, inode.bytes.size()); at += kSector) {
    if (random_.one_in(lost_in)) continue;
    inode.bytes.copy(inode.synced.data() + at, std::min(kSector, size - at), at);
  }
  inode.bytes = inode.synced;
  inode.unsynced_from = size;
}

// ---- The operator ----

std::map<std::string, std::string_view> Disk::contents() const {
  std::map<std::string, std::string_view> files;
  for (const auto& [path, inode] : names_) {
    if (is_on_disk(path)) files[path] = inode->bytes;
  }
  return files;
}

void Disk::make_durable(const std::string& path) {
  for (const Renaming& each : std::exchange(unsynced_names_, {})) each.apply(durable_names_);
  if (!names_.contains(path)) return;
  Inode& inode = *names_.at(path);
  inode.synced = inode.bytes;
  inode.unsynced_from = inode.bytes.size();
}

void Disk::put(const std::string& path, std::string_view bytes, bool in_place) {
  if (!in_place || !names_.contains(path)) {
    change_name({"", path, std::make_shared<Inode>(Inode{static_cast<uint64_t>(++counter_)})});
  }
  names_.at(path)->bytes = bytes;
  names_.at(path)->modified = ++counter_;
  make_durable(path);
}

void Disk::erase(const std::string& path) {
  if (names_.contains(path)) change_name({path, "", names_.at(path)});
  make_durable(path);
}

}  // namespace larder::simulation
