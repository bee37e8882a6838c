// The table `redis`, through which a script runs commands.
#pragma once

#include <vector>

#include "daemon/lua/meter.hpp"
#include "daemon/lua/number_text.hpp"
#include "daemon/lua/recorded_reply.hpp"
#include "daemon/lua/script_log.hpp"

namespace larder::lua {

class RedisLibrary {
 public:
  explicit RedisLibrary(Meter& meter) : meter_(meter), log_(meter.clock()) {}

  // Pushes the table.
  void push(lua_State* vm);

  void start_run(Host& host) {
    host_ = &host;
    resp3_ = false;
  }
  void finish_run();
  bool resp3() const { return resp3_; }

 private:
  template <int (RedisLibrary::*method)(lua_State*)>
  void set_method(lua_State* vm, const char* name);

  int call(lua_State* vm);
  int pcall(lua_State* vm);
  int setresp(lua_State* vm);
  int log(lua_State* vm);

  // Pushes the reply, and returns false if that is an error.
  bool run_command(lua_State* vm);
  bool make_room_for_words(size_t count) noexcept;

  Meter& meter_;
  ScriptLog log_;
  Host* host_ = nullptr;
  bool resp3_ = false;
  // Kept from command to command, so that a command allocates nothing.
  std::vector<std::string_view> words_;
  std::vector<NumberText> numbers_;
  RecordedReply reply_;
};

}  // namespace larder::lua
