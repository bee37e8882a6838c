#include "daemon/lua/returned_value.hpp"

#include <optional>

#include "daemon/lua/error_table.hpp"
#include "daemon/lua/number_text.hpp"

namespace larder::lua {
namespace {

// A number out of range gives INT64_MIN. C leaves that case undefined, and this is what
// Redis gives on x86-64.
int64_t to_reply_integer(double number) {
  return number >= -0x1p63 && number < 0x1p63 ? static_cast<int64_t>(number) : INT64_MIN;
}

class ValueWriter {
 public:
  ValueWriter(lua_State* vm, bool resp3, reply::Writer& out)
      : vm_(vm), meter_(Meter::of(vm)), resp3_(resp3), out_(out) {}

  // Pops the value.
  void write() {
    const int value = lua_gettop(vm_);
    const Elements elements = start_value(value);
    if (elements.kind == Elements::kArray) write_array(value, elements.count);
    if (elements.kind == Elements::kMap || elements.kind == Elements::kSet) {
      write_entries(value + 1, elements.count, elements.kind == Elements::kMap);
    }
    lua_settop(vm_, value - 1);
  }

 private:
  // What is left to write of a value.
  struct Elements {
    enum { kNone, kArray, kMap, kSet } kind = kNone;
    int count = 0;
  };

  // Writes all of a value but its elements. If this were inlined, its locals would take C stack at
  // each of thousands of levels of nesting.
  [[gnu::noinline]] Elements start_value(int value) {
    switch (lua_type(vm_, value)) {
      case LUA_TSTRING: write_string(to_text(vm_, value)); break;
      case LUA_TNUMBER: out_.integer(to_reply_integer(lua_tonumber(vm_, value))); break;
      case LUA_TBOOLEAN: write_boolean(lua_toboolean(vm_, value)); break;
      case LUA_TTABLE: return start_table(value);
      default: out_.null();
    }
    return {};
  }

  void write_string(std::string_view bytes) {
    meter_.charge_bytes(vm_, bytes.size());
    out_.bulk(bytes);
  }

  void write_boolean(bool value) {
    if (resp3_) return out_.boolean(value);
    value ? out_.integer(1) : out_.null();
  }

  // Each level of nesting holds a slot of Lua's stack, which has 8000. Running out of slots is what
  // stops a table that contains itself.
  Elements start_table(int table) {
    if (!lua_checkstack(vm_, 8)) {
      out_.error("ERR reached lua stack limit");
      return {};
    }
    if (const auto size = plain_array_size(table)) return start_array(*size);
    if (write_if_single_value(table)) return {};
    if (has(table, "map", LUA_TTABLE)) return start_entries(table + 1, true);
    if (has(table, "set", LUA_TTABLE)) return start_entries(table + 1, false);
    return start_array(size_to_first_nil(table));
  }

  bool write_if_single_value(int table) {
    if (has(table, "err", LUA_TSTRING)) {
      write_error(table);
    } else if (has(table, "ok", LUA_TSTRING)) {
      out_.status(push_as_one_line(vm_, before_nul(to_text(vm_, -1))));
    } else if (has(table, "double", LUA_TNUMBER)) {
      NumberText room;
      out_.real(format_number(lua_tonumber(vm_, -1), kAllDigits, room));
    } else if (has(table, "big_number", LUA_TSTRING)) {
      out_.big_number(push_as_one_line(vm_, to_text(vm_, -1)));
    } else if (has(table, "verbatim_string", LUA_TTABLE) && has(table + 1, "format", LUA_TSTRING) &&
               has(table + 1, "string", LUA_TSTRING)) {
      write_verbatim(to_text(vm_, -1), to_text(vm_, -2));
    } else {
      lua_settop(vm_, table);
      return false;
    }
    return true;
  }

  // Most tables have only the keys 1 to n. Checking for that is faster than looking for each of the
  // special fields, such as `err` and `ok`.
  std::optional<int> plain_array_size(int table) {
    meter_.charge_instructions(vm_, 1);
    int size = 0;
    for (lua_pushnil(vm_); lua_next(vm_, table); lua_pop(vm_, 1)) {
      meter_.charge(vm_, 8);
      if (lua_type(vm_, -2) != LUA_TNUMBER || lua_tonumber(vm_, -2) != ++size) {
        lua_pop(vm_, 2);
        return std::nullopt;
      }
    }
    return size;
  }

  // Pushes the field if it has this type.
  bool has(int table, std::string_view field, int type) {
    if (push_field(vm_, table, field) == type) return true;
    lua_pop(vm_, 1);
    return false;
  }

  void write_error(int table) {
    const std::string_view text =
        push_as_one_line(vm_, without_final_line_ends(before_nul(to_text(vm_, -1))));
    is_counted_error(vm_, table) ? out_.counted_error(text) : out_.error(text);
  }

  void write_verbatim(std::string_view text, std::string_view format) {
    char letters[] = "   ";
    before_nul(format.substr(0, 3)).copy(letters, 3);
    meter_.charge_bytes(vm_, text.size());
    out_.verbatim(text, letters);
  }

  int size_to_first_nil(int table) {
    for (int size = 0;; ++size) {
      meter_.charge(vm_, 8);
      lua_rawgeti(vm_, table, size + 1);
      const bool ended = lua_isnil(vm_, -1);
      lua_pop(vm_, 1);
      if (ended) return size;
    }
  }

  Elements start_array(int size) {
    out_.array(static_cast<size_t>(size));
    return {Elements::kArray, size};
  }

  void write_array(int table, int size) {
    for (int i = 1; i <= size && out_.has_room(0); ++i) {
      meter_.charge(vm_, 8);
      lua_rawgeti(vm_, table, i);
      write();
    }
  }

  Elements start_entries(int table, bool with_values) {
    meter_.charge_instructions(vm_, 2);
    size_t count = 0;
    for (lua_pushnil(vm_); lua_next(vm_, table); lua_pop(vm_, 1), ++count) meter_.charge(vm_, 8);
    with_values ? out_.map(count) : out_.set(count);
    return {with_values ? Elements::kMap : Elements::kSet, static_cast<int>(count)};
  }

  void write_entries(int table, int left, bool with_values) {
    for (lua_pushnil(vm_); out_.has_room(0) && lua_next(vm_, table); --left) {
      meter_.charge(vm_, 8);
      lua_pushvalue(vm_, -2);
      write();
      with_values ? write() : lua_pop(vm_, 1);
    }
    // The garbage collector may have removed entries from a weak table since they were counted, so
    // fill the reply up to the size that it announced.
    for (left *= with_values ? 2 : 1; left > 0 && out_.has_room(0); --left) out_.null();
  }

  lua_State* vm_;
  Meter& meter_;
  bool resp3_;
  reply::Writer& out_;
};

}  // namespace

void write_returned_value(lua_State* vm, bool resp3, reply::Writer& out) {
  ValueWriter(vm, resp3, out).write();
}

}  // namespace larder::lua
