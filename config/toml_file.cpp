#include "config/toml_file.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <sstream>
#include <vector>

#include "base/text.hpp"
#include "config/database.hpp"
#include "config/password.hpp"
#include "config/redis_conf.hpp"
#include "config/setting_table.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUpstreamForm =
    "write [[upstream]] on a line of its own, with database and url below it";
constexpr std::string_view kDatabaseForm =
    "write [[database]], with two brackets, on a line of its own, and number and maxmemory below "
    "it";

Error mistake(const std::string& path, size_t line, std::string_view cause) {
  return Error{fmt::format("{}:{}: {}", printable(path), line, cause)};
}

std::string line_of(const std::string& text, size_t number) {
  std::istringstream lines(text);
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

bool is_upstream_key(std::string_view name) {
  return std::ranges::count(upstream_keys(), canonical(name)) != 0;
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
  // A word alone may be a password that was pasted in.
  const bool is_alone =
      !line.starts_with('[') && line.find_first_not_of(" \t=", name.size()) == line.npos;
  const auto setting = find_setting(name);
  const std::string value(bare_value(line.substr(name.size())));
  // An upstream's user is one word, whereas redis.conf's is followed by its rules.
  const bool is_ours = setting || (is_upstream_key(name) &&
                                   (canonical(name) != "user" || split_words(value).size() < 2));
  if (const auto advice = advice_for_redis_directive(name); advice && !is_ours && !is_alone) {
    return *advice;
  }
  if (is_toml(line)) return {};
  if (canonical(name) == "upstream") return std::string(kUpstreamForm);
  if (matches_any("[[]*database*", to_lower(line))) return std::string(kDatabaseForm);
  if (canonical(name) == "number") return "write it as: number = N, from 0 to 15";
  if (is_upstream_key(name) || (setting && (*setting)->secret)) {
    return fmt::format("write it as: {} = 'VALUE'", canonical(name));
  }
  if (!setting) {
    // The parser's words would quote the line.
    if (is_alone || may_hold_password(line)) return "write it as: NAME = 'VALUE'";
    return is_toml(fmt::format("{} = 0", name)) ? setting.error().message : "";
  }
  Settings scratch;
  if (const auto valid = (*setting)->assign({value}, scratch); !valid) return valid.error().message;

  const bool literal = parse_integer(value) || value == "true" || value == "false";
  return fmt::format("write it as: {} = {}", (*setting)->name, literal ? value : quote(value));
}

Result<toml::table> parse_document(const std::string& path, const std::string& text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    // The parser decodes ahead of itself, so it has no line for this fault.
    if (error.description().find("utf-8") != std::string_view::npos) {
      return Error{printable(path) + ": it is not UTF-8 text; save it as UTF-8"};
    }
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

// The document from the start of a value on. The parser counts columns in characters, not bytes.
std::string_view source_from(const toml::node& node, std::string_view document) {
  const toml::source_position start = node.source().begin;
  for (size_t line = 1; line < start.line; ++line) document.remove_prefix(document.find('\n') + 1);
  for (size_t column = 1; column < start.column && !document.empty(); ++column) {
    // In UTF-8, the leading ones of a character's first byte give its length.
    document.remove_prefix(std::max(std::countl_one(static_cast<uint8_t>(document[0])), 1));
  }
  return document;
}

// As text_of, but only if that is what was typed. TOML would read 1_000 as 1000 and "a\tb" with a
// tab in it, and nobody could see why the password fails, because it is never shown.
Result<std::string> text_of_secret(const toml::node& node, std::string_view document) {
  const std::string_view source = source_from(node, document);
  Result<std::string> text = text_of(node);
  if (!node.is_string()) {
    if (text && source.substr(0, source.find_first_of(" \t\r\n")) == *text) return text;
    return Error{"would not be read as typed without quotes; put it in single quotes"};
  }
  for (const std::string_view quotes : {"'", "\"", "'''", "\"\"\""}) {
    if (source.starts_with(fmt::format("{0}{1}{0}", quotes, *text))) return text;
  }
  return Error{
      "would not be read as typed, as TOML rewrites a backslash in double quotes and a line end "
      "after triple ones; put it on one line in single quotes, or in ''' if it holds a single "
      "quote"};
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

Result<const Setting*> apply_entry(const Entry& entry, std::string_view document,
                                   const std::string& folder, Settings& settings) {
  if (entry.value->is_table()) {
    return Error{quote(entry.name) +
                 " is a table; settings are top-level keys, with no [section] and no dots"};
  }
  if (canonical(entry.name) == "number") {
    return Error{"number belongs below a line that says [[database]]"};
  }
  if (is_upstream_key(entry.name)) {
    const std::string key = canonical(entry.name);
    const std::string below = key + " belongs below a line that says [[upstream]]";
    if (key == "database") return Error{fmt::format("{}; for a limit, {}", below, kDatabaseForm)};
    if (key == "user") return Error{below + "; Larder has no ACL users of its own"};
    if (key == "password") return Error{below + "; Larder's own is requirepass"};
    if (key == "mode") return Error{below + "; the socket's is socket-mode"};
    if (key.starts_with("tls-")) return Error{below + "; Larder's own port does not speak TLS"};
    return Error{key == "password-file" ? below + "; Larder's own is requirepass-file" : below};
  }
  auto setting = find_setting(entry.name);
  if (!setting) return setting;
  const bool is_list = (*setting)->field.kind == kListKind && entry.value->is_array();
  const auto text = is_list              ? text_of_list(*entry.value->as_array())
                    : (*setting)->secret ? text_of_secret(*entry.value, document)
                                         : text_of(*entry.value);
  if (!text) return Error{fmt::format("{} {}", (*setting)->name, text.error().message)};
  if (const auto done = (*setting)->assign({*text, folder}, settings); !done) return done.error();
  return setting;
}

// ---- [[upstream]] and [[database]] ----

using TableValues = std::map<std::string, std::string>;

// What differs between the two kinds of table.
struct TableKind {
  std::string_view heading;
  std::span<const std::string_view> keys;
  std::string (*explain_unknown_key)(std::string_view name);
  Result<std::string> (*text_of_value)(std::string_view key, const toml::node& value,
                                       std::string_view document);
  Result<> (*add)(const TableValues& values, const std::string& folder, Settings& settings);
};

std::string advice_for_stray_key(const TableKind& kind, std::string_view name,
                                 const Settings& so_far) {
  const std::string key = canonical(name);
  if (!find_setting(key)) return kind.explain_unknown_key(name);
  const bool in_upstream = kind.heading == "[[upstream]]";
  const bool follows_other_kind =
      in_upstream ? !so_far.databases.empty() : !so_far.upstreams.empty();
  std::string move =
      fmt::format("{} is for the whole daemon; move it above the first {}", key,
                  follows_other_kind ? "[[database]] or [[upstream]]" : kind.heading);
  if (!in_upstream) return move;
  // These may have been meant for the upstream, and at the top they would mean something else.
  if (key == "port") return fmt::format("{} ({})", move, kUpstreamAddressAdvice);
  if (key == "requirepass-file") return move + " (the upstream's is password-file)";
  return key == "requirepass" ? move + " (the upstream's is password)" : move;
}

Result<std::string> text_of_upstream_value(std::string_view key, const toml::node& value,
                                           std::string_view document) {
  if (key == "database" || key == "max-stale" || key == "stale-if-error") return text_of(value);
  if (!value.is_string()) return Error{"takes a string; put it in quotes"};
  const bool has_login = key == "url" && value.as_string()->get().find('@') != std::string::npos;
  return key.ends_with("password") || has_login ? text_of_secret(value, document) : text_of(value);
}

Result<> add_upstream(const TableValues& values, const std::string& folder, Settings& settings) {
  const Result<Upstream> upstream = parse_upstream(values, folder);
  if (!upstream) return Error{"[[upstream]] " + upstream.error().message};
  if (!settings.upstreams.empty() &&
      (upstream->database == Upstream::kAll || settings.upstreams[0].database == Upstream::kAll)) {
    return Error{
        "database = \"all\" leaves none for another [[upstream]]; keep one table, or give each a "
        "number"};
  }
  if (std::ranges::count(settings.upstreams, upstream->database, &Upstream::database) != 0) {
    return Error{fmt::format("database {} has an upstream already; keep one", upstream->database)};
  }
  settings.upstreams.push_back(*upstream);
  return {};
}

Result<> add_database(const TableValues& values, const std::string&, Settings& settings) {
  const Result<DatabaseLimit> limit = parse_database(values);
  if (!limit) return Error{"[[database]] " + limit.error().message};
  if (limit_of(settings, limit->number) != nullptr) {
    return Error{
        fmt::format("database {} has a [[database]] table already; keep one", limit->number)};
  }
  settings.databases.push_back(*limit);
  std::ranges::sort(settings.databases, {}, &DatabaseLimit::number);
  return {};
}

Result<> add_table(const TableKind& kind, const std::string& path, std::string_view document,
                   const toml::table& table, Settings& settings) {
  TableValues values;
  for (const auto& [line, name, value] : entries_in_file_order(table)) {
    const std::string key = canonical(name);
    if (std::ranges::count(kind.keys, key) == 0) {
      return mistake(path, line, advice_for_stray_key(kind, name, settings));
    }
    const auto text = kind.text_of_value(key, *value, document);
    if (!text) return mistake(path, line, fmt::format("{} {}", key, text.error().message));
    if (!values.emplace(key, *text).second)
      return mistake(path, line, key + " is already set; keep one");
  }
  const Result<> added = kind.add(values, fs::path(path).parent_path(), settings);
  return added ? added : mistake(path, table.source().begin.line, added.error().message);
}

Result<> add_tables(const TableKind& kind, const std::string& path, std::string_view document,
                    const toml::array& tables, Settings& settings) {
  for (const toml::node& table : tables) {
    Result<> added = add_table(kind, path, document, *table.as_table(), settings);
    if (!added) return added;
  }
  return {};
}

Result<> add_upstreams(const std::string& path, std::string_view document, const Entry& entry,
                       Settings& settings) {
  const TableKind kind{"[[upstream]]", upstream_keys(), explain_unknown_upstream_key,
                       text_of_upstream_value, add_upstream};
  if (const toml::table* lone = entry.value->as_table()) {
    return add_table(kind, path, document, *lone, settings);
  }
  if (!entry.value->is_array_of_tables()) return mistake(path, entry.line, kUpstreamForm);
  return add_tables(kind, path, document, *entry.value->as_array(), settings);
}

// Whether the entry is a [[database]] table, or looks like an attempt at one.
bool is_meant_as_database(const Entry& entry) {
  return (entry.value->is_table() || entry.value->is_array_of_tables()) &&
         matches_any("database* db db[0-9s-]*", canonical(entry.name));
}

Result<> add_databases(const std::string& path, std::string_view document, const Entry& entry,
                       Settings& settings) {
  if (canonical(entry.name) != "database" || !entry.value->is_array_of_tables()) {
    return mistake(path, entry.line, kDatabaseForm);
  }
  const TableKind kind{
      "[[database]]", database_keys(), explain_unknown_database_key,
      [](std::string_view, const toml::node& value, std::string_view) { return text_of(value); },
      add_database};
  return add_tables(kind, path, document, *entry.value->as_array(), settings);
}

}  // namespace

Result<FileValues> apply_toml_file(const std::string& path, Settings& settings) {
  const auto text = read_text_file(path);
  if (!text)
    return Error{fmt::format("{}: cannot read the configuration: {}", printable(path),
                             text.error().message)};
  const auto document = parse_document(path, *text);
  if (!document) return document.error();

  const std::string folder = fs::path(path).parent_path();
  FileValues values;
  std::map<std::string_view, size_t> lines;
  for (const Entry& entry : entries_in_file_order(*document)) {
    if (const bool is_upstream = canonical(entry.name) == "upstream";
        is_upstream || is_meant_as_database(entry)) {
      const Result<> added = is_upstream ? add_upstreams(path, *text, entry, settings)
                                         : add_databases(path, *text, entry, settings);
      if (!added) return added.error();
      continue;
    }
    const auto setting = apply_entry(entry, *text, folder, settings);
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
