// Owns the Lua state, measures the time and memory that a script takes, and stops it at a limit.
//
// Time is measured in two steps, because reading the clock costs as much as many instructions.
// Instructions, calls, allocations and the loops of the libraries are charged as units of work, and
// the clock is read whenever enough of them have added up.
//
// A stop is raised as a failure to allocate, for which Lua calls no error handler. From then on
// every allocation, instruction and call raises it again, so catching it gains a script nothing.
#pragma once

#include <cstdint>

#include "daemon/lua/api.hpp"
#include "daemon/lua/interpreter.hpp"

namespace larder::lua {

class Meter {
 public:
  enum class Stop { kNone, kTime, kMemory };

  explicit Meter(const store::Clock& clock);
  ~Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  static Meter& of(lua_State* vm) {
    void* meter = nullptr;
    lua_getallocf(vm, &meter);
    return *static_cast<Meter*>(meter);
  }

  lua_State* vm() const { return vm_; }
  const store::Clock& clock() const { return clock_; }
  // All of Lua's heap, with its garbage.
  size_t heap() const { return heap_; }
  size_t memory_limit() const { return static_cast<size_t>(memory_limit_); }
  // Differs from run to run, so that a library can forget what an earlier script has set.
  uint64_t run_number() const { return run_number_; }

  // The limits are enforced from start() to finish(). `source_size` bounds the length of
  // the script's string constants.
  void start(const Limits& limits, size_t source_size);
  Stop finish();

  // These two are called between runs.
  bool has_much_garbage() const;
  void collect_between_runs();

  // The rest are called during a run. Any that takes `vm` may collect garbage or stop the script.

  // One unit is about as much work as one simple instruction.
  void charge(lua_State* vm, size_t work) {
    work_left_ -= static_cast<int64_t>(work);
    if (work_left_ <= 0) check(vm);
  }
  void charge_bytes(lua_State* vm, size_t bytes) { charge(vm, 1 + bytes / kBytesPerUnit); }
  // For steps that may each read a whole string or table.
  void charge_instructions(lua_State* vm, int count) {
    charge(vm, static_cast<size_t>(count) * static_cast<size_t>(instruction_work_));
  }
  void check(lua_State* vm);
  // Collects the garbage now if an allocation of this size would otherwise pass the limit.
  void make_room(lua_State* vm, size_t size) {
    if (taken_ + static_cast<int64_t>(size) > collect_at_) collect_or_stop(vm);
  }
  void set_host_memory(size_t size);
  [[noreturn]] void stop(lua_State* vm, Stop reason);

  // Makes a new coroutine count its instructions.
  static void watch(lua_State* coroutine);
  // Grows the stack of a coroutine that is not running. Lua would end the process if that raised an
  // error, so the limits are checked only afterwards.
  void grow_stack(lua_State* coroutine, int slots);

 private:
  static constexpr int kWorkPerCheck = 1024;
  static constexpr size_t kBytesPerUnit = 16;

  static void* allocate(void* self, void* block, size_t old_size, size_t size);
  static void on_hook(lua_State* vm, lua_Debug* event);
  bool allows(size_t growth, size_t block_size);
  void note_block(size_t size);
  void set_hook_interval(int instructions);
  void check_at_once();
  bool is_late();
  void collect(lua_State* vm);
  void collect_or_stop(lua_State* vm);

  const store::Clock& clock_;
  size_t heap_ = 0;
  size_t heap_at_rest_ = 0;  // after the last collection between runs
  uint64_t run_number_ = 0;

  // One instruction can read a whole string or table, so the work that it is charged grows with the
  // largest block that may exist.
  size_t largest_block_ = 0;
  int instruction_work_ = 1;
  int hook_interval_ = 0;

  bool enforcing_ = false;
  Stop stop_ = Stop::kNone;
  int64_t deadline_us_ = 0;
  int64_t work_left_ = 0;
  int64_t memory_limit_ = 0;
  int64_t host_memory_ = 0;
  int64_t taken_ = 0;  // the heap's growth in this run, plus host_memory_
  int64_t collect_at_ = 0;

  lua_State* vm_;  // last, because making it uses the others
};

}  // namespace larder::lua
