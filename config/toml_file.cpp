#include "config/toml_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <sstream>
#include <vector>

#include "base/text.hpp"
#include "config/password.hpp"
#include "config/redis_conf.hpp"
#include "config/setting_table.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUpstreamForm =
    "write [[upstream]] on a line of its own, with database and url below it";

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
  if (is_upstream_key(entry.name)) {
    const std::string key = canonical(entry.name);
    const std::string below = key + " belongs below a line that says [[upstream]]";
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

// For what other clients call a key of their own. The first match wins.
std::optional<std::string_view> advice_for_foreign_key(const std::string& key) {
  static constexpr std::pair<std::string_view, std::string_view> kAdvice[] = {
      {"tls ssl use-tls use-ssl secure", "for TLS, start its url with rediss://"},
      {"*insecure* *verify* ssl-cert-reqs *check-hostname",
       "certificates and names are always verified, against tls-ca-file and tls-server-name if "
       "they are given"},
      {"tls-key*pass* ssl-password", "give a tls-key-file that is not encrypted"},
      {"ca ca-* cacert* cafile ssl-ca* tls-ca*", "the authorities' certificates go in tls-ca-file"},
      {"cert cert-file certfile ssl-cert*", "the client's certificate goes in tls-cert-file"},
      {"key key-file keyfile ssl-key*", "the client's key goes in tls-key-file"},
      {"sni servername", "the name to verify is tls-server-name"},
      {"sentinel sentinels master master-name mastername sentinel-master* service-name",
       "the sentinels and the master's name go in its url: redis+sentinel://HOST,HOST/MASTER"},
      {"transparent proxy", "write mode = \"transparent\""},
  };
  for (const auto& [patterns, advice] : kAdvice) {
    if (matches_any(patterns, key)) return advice;
  }
  return std::nullopt;
}

std::string advice_for_stray_key(std::string_view name) {
  const std::string key = canonical(name);
  const std::string_view in_url = "the upstream's host, port and database go in its url";
  if (key == "host" || key == "db")
    return fmt::format("[[upstream]] has no key {}; {}", key, in_url);
  if (!find_setting(key)) {
    if (const auto advice = advice_for_foreign_key(key)) {
      return fmt::format("[[upstream]] has no key {}; {}", echo(name), *advice);
    }
    if (const auto near = nearest(key, upstream_keys())) {
      return fmt::format("[[upstream]] has no key {}; the nearest is {}", echo(name), *near);
    }
    const std::string keys = fmt::format("[[upstream]] has no key {}; its keys are {}", echo(name),
                                         fmt::join(upstream_keys(), ", "));
    const auto advice = advice_for_redis_directive(name);
    return advice ? fmt::format("{}. {}", keys, *advice) : keys;
  }
  // Moved up unthinkingly, these would change how the daemon itself listens.
  const std::string move = key + " is for the whole daemon; move it above the first [[upstream]]";
  if (key == "port") return fmt::format("{} ({})", move, in_url);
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

Result<> add_upstream(const std::string& path, std::string_view document, const toml::table& table,
                      Settings& settings) {
  std::map<std::string, std::string> values;
  for (const auto& [line, name, value] : entries_in_file_order(table)) {
    const std::string key = canonical(name);
    if (!is_upstream_key(key)) return mistake(path, line, advice_for_stray_key(name));
    const auto text = text_of_upstream_value(key, *value, document);
    if (!text) return mistake(path, line, fmt::format("{} {}", key, text.error().message));
    if (!values.emplace(key, *text).second)
      return mistake(path, line, key + " is already set; keep one");
  }
  const size_t line = table.source().begin.line;
  const Result<Upstream> upstream = parse_upstream(values, fs::path(path).parent_path());
  if (!upstream) return mistake(path, line, "[[upstream]] " + upstream.error().message);
  if (!settings.upstreams.empty() &&
      (upstream->database == Upstream::kAll || settings.upstreams[0].database == Upstream::kAll)) {
    return mistake(path, line,
                   "database = \"all\" leaves none for another [[upstream]]; keep one table, or "
                   "give each a number");
  }
  if (std::ranges::count(settings.upstreams, upstream->database, &Upstream::database) != 0) {
    return mistake(
        path, line,
        fmt::format("database {} has an upstream already; keep one", upstream->database));
  }
  settings.upstreams.push_back(*upstream);
  return {};
}

Result<> add_upstreams(const std::string& path, std::string_view document, const Entry& entry,
                       Settings& settings) {
  if (const toml::table* lone = entry.value->as_table()) {
    return add_upstream(path, document, *lone, settings);
  }
  if (!entry.value->is_array_of_tables()) {
    return mistake(path, entry.line, kUpstreamForm);
  }
  for (const toml::node& table : *entry.value->as_array()) {
    Result<> added = add_upstream(path, document, *table.as_table(), settings);
    if (!added) return added;
  }
  return {};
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
    if (canonical(entry.name) == "upstream") {
      const Result<> added = add_upstreams(path, *text, entry, settings);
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
