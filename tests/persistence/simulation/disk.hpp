// A disk in memory, which keeps through a power cut no more than POSIX promises.
#pragma once

#include <functional>
#include <map>

#include "disk/file_system.hpp"
#include "tests/persistence/simulation/random.hpp"

namespace larder::simulation {

inline const std::string kDir = "/dir";
inline const std::string kSegment = "/tmpfs/segment";

class Disk final : public disk::FileSystem {
 public:
  explicit Disk(Random& random) : random_(random) {}

  // Each name that is not yet durable comes or goes by chance, and so does each unsynced sector.
  void cut_power();

  // ---- As an operator uses it. What these do is durable at once. ----

  std::map<std::string, std::string_view> contents() const;
  void put(const std::string& path, std::string_view bytes, bool in_place = false);
  void erase(const std::string& path);
  uint64_t room() const;
  bool has_durable_name(const std::string& path) const {
    return durable_names_.contains(path) && durable_names_.at(path) == names_.at(path);
  }

  // Called before each operation outside the tmpfs. It may throw, and says whether that one fails.
  std::function<bool(std::string_view operation, const std::string& path)> before_operation;
  // Called when a file outside the tmpfs is closed.
  std::function<void()> on_close;
  // Files that have been set aside do not count, as if the operator had moved them elsewhere.
  uint64_t capacity = INT64_MAX;

  Result<std::unique_ptr<disk::File>> open(const std::string& path, Access access) override;
  Result<std::optional<disk::FileStatus>> status(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<std::vector<std::string>> list(const std::string& folder) override;
  Result<> sync_folder(const std::string& folder) override;
  Result<uint64_t> free_bytes(const std::string& folder) override;

 private:
  class OpenFile;
  struct Inode {
    disk::FileStatus status() const { return {number, bytes.size(), modified}; }

    uint64_t number = 0;
    int64_t modified = 0;
    std::string bytes{};
    std::string synced{};
    uint64_t unsynced_from = 0;
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;
  // An empty name stands for none: a creation has no `from`, and a removal no `to`.
  struct Renaming {
    std::string from;
    std::string to;
    std::shared_ptr<Inode> inode;

    void apply(Names& names) const;
  };

  bool fails(std::string_view operation, const std::string& path);
  void change_name(const Renaming& renaming);
  void make_durable(const std::string& path);
  void lose_unsynced(Inode& inode);

  Random& random_;
  Names names_;
  Names durable_names_;
  std::vector<Renaming> unsynced_names_;
  int64_t counter_ = 0;
};

}  // namespace larder::simulation
