#include <algorithm>
#include <cmath>
#include <cstring>

#include "daemon/lua/buffer.hpp"
#include "daemon/lua/libraries.hpp"
#include "daemon/lua/pattern.hpp"

namespace larder::lua {
namespace {

int string_rep(lua_State* vm) {
  const std::string_view text = check_text(vm, 1);
  const double times = std::trunc(luaL_checknumber(vm, 2));
  if (text.empty() || !(times >= 1)) {
    push_text(vm, "");
    return 1;
  }
  Meter& meter = Meter::of(vm);
  if (times * static_cast<double>(text.size()) > static_cast<double>(meter.memory_limit())) {
    meter.stop(vm, Meter::Stop::kMemory);
  }
  const size_t size = static_cast<size_t>(times) * text.size();
  Buffer repeated(vm);
  char* bytes = repeated.extend(size);
  text.copy(bytes, text.size());
  for (size_t done = text.size(); done < size; done *= 2) {
    meter.charge_bytes(vm, done);
    std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }
  repeated.finish();
  return 1;
}

// The third argument of find() and match(), from zero.
size_t search_start(lua_State* vm, std::string_view subject) {
  const auto size = static_cast<lua_Integer>(subject.size());
  const lua_Integer given = luaL_optinteger(vm, 3, 1);
  return static_cast<size_t>(
      std::clamp<lua_Integer>(given < 0 ? size + given : given - 1, 0, size));
}

bool remove_anchor(std::string_view& pattern) {
  if (!pattern.starts_with('^')) return false;
  pattern.remove_prefix(1);
  return true;
}

struct Span {
  size_t start;
  size_t end;  // Pattern::kNoMatch if nothing was found
};

Span search(Pattern& pattern, size_t first_start, size_t last_start) {
  for (size_t start = first_start; start <= last_start; ++start) {
    const size_t end = pattern.match_at(start);
    if (end != Pattern::kNoMatch) return {start, end};
  }
  return {0, Pattern::kNoMatch};
}

Span search_plainly(lua_State* vm, std::string_view subject, std::string_view text, size_t start) {
  if (text.empty()) return {start, start};
  Meter& meter = Meter::of(vm);
  for (; (start = subject.find(text[0], start)) != std::string_view::npos; ++start) {
    meter.charge_bytes(vm, text.size());
    if (subject.substr(start).starts_with(text)) return {start, start + text.size()};
  }
  return {0, Pattern::kNoMatch};
}

int return_nil(lua_State* vm) {
  lua_pushnil(vm);
  return 1;
}

int string_find(lua_State* vm) {
  const std::string_view subject = check_text(vm, 1);
  std::string_view text = check_text(vm, 2);
  const size_t start = search_start(vm, subject);
  const bool plain = lua_toboolean(vm, 4) || !std::strpbrk(text.data(), "^$*+?.([%-");
  const bool anchored = !plain && remove_anchor(text);
  Pattern pattern(vm, text, subject);
  const Span found = plain ? search_plainly(vm, subject, text, start)
                           : search(pattern, start, anchored ? start : subject.size());
  if (found.end == Pattern::kNoMatch) return return_nil(vm);
  lua_pushinteger(vm, static_cast<lua_Integer>(found.start + 1));
  lua_pushinteger(vm, static_cast<lua_Integer>(found.end));
  return 2 + (pattern.capture_count() > 0 ? pattern.push_captures() : 0);
}

int string_match(lua_State* vm) {
  const std::string_view subject = check_text(vm, 1);
  std::string_view text = check_text(vm, 2);
  const size_t start = search_start(vm, subject);
  const bool anchored = remove_anchor(text);
  Pattern pattern(vm, text, subject);
  const Span found = search(pattern, start, anchored ? start : subject.size());
  return found.end == Pattern::kNoMatch ? return_nil(vm) : pattern.push_captures();
}

// What gmatch() returns. Its upvalues are the subject, the pattern and where to go on.
int next_match(lua_State* vm) {
  const std::string_view subject = to_text(vm, lua_upvalueindex(1));
  Pattern pattern(vm, to_text(vm, lua_upvalueindex(2)), subject);
  const auto start = static_cast<size_t>(lua_tointeger(vm, lua_upvalueindex(3)));
  const Span found = search(pattern, start, subject.size());
  if (found.end == Pattern::kNoMatch) return 0;
  lua_pushinteger(vm, static_cast<lua_Integer>(std::max(found.end, found.start + 1)));
  lua_replace(vm, lua_upvalueindex(3));
  return pattern.push_captures();
}

int string_gmatch(lua_State* vm) {
  check_text(vm, 1);
  check_text(vm, 2);
  lua_settop(vm, 2);
  lua_pushinteger(vm, 0);
  lua_pushcclosure(vm, next_match, 3);
  return 1;
}

// The third argument of gsub() is a string, in which "%1" stands for a capture.
void add_expansion(lua_State* vm, Pattern& pattern, std::string_view matched, Buffer& result) {
  std::string_view rest = to_text(vm, 3);
  for (size_t escape = 0; (escape = rest.find('%')) != std::string_view::npos;) {
    result.add(rest.substr(0, escape));
    const char name = escape + 1 < rest.size() ? rest[escape + 1] : '\0';
    rest.remove_prefix(std::min(escape + 2, rest.size()));
    if (name == '0') {
      result.add(matched);
    } else if (name >= '1' && name <= '9') {
      pattern.push_capture(name - '1');
      result.add(to_text(vm, -1));
      lua_pop(vm, 1);
    } else {
      result.add(name);
    }
  }
  result.add(rest);
}

void add_replacement(lua_State* vm, Pattern& pattern, std::string_view matched, Buffer& result) {
  if (lua_isstring(vm, 3)) return add_expansion(vm, pattern, matched, result);
  if (lua_istable(vm, 3)) {
    pattern.push_capture(0);
    lua_gettable(vm, 3);
  } else {
    lua_pushvalue(vm, 3);
    lua_call(vm, pattern.push_captures(), 1);
  }
  const bool keeps = !lua_toboolean(vm, -1);
  if (!keeps && !lua_isstring(vm, -1)) {
    raise(vm, "invalid replacement value (a %s)", luaL_typename(vm, -1));
  }
  result.add(keeps ? matched : to_text(vm, -1));
  lua_pop(vm, 1);
}

int string_gsub(lua_State* vm) {
  const std::string_view subject = check_text(vm, 1);
  std::string_view text = check_text(vm, 2);
  const int most = luaL_optint(vm, 4, static_cast<lua_Integer>(subject.size() + 1));
  luaL_argcheck(vm, lua_isstring(vm, 3) || lua_istable(vm, 3) || lua_isfunction(vm, 3), 3,
                "string/function/table expected");
  const bool anchored = remove_anchor(text);
  Pattern pattern(vm, text, subject);
  Buffer result(vm);
  size_t copied = 0;
  int count = 0;
  for (size_t start = 0; count < most; ++count) {
    const Span found = search(pattern, start, anchored ? 0 : subject.size());
    if (found.end == Pattern::kNoMatch) break;
    result.add(subject.substr(copied, found.start - copied));
    add_replacement(vm, pattern, subject.substr(found.start, found.end - found.start), result);
    copied = found.end;
    start = std::max(found.end, found.start + 1);
  }
  result.add(subject.substr(copied));
  result.finish();
  lua_pushinteger(vm, count);
  return 2;
}

}  // namespace

void push_string_library(lua_State* vm) {
  push_opened(vm, luaopen_string);
  remove_field(vm, "dump");
  for (const char* name : {"char", "format"}) wrap_function(vm, name, with_timed_conversions);
  set_function(vm, "rep", string_rep);
  set_function(vm, "find", string_find);
  set_function(vm, "match", string_match);
  set_function(vm, "gmatch", string_gmatch);
  set_function(vm, "gfind", string_gmatch);
  set_function(vm, "gsub", string_gsub);
}

}  // namespace larder::lua
