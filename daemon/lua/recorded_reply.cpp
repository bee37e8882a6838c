#include "daemon/lua/recorded_reply.hpp"

#include <new>

#include "base/invariant.hpp"
#include "daemon/lua/error_table.hpp"

namespace larder::lua {
namespace {

constexpr size_t kKeptReplyBytes = 64 << 10;

// Replaces the value at the top of the stack with a table that has it as its one field.
void wrap_in_table(lua_State* vm, const char* field) {
  lua_createtable(vm, 0, 1);
  lua_insert(vm, -2);
  lua_setfield(vm, -2, field);
}

}  // namespace

void RecordedReply::start(size_t max_size, bool resp3) {
  parts_.clear();
  texts_.clear();
  max_size_ = max_size;
  resp3_ = resp3;
  overflowed_ = false;
}

void RecordedReply::push(lua_State* vm) {
  next_part_ = next_text_ = 0;
  Meter::of(vm).make_room(vm, texts_.size());
  push_next(vm);
}

void RecordedReply::shrink() {
  if (texts_.capacity() > kKeptReplyBytes) std::string().swap(texts_);
  if (parts_.capacity() * sizeof(Part) > kKeptReplyBytes) std::vector<Part>().swap(parts_);
}

void RecordedReply::big_number(std::string_view digits) {
  add(resp3_ ? Kind::kBigNumber : Kind::kBulk, digits);
}

void RecordedReply::verbatim(std::string_view text, std::string_view format) {
  if (resp3_) add(Kind::kVerbatim, format);
  bulk(text);
}

void RecordedReply::set(size_t size) {
  add(resp3_ ? Kind::kSet : Kind::kArray, static_cast<int64_t>(size));
}

void RecordedReply::map(size_t pairs) {
  if (!resp3_) return array(2 * pairs);
  add(Kind::kMap, static_cast<int64_t>(pairs));
}

bool RecordedReply::has_room(size_t size) {
  if (size > max_size_ || texts_.size() + parts_.size() * sizeof(Part) > max_size_ - size) {
    overflowed_ = true;
  }
  return !overflowed_;
}

void RecordedReply::add(Kind kind, int64_t number, std::string_view text) noexcept {
  if (!has_room(text.size())) return;
  try {
    parts_.push_back({kind, number});
    if (!text.empty()) texts_.append(text);
  } catch (const std::bad_alloc&) {
    overflowed_ = true;
  }
}

void RecordedReply::push_next(lua_State* vm) {
  LARDER_INVARIANT(next_part_ < parts_.size());
  const Part part = parts_[next_part_++];
  switch (part.kind) {
    case Kind::kInteger: return lua_pushnumber(vm, static_cast<double>(part.number));
    case Kind::kBulk: return push_text(vm, take_text(part));
    case Kind::kNull: return resp3_ ? lua_pushnil(vm) : lua_pushboolean(vm, false);
    case Kind::kBoolean: return lua_pushboolean(vm, part.number != 0);
    case Kind::kStatus: push_text(vm, take_text(part)); return wrap_in_table(vm, "ok");
    case Kind::kBigNumber: push_text(vm, take_text(part)); return wrap_in_table(vm, "big_number");
    case Kind::kError:
      push_error_table(vm, take_text(part));
      lua_pushboolean(vm, true);
      return lua_setfield(vm, -2, kCountedField);
    case Kind::kReal:
      push_text(vm, take_text(part));
      lua_pushnumber(vm, lua_tonumber(vm, -1));
      lua_remove(vm, -2);
      return wrap_in_table(vm, "double");
    case Kind::kVerbatim:
      push_text(vm, take_text(part));
      wrap_in_table(vm, "format");
      push_next(vm);
      lua_setfield(vm, -2, "string");
      return wrap_in_table(vm, "verbatim_string");
    case Kind::kArray:
    case Kind::kSet:
    case Kind::kMap: return push_collection(vm, part);
  }
}

void RecordedReply::push_collection(lua_State* vm, Part part) {
  luaL_checkstack(vm, 8, "the reply is nested too deeply");
  Meter& meter = Meter::of(vm);
  const auto size = static_cast<int>(part.number);
  lua_createtable(vm, part.kind == Kind::kArray ? size : 0, 0);
  for (int i = 1; i <= size; ++i) {
    meter.charge(vm, 4);
    push_next(vm);
    if (part.kind == Kind::kArray) {
      lua_rawseti(vm, -2, i);
      continue;
    }
    part.kind == Kind::kMap ? push_next(vm) : lua_pushboolean(vm, true);
    lua_rawset(vm, -3);
  }
  if (part.kind != Kind::kArray) wrap_in_table(vm, part.kind == Kind::kMap ? "map" : "set");
}

std::string_view RecordedReply::take_text(Part part) {
  const std::string_view text(texts_.data() + next_text_, static_cast<size_t>(part.number));
  next_text_ += text.size();
  return text;
}

}  // namespace larder::lua
