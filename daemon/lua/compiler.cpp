#include "daemon/lua/compiler.hpp"

#include <utility>

#include "daemon/lua/meter.hpp"

namespace larder::lua {
namespace {

// Some constructs take quadratic time to compile, so the limits are checked between short pieces.
constexpr size_t kSourcePieceSize = 512;

struct SourceReader {
  std::string_view rest;
  bool started = false;
};

const char* read_source(lua_State* vm, void* data, size_t* size) {
  SourceReader& reader = *static_cast<SourceReader*>(data);
  // Lua recognises bytecode by its first byte. Feeding it a space first makes
  // bytecode a syntax error.
  std::string_view piece = " ";
  if (std::exchange(reader.started, true)) {
    Meter::of(vm).check(vm);
    piece = reader.rest.substr(0, kSourcePieceSize);
    reader.rest.remove_prefix(piece.size());
  }
  *size = piece.size();
  return piece.data();
}

}  // namespace

bool compile(lua_State* vm, std::string_view source, const char* name) {
  if (source.size() > kMaxSourceSize) {
    push_text(vm, "the source is larger than 16 MiB; pass data as arguments instead");
    return false;
  }
  // Keep the name on the stack: Lua 5.1.5 does not protect it from the garbage
  // collector while it parses.
  lua_pushstring(vm, name);
  SourceReader reader{source};
  const int status = lua_load(vm, read_source, &reader, name);
  lua_remove(vm, -2);
  Meter::of(vm).check(vm);
  return status == 0;
}

}  // namespace larder::lua
