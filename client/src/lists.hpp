// Reading the replies that list strings.
#pragma once

#include <larder/larder.h>

#include <cstring>
#include <optional>
#include <string_view>

#include "shm/records.hpp"

namespace larder::client {

// Empty once the list is used up.
inline std::optional<std::string_view> take_listed(std::string_view& list) {
  shm::ListedSize size = 0;
  if (list.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, list.data(), sizeof size);
  const std::string_view element = list.substr(sizeof size, size);
  list.remove_prefix(sizeof size + element.size());
  return element;
}

// Calls visit(larder_key_info) for each key in the reply to a kSurvey.
template <class Visit>
void for_each_surveyed(std::string_view list, Visit visit) {
  while (const auto listed = take_listed(list)) {
    shm::KeyFacts facts{};
    listed->copy(reinterpret_cast<char*>(&facts), sizeof facts);  // a later daemon may send more
    const std::string_view key = take_listed(list).value_or("");
    visit(larder_key_info{key.data(), key.size(), facts.value_size, facts.deadline});
  }
}

}  // namespace larder::client
