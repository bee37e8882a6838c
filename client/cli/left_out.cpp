#include "client/cli/left_out.hpp"

#include <fmt/format.h>

#include "client/cli/transfer.hpp"

namespace larder::cli {

void LeftOut::add(const std::string& kind, std::string_view key) {
  constexpr size_t kMaxKinds = 100;  // a server's own type names could add any number
  const bool has_room = kinds_.size() < kMaxKinds || kinds_.contains(kind);
  Count& count = kinds_[has_room ? kind : "of other kinds"];
  if (count.keys++ == 0) count.example = excerpt(key);
}

void LeftOut::add(Type type, std::string_view cause, std::string_view key) {
  add(fmt::format("of type {}, {}", shm::name_of(type), cause), key);
}

void LeftOut::add_foreign(std::string_view type, std::string_view key) {
  constexpr size_t kShown = 64;
  add("of type " + printable(type.substr(0, kShown)), key);
}

Outcome LeftOut::outcome() const {
  uint64_t keys = 0;
  std::string lines;
  for (const auto& [kind, count] : kinds_) {
    keys += count.keys;
    lines += fmt::format("\n  {} {}, such as {}", count.keys, kind, count.example);
  }
  if (keys == 0) return {};
  return {kLeftOut, fmt::format("left out {}:{}", count_keys(keys), lines)};
}

}  // namespace larder::cli
