#pragma once

#include "daemon/persist/environment.hpp"

namespace larder::unit {

// For persist::load(), which fills the cache that it is given.
class NoSegments final : public persist::Segments {
  Result<std::unique_ptr<persist::Segment>> open_last(const persist::Files& /*files*/) override {
    return Error{};
  }
  Result<std::unique_ptr<persist::Segment>> create(std::optional<uint64_t> /*seed*/) override {
    return Error{};
  }
  uint64_t room_for_another(uint64_t /*bytes_in_use*/) const override { return 0; }
  bool wait_for_room() override { return false; }
};

}  // namespace larder::unit
