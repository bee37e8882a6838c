// What --json prints.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace larder::cli {

using JsonValue = nlohmann::ordered_json;

// Adds `bytes` to the object as export would: under `name` if they are text, and otherwise under
// NAME_base64. If `bytes` is unset, the field is null.
void put_bytes(JsonValue& object, const std::string& name, std::optional<std::string_view> bytes);
// One line of ASCII, so it is safe on a terminal.
std::string to_text(const JsonValue& value);

inline JsonValue or_null(std::optional<double> number) {
  return number ? JsonValue(*number) : JsonValue();
}

}  // namespace larder::cli
