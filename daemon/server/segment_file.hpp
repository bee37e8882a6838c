#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/result.hpp"
#include "daemon/persist/environment.hpp"
#include "daemon/server/control_file.hpp"
#include "shm/mapping.hpp"

namespace larder::server {

// The file behind a segment, mapped and locked against other daemons.
class SegmentFile final : public persist::Segment {
 public:
  SegmentFile(std::string path, ControlFile& control) : path_(std::move(path)), control_(control) {}
  // Null if there is no such file.
  static Result<std::unique_ptr<SegmentFile>> open(const std::string& path, ControlFile& control);
  // An empty segment under a temporary name, which goes again unless it is installed.
  static Result<std::unique_ptr<SegmentFile>> create(const std::string& path, ControlFile& control,
                                                     uint64_t hash_seed);
  ~SegmentFile() override;

  // Maps an opened file, or says why it cannot be taken over.
  Result<> map();
  Result<> install() override;
  void discard() override;
  // False if someone has removed or replaced it.
  bool is_installed() const;

  shm::Header& header() const override { return *mapping_.as<shm::Header>(); }
  int read_only_fd() const { return read_only_.get(); }
  bool reserve(uint64_t begin, uint64_t end) override;

 private:
  Result<> attach(const std::string& name, int flags);
  Result<> map(uint64_t capacity);
  bool allocate(uint64_t begin, uint64_t end);
  void try_huge_page(uint64_t offset);

  std::string path_;
  ControlFile& control_;
  std::string temporary_path_;
  shm::Fd file_;
  shm::Fd read_only_;
  shm::Mapping mapping_;
  std::chrono::steady_clock::time_point next_huge_page_;
};

}  // namespace larder::server
