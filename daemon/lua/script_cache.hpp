// The compiled scripts, by SHA-1 and by source, within a limit on their number and their size.
#pragma once

#include <list>
#include <unordered_map>

#include "daemon/lua/api.hpp"
#include "daemon/lua/interpreter.hpp"

namespace larder::lua {

struct CachedScript : Script {
  std::string source;
  Interpreter::Origin origin;
  int function;   // its place in Lua's registry
  size_t memory;  // of the source and the compiled code
};

class ScriptCache {
 public:
  static constexpr size_t kMaxScripts = 10'000;
  static constexpr size_t kMaxMemory = size_t{64} << 20;

  explicit ScriptCache(lua_State* vm) : vm_(vm) {}

  // Both count as a use. They return null for a script that is not known.
  const CachedScript* find_sha(std::string_view lower_case_sha);
  const CachedScript* find_source(std::string_view source, Interpreter::Origin origin);

  // Forgets others as needed. The script must be new, and take at most kMaxMemory.
  const CachedScript* add(CachedScript script);
  void clear();

  Interpreter::Statistics statistics() const { return {by_sha_.size(), memory_, evicted_}; }

 private:
  using Queue = std::list<CachedScript>;  // the least recently used is first
  using Index = std::unordered_map<std::string_view, Queue::iterator>;

  Queue& queue_of(Interpreter::Origin origin) {
    return origin == Interpreter::Origin::kEval ? evaluated_ : loaded_;
  }
  const CachedScript* use(Queue::iterator script, Interpreter::Origin origin);
  void forget_one();

  lua_State* vm_;
  Queue evaluated_;
  Queue loaded_;
  Index by_sha_;
  Index by_source_;
  size_t memory_ = 0;
  uint64_t evicted_ = 0;
};

}  // namespace larder::lua
