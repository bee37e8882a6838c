#include "daemon/lua/script_cache.hpp"

namespace larder::lua {

const CachedScript* ScriptCache::find_sha(std::string_view lower_case_sha) {
  const auto found = by_sha_.find(lower_case_sha);
  return found == by_sha_.end() ? nullptr : use(found->second, Interpreter::Origin::kEval);
}

const CachedScript* ScriptCache::find_source(std::string_view source, Interpreter::Origin origin) {
  const auto found = by_source_.find(source);
  return found == by_source_.end() ? nullptr : use(found->second, origin);
}

const CachedScript* ScriptCache::add(CachedScript script) {
  while (by_sha_.size() >= kMaxScripts || memory_ + script.memory > kMaxMemory) {
    forget_one();
    ++evicted_;
  }
  Queue& queue = queue_of(script.origin);
  const auto added = queue.insert(queue.end(), std::move(script));
  memory_ += added->memory;
  by_sha_.emplace(added->sha, added);
  by_source_.emplace(added->source, added);
  return &*added;
}

void ScriptCache::clear() {
  while (!evaluated_.empty() || !loaded_.empty()) forget_one();
}

const CachedScript* ScriptCache::use(Queue::iterator script, Interpreter::Origin origin) {
  Queue& from = queue_of(script->origin);
  if (origin == Interpreter::Origin::kLoad) script->origin = origin;
  Queue& to = queue_of(script->origin);
  to.splice(to.end(), from, script);
  return &*script;
}

void ScriptCache::forget_one() {
  Queue& queue = evaluated_.empty() ? loaded_ : evaluated_;
  const CachedScript& script = queue.front();
  luaL_unref(vm_, LUA_REGISTRYINDEX, script.function);
  memory_ -= script.memory;
  by_sha_.erase(script.sha);
  by_source_.erase(script.source);
  queue.pop_front();
}

}  // namespace larder::lua
