#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/result.hpp"
#include "daemon/store/heap.hpp"
#include "shm/mapping.hpp"

namespace larder::server {

// The file behind a segment, mapped and locked against other daemons.
class SegmentFile final : public store::Backing {
 public:
  // Null if there is no such file.
  static Result<std::unique_ptr<SegmentFile>> open(const std::string& path);
  // An empty segment under a temporary name, which goes again unless it is installed.
  static Result<std::unique_ptr<SegmentFile>> create(const std::string& path);
  ~SegmentFile() override;

  // Maps an opened file, or says why it cannot be taken over.
  Result<> map();
  // Takes the name `path`, in one step, from any segment that has it.
  Result<> install();
  // Makes every read of it fail, which sends readers to the daemon for the next one.
  void retire();
  void remove();

  shm::Header& header() const { return *mapping_.as<shm::Header>(); }
  int read_only_fd() const { return read_only_.get(); }
  bool reserve(uint64_t begin, uint64_t end) override;

 private:
  Result<> attach(const std::string& name, int flags);
  Result<> map(uint64_t capacity);
  bool is_at(const std::string& name) const;
  bool allocate(uint64_t begin, uint64_t end);
  void try_huge_page(uint64_t offset);

  std::string path_;
  std::string temporary_path_;
  shm::Fd file_;
  shm::Fd read_only_;
  shm::Mapping mapping_;
  std::chrono::steady_clock::time_point next_huge_page_;
};

}  // namespace larder::server
