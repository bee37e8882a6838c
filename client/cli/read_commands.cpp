#include <charconv>
#include <unordered_set>

#include "client/cli/command.hpp"
#include "client/cli/json.hpp"

namespace larder::cli {
namespace {

JsonValue key_object(std::string_view key) {
  JsonValue object;
  put_bytes(object, "key", key);
  return object;
}

void print_entry(Output& out, std::string_view key, std::optional<std::string_view> value) {
  JsonValue object = key_object(key);
  put_bytes(object, "value", value);
  out.line(to_text(object));
}

Action get(Arguments& args) {
  return [key = args.word("key")](const Context& c) -> Status {
    auto value = c.client.get(key);
    if (!c.options.json || value.failed()) return c.print_value(value);
    print_entry(c.out, key, value ? std::optional<std::string_view>(*value) : std::nullopt);
    return value;
  };
}

Action mget(Arguments& args) {
  return [keys = args.keys()](const Context& c) -> Status {
    auto values = c.client.get_many(keys);
    if (!values) return values;
    bool missed = false;
    for (auto key = keys.begin(); const auto& value : *values) {
      if (c.options.json) {
        print_entry(c.out, *key++, value);
      } else {
        c.out.item(value);
      }
      missed = missed || !value;
    }
    return missed ? LARDER_MISS : LARDER_OK;
  };
}

Action exists(Arguments& args) {
  return [keys = args.keys()](const Context& c) {
    return c.print_count(keys, [&](std::string_view key) { return c.client.exists(key); });
  };
}

Action parse_type(Arguments& args) {
  return [key = args.word("key")](const Context& c) -> Outcome {
    const Answer<Reply> reply = c.client.command({"type", key});
    if (!reply) return outcome_of_command(reply);
    const std::string_view name = reply->bytes();
    c.out.line(c.options.json ? to_text(name) : printable(name));
    return name == "none" ? kDeclined : kDone;
  };
}

// A cursor is unsigned, so Arguments::integer() would refuse half of the possible values.
uint64_t parse_cursor(Arguments& args) {
  const std::string_view digits = args.word("cursor");
  const char* end = digits.data() + digits.size();
  uint64_t cursor = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, cursor);
  if (error != std::errc() || stop != end) {
    args.fail("the cursor must be 0, or the number that the last scan printed first");
  }
  return cursor;
}

Action scan(Arguments& args) {
  const uint64_t cursor = parse_cursor(args);
  std::string_view pattern = "*";
  int64_t count = 10;
  while (args.more()) {
    if (args.accept("match")) {
      pattern = args.word("pattern");
    } else if (args.accept("count")) {
      count = args.integer("count");
      if (count < 1) args.fail("the count must be above zero");
    } else {
      args.expect_end();
    }
  }
  return [=](const Context& c) -> Status {
    std::vector<std::string> found;
    auto next = c.client.scan_step(cursor, pattern, static_cast<size_t>(count),
                                   [&](std::string_view key) { found.emplace_back(key); });
    if (!next) return next;
    if (c.options.json) {
      JsonValue step = {{"cursor", *next}, {"keys", JsonValue::array()}};
      for (const std::string& key : found) step["keys"].push_back(key_object(key));
      c.out.line(to_text(step));
      return {};
    }
    c.out.line(std::to_string(*next));
    for (const std::string& key : found) c.out.item(key);
    return {};
  };
}

Action keys(Arguments& args) {
  return [pattern = args.word("pattern")](const Context& c) {
    std::unordered_set<std::string> seen;  // a scan may repeat a key
    return c.client.scan(pattern, [&](std::string_view key) {
      if (!seen.emplace(key).second) return;
      if (c.options.json) return c.out.line(to_text(key_object(key)));
      c.out.item(key);
    });
  };
}

Action dbsize(Arguments&) {
  return [](const Context& c) -> Status {
    auto size = c.client.size();
    if (size) c.out.line(std::to_string(*size));
    return size;
  };
}

}  // namespace

std::vector<Command> read_commands() {
  return {
      with_json({"get", "KEY", "Print a value", get}),
      with_json({"mget", "KEY...", "Print values, one a line", mget}),
      with_json({"exists", "KEY...", "Count the keys that exist", exists}),
      with_json({"type", "KEY", "Print string, hash, set, zset, list or none", parse_type}),
      with_json({"keys", "PATTERN", "List the keys that match a glob", keys}),
      with_json({"scan", "CURSOR [MATCH PATTERN] [COUNT N]",
                 "Print the next cursor, then some keys", scan}),
      with_json({"dbsize", "", "Count the keys of the database", dbsize}, JsonOption::kAnywhere),
  };
}

}  // namespace larder::cli
