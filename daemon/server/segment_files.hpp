#pragma once

#include "daemon/server/segment_file.hpp"

namespace larder::server {

// The segments that a starting daemon finds and makes at one path.
class SegmentFiles final : public persist::Segments {
 public:
  // Removes what a killed start has left of a new segment, so that its room counts as free.
  SegmentFiles(std::string path, ControlFile& control);

  Result<std::unique_ptr<persist::Segment>> open_last(const persist::Files& files) override;
  Result<std::unique_ptr<persist::Segment>> create(std::optional<uint64_t> hash_seed) override;
  uint64_t room_for_another(uint64_t bytes_in_use) const override;
  bool wait_for_room() override;

 private:
  std::string path_;
  ControlFile& control_;
  int waits_ = 0;
};

}  // namespace larder::server
