#include "config/toml_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/text.hpp"
#include "config/setting_table.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

namespace fs = std::filesystem;

// For text that is mostly ours but may carry bytes from the file or its name.
std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

Error mistake(const std::string& path, size_t line, std::string_view cause) {
  return Error{fmt::format("{}:{}: {}", printable(path), line, cause)};
}

Result<std::string> read_file(const std::string& path) {
  const auto failed = [&](std::string_view cause) {
    return Error{fmt::format("{}: cannot read the configuration: {}", printable(path), cause)};
  };
  std::error_code failure;
  const fs::file_status status = fs::status(path, failure);
  if (failure) return failed(failure.message());
  // A pipe could not be read twice, and would hold up a reload for ever.
  if (!fs::is_regular_file(status)) return failed("it is not a regular file");

  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileSize + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (file.fail() && !file.eof()) return failed(describe_errno(errno));
  text.resize(static_cast<size_t>(file.gcount()));
  if (text.size() > kMaxFileSize) return failed("it is larger than " + human_size(kMaxFileSize));
  if (text.find('\0') != std::string::npos) return failed("it is not UTF-8 text; save it as UTF-8");
  return text;
}

std::string line_of(const std::string& text, size_t number) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::istringstream lines(text.substr(text.starts_with(kByteOrderMark) ? 3 : 0));
  std::string line;
  for (size_t i = 0; i < number; ++i) {
    if (!std::getline(lines, line)) return {};
  }
  return std::string(trim(line));
}

bool is_toml(std::string_view text) {
  try {
    (void)toml::parse(text);
    return true;
  } catch (const toml::parse_error&) {
    return false;
  }
}

// What follows a name in redis.conf, INI or YAML, without separator, quotes or comment.
std::string_view bare_value(std::string_view rest) {
  rest = trim(rest);
  if (rest.starts_with('=') || rest.starts_with(':')) rest = trim(rest.substr(1));
  if (rest.starts_with('"') || rest.starts_with('\'')) {
    return rest.substr(1, rest.find(rest[0], 1) - 1);
  }
  rest = trim(rest.substr(0, std::min({rest.find(" #"), rest.find("\t#"), rest.find(';')})));
  return rest.ends_with(',') ? rest.substr(0, rest.size() - 1) : rest;
}

// Advice for a line that is not TOML. Empty where the parser's own words are the best there are.
std::string advice_for(std::string_view line) {
  if (line.find('\r') != std::string_view::npos) return "end lines with LF or CRLF, not CR alone";
  if (line.starts_with('#')) return {};
  if (line.find("\u00a0") != std::string_view::npos) return "retype its no-break space";
  if (line.starts_with(';') || line.starts_with("//")) return "a comment starts with #";
  const std::string_view name = line.substr(0, line.find_first_of(" \t=:"));
  if (is_toml(line) || !is_toml(fmt::format("{} = 0", name))) return {};

  const auto setting = find_setting(name);
  if (!setting) return setting.error().message;
  const std::string value(bare_value(line.substr(name.size())));
  Settings scratch;
  if (const auto valid = (*setting)->assign({value}, scratch); !valid) return valid.error().message;

  const bool literal = parse_integer(value) || value == "true" || value == "false";
  const std::string shown = (*setting)->shown(value);
  return fmt::format("write it as: {} = {}", (*setting)->name, literal ? shown : quote(shown));
}

Result<toml::table> parse_document(const std::string& path, const std::string& text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    const std::string advice = advice_for(line_of(text, line));
    if (!advice.empty()) return mistake(path, line, "this line is not TOML; " + advice);
    return mistake(path, line, printable(error.description()));
  }
}

// One parser serves the file, the flags and CONFIG SET, so a TOML value goes back to being text.
Result<std::string> text_of(const toml::node& node) {
  if (const auto* string = node.as_string()) return string->get();
  if (const auto* boolean = node.as_boolean()) return fmt::format("{}", boolean->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* integer = node.as_integer()) {
    // The base matters to a file mode: 0o660 must not arrive as 432.
    if (integer->flags() == toml::value_flags::none) return std::to_string(integer->get());
    return fmt::format("0o{:o}", integer->get());
  }
  return Error{"takes one string, number or boolean"};
}

Result<std::string> text_of_list(const toml::array& list) {
  std::string words;
  for (const toml::node& element : list) {
    if (!element.is_string()) return Error{"takes a string, or an array of strings"};
    words += element.as_string()->get() + ' ';
  }
  return words;
}

struct Entry {
  size_t line;
  std::string_view name;
  const toml::node* value;
};

std::vector<Entry> entries_in_file_order(const toml::table& document) {
  std::vector<Entry> entries;
  for (const auto& [key, value] : document) {
    entries.push_back({key.source().begin.line, key.str(), &value});
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& left, const Entry& right) { return left.line < right.line; });
  return entries;
}

Result<const Setting*> apply_entry(const Entry& entry, const std::string& folder,
                                   Settings& settings) {
  if (entry.value->is_table()) {
    return Error{quote(entry.name) +
                 " is a table; settings are top-level keys, with no [section] and no dots"};
  }
  auto setting = find_setting(entry.name);
  if (!setting) return setting;
  const bool is_list = (*setting)->field.kind == kListKind && entry.value->is_array();
  const auto text = is_list ? text_of_list(*entry.value->as_array()) : text_of(*entry.value);
  if (!text) return Error{fmt::format("{} {}", (*setting)->name, text.error().message)};
  if (const auto done = (*setting)->assign({*text, folder}, settings); !done) return done.error();
  return setting;
}

}  // namespace

Result<FileValues> apply_toml_file(const std::string& path, Settings& settings) {
  const auto text = read_file(path);
  if (!text) return text.error();
  const auto document = parse_document(path, *text);
  if (!document) return document.error();

  const std::string folder = fs::path(path).parent_path();
  FileValues values;
  std::map<std::string_view, size_t> lines;
  for (const Entry& entry : entries_in_file_order(*document)) {
    const auto setting = apply_entry(entry, folder, settings);
    if (!setting) return mistake(path, entry.line, setting.error().message);
    const std::string_view name = (*setting)->name;
    if (const auto [first, fresh] = lines.emplace(name, entry.line); !fresh) {
      return mistake(path, entry.line,
                     fmt::format("{} is already set on line {}; keep one", name, first->second));
    }
    values[name] = (*setting)->field.print(settings);
  }
  return values;
}

}  // namespace larder::config
