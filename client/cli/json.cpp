#include "client/cli/json.hpp"

#include "client/cli/json_lines.hpp"

namespace larder::cli {

void put_bytes(JsonValue& object, const std::string& name, std::optional<std::string_view> bytes) {
  if (!bytes) {
    object[name] = nullptr;
  } else if (to_json_string(*bytes)) {
    object[name] = *bytes;
  } else {
    object[name + "_base64"] = to_base64(*bytes);
  }
}

std::string to_text(const JsonValue& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, JsonValue::error_handler_t::replace);
}

}  // namespace larder::cli
