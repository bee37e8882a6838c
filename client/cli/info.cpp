#include "client/cli/info.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/text.hpp"

namespace larder::cli {
namespace {

// Removes what comes before the first `separator`, and the separator, from `text`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

JsonValue parse_scalar(std::string_view text) {
  if (const auto integer = parse_integer(text)) return *integer;
  const char* end = text.data() + text.size();
  double number = 0;
  const bool is_decimal = text.find('.') != std::string_view::npos &&
                          std::from_chars(text.data(), end, number).ptr == end;
  return is_decimal ? JsonValue(number) : JsonValue(text);
}

JsonValue parse_list(std::string_view text) {
  JsonValue object = JsonValue::object();
  while (!text.empty()) {
    std::string_view value = take_until(text, ',');
    const std::string name(take_until(value, '='));
    const bool is_text = name == "name" || name == "old" || name == "new" || name == "url" ||
                         name == "last_error" || name == "last_unknown_command";
    object[name] = is_text ? JsonValue(unescape_listed(value)) : parse_scalar(value);
  }
  return object;
}

}  // namespace

std::string unescape_listed(std::string_view text) {
  std::string bytes(take_until(text, '\\'));
  while (text.size() >= 3) {  // "xNN"
    unsigned char byte = 0;
    std::from_chars(&text[1], &text[2] + 1, byte, 16);
    bytes += static_cast<char>(byte);
    text.remove_prefix(3);
    bytes += take_until(text, '\\');
  }
  return bytes;
}

JsonValue parse_info(std::string_view text) {
  JsonValue fields = JsonValue::object();
  while (!text.empty()) {
    std::string_view value = take_until(text, '\n');
    if (value.ends_with('\r')) value.remove_suffix(1);
    const std::string name(take_until(value, ':'));
    if (name.empty() || name.starts_with('#')) continue;
    // A list is named after an error or a command, or else numbered: db0, client_0.
    const bool is_list = name.starts_with(kErrorField) || name.starts_with(kCommandField) ||
                         (name.back() >= '0' && name.back() <= '9');
    fields[name] = is_list ? parse_list(value) : parse_scalar(value);
  }
  return fields;
}

std::vector<int> numbers_of(Databases databases) {
  std::vector<int> numbers;
  for (int database = 0; database < LARDER_DATABASES; ++database) {
    if (databases[database]) numbers.push_back(database);
  }
  return numbers;
}

std::string name_of(Databases databases) {
  if (databases.all()) return "every database";
  return fmt::format("database{} {}", databases.count() == 1 ? "" : "s",
                     fmt::join(numbers_of(databases), ", "));
}

Upstreams upstreams_in(const JsonValue& info) {
  Upstreams upstreams;
  std::map<std::string, uint64_t> nodes_down;  // by url, as several databases may share the nodes
  for (int database = 0; database < LARDER_DATABASES; ++database) {
    const auto list = info.find("upstream_db" + std::to_string(database));
    if (list == info.end()) continue;
    upstreams.any[database] = true;
    upstreams.transparent[database] = text_in(*list, "mode") == "transparent";
    upstreams.clusters[database] = count_in(*list, "cluster") != 0;
    upstreams.unavailable[database] = text_in(*list, "link") != "up";
    upstreams.stale[database] = count_in(*list, "stale") != 0;
    uint64_t& down = nodes_down[text_in(*list, "url")];
    down = std::max(down, count_in(*list, "nodes_down"));
  }
  for (const auto& [url, down] : nodes_down) upstreams.nodes_down += down;
  return upstreams;
}

std::vector<MemoryLimit> limits_in(const JsonValue& info) {
  std::vector<MemoryLimit> limits;
  const auto add = [&](std::optional<int> database, const JsonValue& fields,
                       const std::string& prefix) {
    const auto count = [&](const char* name) { return count_in(fields, (prefix + name).c_str()); };
    limits.push_back({database, text_in(fields, "maxmemory_policy"), count("maxmemory"),
                      count("used_memory"), count("keys"), count("evicted_keys"),
                      count("refused_writes")});
  };
  for (int database = 0; database < LARDER_DATABASES; ++database) {
    const auto list = info.find("limit_db" + std::to_string(database));
    if (list != info.end()) add(database, *list, "");
  }
  if (info.contains("shared_maxmemory")) add(std::nullopt, info, "shared_");
  return limits;
}

MemoryLimit limit_for(const JsonValue& info, int database) {
  for (const MemoryLimit& limit : limits_in(info)) {
    if (limit.database.value_or(database) == database) return limit;
  }
  return {std::nullopt, text_in(info, "maxmemory_policy"), count_in(info, "maxmemory"),
          count_in(info, "used_memory")};
}

LimitSizes limit_sizes_in(const JsonValue& info) {
  LimitSizes sizes{};
  for (int database = 0; database < LARDER_DATABASES; ++database) {
    sizes[database] = limit_for(info, database).maxmemory;
  }
  return sizes;
}

uint64_t count_in(const JsonValue& object, const char* field) {
  const auto found = object.find(field);
  return found != object.end() && found->is_number() ? found->get<uint64_t>() : 0;
}

std::string text_in(const JsonValue& object, const char* field) {
  const auto found = object.find(field);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

}  // namespace larder::cli
