#include "daemon/lua/interpreter.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "daemon/lua/compiler.hpp"
#include "daemon/lua/error_table.hpp"
#include "daemon/lua/returned_value.hpp"
#include "daemon/lua/sandbox.hpp"
#include "daemon/lua/script_cache.hpp"
#include "daemon/lua/sha1.hpp"
#include "daemon/lua/shebang.hpp"

namespace larder::lua {

// What the functions that Lua calls need to know about the script in hand.
struct Run {
  static Run& of(lua_State* vm) {
    return *static_cast<Run*>(lua_touserdata(vm, lua_upvalueindex(1)));
  }

  const CachedScript* script = nullptr;
  Words keys;
  Words arguments;
  const RedisLibrary* redis = nullptr;
  reply::Writer* out = nullptr;
  bool error_is_counted = false;
};

namespace {

// These values stay at the bottom of Lua's stack, so that a run need not look them up.
enum FixedSlot { kGlobalsSlot = 1, kErrorHandlerSlot, kRunnerSlot };

// The upvalues of run_script(), after its Run.
constexpr int kGlobalsUpvalue = lua_upvalueindex(2);
constexpr int kKeysNameUpvalue = lua_upvalueindex(3);
constexpr int kArgumentsNameUpvalue = lua_upvalueindex(4);

void set_global_list(lua_State* vm, int name, Words words) {
  Meter& meter = Meter::of(vm);
  lua_pushvalue(vm, name);
  lua_createtable(vm, static_cast<int>(words.size()), 0);
  int index = 0;
  for (const std::string_view word : words) {
    meter.charge_bytes(vm, word.size());
    push_text(vm, word);
    lua_rawseti(vm, -2, ++index);
  }
  lua_rawset(vm, kGlobalsUpvalue);
}

int run_script(lua_State* vm) {
  const Run& run = Run::of(vm);
  set_global_list(vm, kKeysNameUpvalue, run.keys);
  set_global_list(vm, kArgumentsNameUpvalue, run.arguments);
  lua_rawgeti(vm, LUA_REGISTRYINDEX, run.script->function);
  lua_call(vm, 0, 1);
  write_returned_value(vm, run.redis->resp3(), *run.out);
  return 0;
}

// The innermost call of a function that is written in Lua.
bool find_script_line(lua_State* vm, lua_Debug& place) {
  for (int level = 1; lua_getstack(vm, level, &place); ++level) {
    lua_getinfo(vm, "Sl", &place);
    if (std::string_view(place.what) != "C") return true;
  }
  return false;
}

// Turns what a script has raised into the text of Redis's reply, while the line is still known.
int describe_error(lua_State* vm) {
  Run& run = Run::of(vm);
  Buffer text(vm);
  run.error_is_counted = lua_istable(vm, 1) && is_counted_error(vm, 1);
  if (lua_istable(vm, 1)) {
    push_field(vm, 1, "err");
    text.add(lua_isstring(vm, -1) ? before_nul(to_text(vm, -1)) : "ERR unknown error");
  } else {
    lua_getglobal(vm, "tostring");
    lua_pushvalue(vm, 1);
    lua_call(vm, 1, 1);
    text.add("ERR ");
    text.add(before_nul(to_text(vm, -1)));
  }
  lua_Debug place;
  if (find_script_line(vm, place)) {
    text.add(lua_pushfstring(vm, " script: %s, on %s:%d.", run.script->sha.c_str(), place.source,
                             place.currentline));
  }
  push_as_one_line(vm, text.text());
  return 1;
}

struct Compilation {
  std::string_view code;
  int function = LUA_NOREF;
};

int compile_script(lua_State* vm) {
  Compilation& compilation = *static_cast<Compilation*>(lua_touserdata(vm, 1));
  if (!compile(vm, compilation.code, "@user_script")) {
    push_as_one_line(vm, to_text(vm, -1));
    return lua_error(vm);
  }
  compilation.function = luaL_ref(vm, LUA_REGISTRYINDEX);
  return 0;
}

std::string describe_stop(Meter::Stop stop, const Limits& limits) {
  const bool is_time = stop == Meter::Stop::kTime;
  return fmt::format(
      "ERR the script passed {} ({}) and was stopped, and none of its writes were applied; make it "
      "do less at a time, or raise that setting",
      is_time ? "script-time-limit" : "script-memory-limit",
      is_time ? fmt::format("{}ms", limits.time_us / 1000) : human_size(limits.memory));
}

std::string sha1_of(std::string_view source) {
  Sha1 sha1;
  sha1.add(source);
  const Sha1Digits digits = sha1.finish();
  return {digits.begin(), digits.end()};
}

}  // namespace

struct Interpreter::State {
  explicit State(const store::Clock& clock) : meter(clock) {
    open_sandbox(vm, redis);
    lua_pushlightuserdata(vm, &run);
    lua_pushcclosure(vm, describe_error, 1);
    lua_pushlightuserdata(vm, &run);
    lua_pushvalue(vm, kGlobalsSlot);
    push_text(vm, "KEYS");
    push_text(vm, "ARGV");
    lua_pushcclosure(vm, run_script, 4);
    collect();
  }

  void collect() {
    // Drop the last script's KEYS and ARGV first, since it may have stored anything in them.
    for (const char* name : {"KEYS", "ARGV"}) {
      lua_pushboolean(vm, false);
      lua_setfield(vm, kGlobalsSlot, name);
    }
    meter.collect_between_runs();
  }

  void clean_up() {
    lua_settop(vm, kRunnerSlot);
    if (meter.has_much_garbage()) collect();
  }

  Result<const Script*> add(std::string_view source, Origin origin, const Limits& limits);

  Meter meter;
  lua_State* vm = meter.vm();
  RedisLibrary redis{meter};
  ScriptCache cache{vm};
  Run run;
};

Result<const Script*> Interpreter::State::add(std::string_view source, Origin origin,
                                              const Limits& limits) {
  const auto shebang = parse_shebang(source);
  if (!shebang) return shebang.error();

  // With the collector stopped, the heap's growth is an upper bound on the compiled script's size.
  lua_gc(vm, LUA_GCSTOP, 0);
  const size_t heap_before = meter.heap();
  Compilation compilation{source.substr(shebang->size)};
  meter.start(limits, 0);
  const int status = lua_cpcall(vm, compile_script, &compilation);
  const Meter::Stop stop = meter.finish();
  lua_gc(vm, LUA_GCRESTART, 0);
  if (status != 0 && stop != Meter::Stop::kNone) return Error{describe_stop(stop, limits)};
  if (status != 0) {
    return Error{fmt::format("ERR Error compiling script (new function): {}", to_text(vm, -1))};
  }

  const size_t memory = source.size() + std::max(meter.heap(), heap_before) - heap_before;
  if (memory > ScriptCache::kMaxMemory) {
    luaL_unref(vm, LUA_REGISTRYINDEX, compilation.function);
    return Error{"ERR the compiled script is larger than 64 MiB; pass data as arguments instead"};
  }
  return cache.add({{sha1_of(source), shebang->no_writes, shebang->size > 0 && !shebang->no_writes},
                    std::string(source),
                    origin,
                    compilation.function,
                    memory});
}

Interpreter::Interpreter(const store::Clock& clock) : state_(std::make_unique<State>(clock)) {}

Interpreter::~Interpreter() = default;

Result<const Script*> Interpreter::load(std::string_view source, Origin origin,
                                        const Limits& limits) {
  if (const Script* known = state_->cache.find_source(source, origin)) return known;
  auto added = state_->add(source, origin, limits);
  state_->clean_up();
  return added;
}

const Script* Interpreter::find(std::string_view sha) {
  if (const Script* known = state_->cache.find_sha(sha)) return known;
  return sha.size() == Sha1Digits().size() ? state_->cache.find_sha(to_lower(sha)) : nullptr;
}

void Interpreter::flush() {
  state_->cache.clear();
  state_->collect();
}

std::optional<std::string> Interpreter::run(const Script& script, Words keys, Words arguments,
                                            Host& host, const Limits& limits, reply::Writer& out) {
  State& state = *state_;
  const auto& cached = static_cast<const CachedScript&>(script);
  state.run = {&cached, keys, arguments, &state.redis, &out};
  state.redis.start_run(host);
  state.meter.start(limits, cached.source.size());
  lua_pushvalue(state.vm, kRunnerSlot);
  const int status = lua_pcall(state.vm, 0, 0, kErrorHandlerSlot);
  const Meter::Stop stop = state.meter.finish();
  state.redis.finish_run();

  if (stop == Meter::Stop::kNone && status == LUA_ERRRUN) {
    const std::string_view text = to_text(state.vm, -1);
    state.run.error_is_counted ? out.counted_error(text) : out.error(text);
  } else if (stop == Meter::Stop::kNone && status != 0) {
    out.error("ERR the script's calls are nested too deeply; use a loop instead of recursion");
  }
  state.clean_up();
  if (stop == Meter::Stop::kNone) return std::nullopt;
  return describe_stop(stop, limits);
}

Interpreter::Statistics Interpreter::statistics() const { return state_->cache.statistics(); }

}  // namespace larder::lua
