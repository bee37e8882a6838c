// The fields of one line of an import, before their meaning is checked.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace larder::cli {

struct LineFields {
  enum Name {
    kDb,
    kKey,
    kKeyBase64,
    kValue,
    kValueBase64,
    kDeadlineMs,
    kTtl,
    kTtlMs,
    kType,
    kMembers,
    kPart,
    kMore,
    kDiscard,
    kCount
  };

  static constexpr std::array<std::string_view, kCount> kNames = {
      "db",     "key",  "key_base64", "value", "value_base64", "deadline_ms", "ttl",
      "ttl_ms", "type", "members",    "part",  "more",         "discard"};

  // Each field's text. A number is kept as it was spelled, a boolean is "true" or "false", and null
  // counts as an absent field. If "members" is present, its text is empty.
  std::array<std::optional<std::string>, kCount> texts;
  // Every string of "members", decoded, and whether they came alone or in pairs.
  std::vector<std::string> members;
  bool has_singles = false;
  bool has_pairs = false;
};

// `line` is one JSON object.
Result<LineFields> read_fields(std::string_view line);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace larder::cli
