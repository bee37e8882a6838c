#include "daemon/lua/redis_library.hpp"

#include <new>
#include <utility>

#include "daemon/lua/error_table.hpp"
#include "daemon/lua/sha1.hpp"

namespace larder::lua {
namespace {

constexpr size_t kKeptWords = 1024;

constexpr std::pair<const char*, int> kRedisConstants[] = {
    {"LOG_DEBUG", 0},  {"LOG_VERBOSE", 1},
    {"LOG_NOTICE", 2}, {"LOG_WARNING", 3},
    {"REPL_NONE", 0},  {"REPL_AOF", 1},
    {"REPL_SLAVE", 2}, {"REPL_REPLICA", 2},
    {"REPL_ALL", 3},   {"REDIS_VERSION_NUM", 0x07'02'00}};
constexpr log::Level kLogLevels[] = {log::Level::kDebug, log::Level::kVerbose, log::Level::kNotice,
                                     log::Level::kWarning};

int raise_error_reply(lua_State* vm, std::string_view text) {
  push_error_table(vm, text);
  return lua_error(vm);
}

// Pushes an error reply unless there is one argument, and that is a string.
bool has_one_string(lua_State* vm) {
  if (lua_gettop(vm) == 1 && lua_type(vm, 1) == LUA_TSTRING) return true;
  push_error_table(vm, "ERR wrong number or type of arguments");
  return false;
}

int redis_error_reply(lua_State* vm) {
  if (!has_one_string(vm)) return 1;
  const std::string_view text = before_nul(to_text(vm, 1));
  push_error_table(vm, text.substr(text.starts_with('-') ? 1 : 0));
  return 1;
}

int redis_status_reply(lua_State* vm) {
  if (!has_one_string(vm)) return 1;
  lua_createtable(vm, 0, 1);
  lua_pushvalue(vm, 1);
  lua_setfield(vm, -2, "ok");
  return 1;
}

int redis_sha1hex(lua_State* vm) {
  if (lua_gettop(vm) != 1) return raise_error_reply(vm, "ERR wrong number of arguments");
  constexpr size_t kPieceSize = 4096;
  const std::string_view text = to_text(vm, 1);
  Sha1 sha1;
  for (size_t at = 0; at < text.size(); at += kPieceSize) {
    const std::string_view piece = text.substr(at, kPieceSize);
    Meter::of(vm).charge(vm, piece.size());
    sha1.add(piece);
  }
  const Sha1Digits digits = sha1.finish();
  push_text(vm, {digits.data(), digits.size()});
  return 1;
}

int redis_replicate_commands(lua_State* vm) {
  lua_pushboolean(vm, true);
  return 1;
}

// Whether the first argument, without its fraction, is in this range.
bool is_first_argument_between(lua_State* vm, int least, int most) {
  const double number = std::trunc(lua_tonumber(vm, 1));
  return number >= least && number <= most;
}

// The journal always gets all of a script's writes, so the argument is only checked.
int redis_set_repl(lua_State* vm) {
  if (lua_gettop(vm) != 1) {
    return raise_error_reply(vm, "ERR redis.set_repl() requires two arguments.");
  }
  if (is_first_argument_between(vm, 0, 3)) return 0;
  return raise_error_reply(
      vm, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
}

}  // namespace

template <int (RedisLibrary::*method)(lua_State*)>
void RedisLibrary::set_method(lua_State* vm, const char* name) {
  const lua_CFunction function = [](lua_State* caller) {
    return (static_cast<RedisLibrary*>(lua_touserdata(caller, lua_upvalueindex(1)))->*method)(
        caller);
  };
  lua_pushlightuserdata(vm, this);
  lua_pushcclosure(vm, function, 1);
  lua_setfield(vm, -2, name);
}

void RedisLibrary::push(lua_State* vm) {
  lua_newtable(vm);
  set_method<&RedisLibrary::call>(vm, "call");
  set_method<&RedisLibrary::pcall>(vm, "pcall");
  set_method<&RedisLibrary::setresp>(vm, "setresp");
  set_method<&RedisLibrary::log>(vm, "log");
  set_function(vm, "error_reply", redis_error_reply);
  set_function(vm, "status_reply", redis_status_reply);
  set_function(vm, "sha1hex", redis_sha1hex);
  set_function(vm, "replicate_commands", redis_replicate_commands);
  set_function(vm, "set_repl", redis_set_repl);
  for (const auto& [name, value] : kRedisConstants) {
    lua_pushinteger(vm, value);
    lua_setfield(vm, -2, name);
  }
  push_text(vm, "7.2.0");
  lua_setfield(vm, -2, "REDIS_VERSION");
}

void RedisLibrary::finish_run() {
  host_ = nullptr;
  reply_.shrink();
  if (words_.size() > kKeptWords) {
    std::vector<std::string_view>().swap(words_);
    std::vector<NumberText>().swap(numbers_);
  }
}

int RedisLibrary::call(lua_State* vm) { return run_command(vm) ? 1 : lua_error(vm); }

int RedisLibrary::pcall(lua_State* vm) {
  run_command(vm);
  return 1;
}

int RedisLibrary::setresp(lua_State* vm) {
  if (lua_gettop(vm) != 1) {
    return raise_error_reply(vm, "ERR redis.setresp() requires one argument.");
  }
  if (!is_first_argument_between(vm, 2, 3)) {
    return raise_error_reply(vm, "ERR RESP version must be 2 or 3.");
  }
  resp3_ = lua_tonumber(vm, 1) >= 3;
  return 0;
}

int RedisLibrary::log(lua_State* vm) {
  const int arguments = lua_gettop(vm);
  if (arguments < 2) {
    return raise_error_reply(vm, "ERR redis.log() requires two arguments or more.");
  }
  if (!lua_isnumber(vm, 1)) {
    return raise_error_reply(vm, "ERR First argument must be a number (log level).");
  }
  if (!is_first_argument_between(vm, 0, 3))
    return raise_error_reply(vm, "ERR Invalid debug level.");
  Buffer line(vm);
  for (int i = 2; i <= arguments && line.text().size() < ScriptLog::kMaxLineSize; ++i) {
    if (!lua_isstring(vm, i)) continue;
    if (i > 2) line.add(' ');
    line.add(to_text(vm, i).substr(0, ScriptLog::kMaxLineSize));
  }
  log_.write(kLogLevels[static_cast<size_t>(lua_tonumber(vm, 1))], line.text());
  meter_.check(vm);
  return 0;
}

bool RedisLibrary::run_command(lua_State* vm) {
  const auto count = static_cast<size_t>(lua_gettop(vm));
  if (count == 0) {
    push_error_table(vm, "ERR Please specify at least one argument for this redis lib call");
    return false;
  }
  if (!make_room_for_words(count)) meter_.stop(vm, Meter::Stop::kMemory);
  size_t size = 0;
  for (size_t i = 0; i < count; ++i) {
    const int argument = static_cast<int>(i + 1);
    const int type = lua_type(vm, argument);
    if (type != LUA_TSTRING && type != LUA_TNUMBER) {
      push_error_table(vm, "ERR Lua redis lib command arguments must be strings or integers");
      return false;
    }
    words_[i] = type == LUA_TSTRING
                    ? to_text(vm, argument)
                    : format_number(lua_tonumber(vm, argument), kAllDigits, numbers_[i]);
    size += words_[i].size();
  }
  // Limit the command's size first: a script can pass one long string thousands of times, and the
  // host cannot be stopped part way through a command.
  if (size > meter_.memory_limit()) meter_.stop(vm, Meter::Stop::kMemory);

  reply_.start(meter_.memory_limit(), resp3_);
  host_->call({words_.data(), count}, reply_);
  if (reply_.overflowed()) meter_.stop(vm, Meter::Stop::kMemory);
  meter_.set_host_memory(host_->memory());
  meter_.check(vm);
  reply_.push(vm);
  return !reply_.is_error();
}

bool RedisLibrary::make_room_for_words(size_t count) noexcept {
  if (count <= words_.size()) return true;
  try {
    numbers_.resize(count);
    words_.resize(count);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace larder::lua
