// Which of a Redis Cluster's slots a key belongs to.
#pragma once

#include <string_view>

namespace larder {

inline constexpr int kSlots = 16384;

int slot_of(std::string_view key);

}  // namespace larder
