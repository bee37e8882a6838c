#include <climits>
#include <cmath>

#include "daemon/lua/buffer.hpp"
#include "daemon/lua/json.hpp"
#include "daemon/lua/number_text.hpp"

namespace larder::lua {
namespace {

class JsonEncoder {
 public:
  JsonEncoder(lua_State* vm, const JsonSettings& settings)
      : vm_(vm), meter_(Meter::of(vm)), settings_(settings), json_(vm) {}

  void encode() {
    lua_pushvalue(vm_, 1);
    add_value(0);
    json_.finish();
  }

 private:
  // Pops the value.
  void add_value(int depth) {
    const int type = lua_type(vm_, -1);
    if (type == LUA_TSTRING) {
      add_string(to_text(vm_, -1));
    } else if (type == LUA_TNUMBER) {
      add_number(lua_tonumber(vm_, -1));
    } else if (type == LUA_TBOOLEAN) {
      json_.add(lua_toboolean(vm_, -1) ? "true" : "false");
    } else if (type == LUA_TTABLE) {
      add_table(depth + 1);
    } else if (type == LUA_TNIL || type == LUA_TLIGHTUSERDATA) {
      json_.add("null");
    } else {
      refuse(type, "type not supported");
    }
    lua_pop(vm_, 1);
  }

  void add_string(std::string_view text) {
    json_.add('"');
    for (const char byte : text) {
      meter_.charge(vm_, 1);
      const auto code = static_cast<unsigned char>(byte);
      if (code >= ' ' && code != 0x7f && byte != '"' && byte != '\\' && byte != '/') {
        json_.add(byte);
      } else {
        add_escaped(byte);
      }
    }
    json_.add('"');
  }

  void add_escaped(char byte) {
    constexpr std::string_view kHexDigits = "0123456789abcdef";
    json_.add('\\');
    const size_t named = std::string_view("\"\\/\b\f\n\r\t").find(byte);
    if (named != std::string_view::npos) return json_.add("\"\\/bfnrt"[named]);
    json_.add("u00");
    json_.add(kHexDigits[static_cast<size_t>(byte / 16)]);
    json_.add(kHexDigits[static_cast<size_t>(byte % 16)]);
  }

  void add_number(double number) {
    if (!std::isfinite(number)) {
      const int policy = settings_.encode_invalid_numbers;
      if (policy == 0) refuse(LUA_TNUMBER, "must not be NaN or Inf");
      if (policy == JsonSettings::kInvalidNumbersAsNull) return json_.add("null");
      if (std::isnan(number)) return json_.add("nan");
    }
    NumberText room;
    json_.add(format_number(number, settings_.number_precision, room));
  }

  void add_table(int depth) {
    if (depth > std::min(settings_.encode_max_depth, JsonSettings::kMaxDepth) ||
        !lua_checkstack(vm_, 6)) {
      raise(vm_, "Cannot serialise, excessive nesting (%d)", depth);
    }
    const int length = array_length();
    if (length == 0) return add_object(depth);
    for (int i = 0; i < length; ++i) {
      json_.add(i == 0 ? '[' : ',');
      lua_rawgeti(vm_, -1, i + 1);
      add_value(depth);
    }
    json_.add(']');
  }

  // Zero if the table is to be written as an object.
  int array_length() {
    int64_t length = 0;
    int64_t elements = 0;
    // In a table that once had many keys, lua_next() may scan many empty slots, so it is charged
    // like an instruction that reads a whole table.
    meter_.charge_instructions(vm_, 1);
    for (lua_pushnil(vm_); lua_next(vm_, -2); lua_pop(vm_, 1), ++elements) {
      meter_.charge(vm_, 2);
      const double key = lua_type(vm_, -2) == LUA_TNUMBER ? lua_tonumber(vm_, -2) : 0;
      if (key < 1 || key > INT_MAX || key != std::floor(key)) {
        lua_pop(vm_, 2);
        return 0;
      }
      length = std::max(length, static_cast<int64_t>(key));
    }
    const bool sparse = settings_.sparse_ratio > 0 && length > elements * settings_.sparse_ratio &&
                        length > settings_.sparse_safe_size;
    if (sparse && !settings_.sparse_as_object) refuse(LUA_TTABLE, "excessively sparse array");
    return sparse ? 0 : static_cast<int>(length);
  }

  void add_object(int depth) {
    json_.add('{');
    lua_pushnil(vm_);
    for (bool first = true; lua_next(vm_, -2); first = false) {
      if (!first) json_.add(',');
      const int key_type = lua_type(vm_, -2);
      if (key_type == LUA_TSTRING) {
        add_string(to_text(vm_, -2));
      } else if (key_type == LUA_TNUMBER) {
        json_.add('"');
        add_number(lua_tonumber(vm_, -2));
        json_.add('"');
      } else {
        refuse(key_type, "table key must be a number or string");
      }
      json_.add(':');
      add_value(depth);
    }
    json_.add('}');
  }

  [[noreturn]] void refuse(int type, const char* reason) {
    raise(vm_, "Cannot serialise %s: %s", lua_typename(vm_, type), reason);
  }

  lua_State* vm_;
  Meter& meter_;
  const JsonSettings& settings_;
  Buffer json_;
};

}  // namespace

void encode_json(lua_State* vm, const JsonSettings& settings) {
  JsonEncoder(vm, settings).encode();
}

}  // namespace larder::lua
