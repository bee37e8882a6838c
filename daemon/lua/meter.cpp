#include "daemon/lua/meter.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/invariant.hpp"

namespace larder::lua {
namespace {

constexpr int kHookEvents = LUA_MASKCOUNT | LUA_MASKCALL;
// With kWorkPerCheck, this lets instructions read at most 32 MiB between two looks at the clock.
constexpr size_t kBlockBytesPerUnit = 32 << 10;
constexpr size_t kTolerableGarbage = 1 << 20;
constexpr size_t kWorthReturningToSystem = 16 << 20;

int on_unprotected_error(lua_State* /*vm*/) {
  break_invariant("every Lua error is caught", __func__);
}

}  // namespace

Meter::Meter(const store::Clock& clock) : clock_(clock), vm_(lua_newstate(allocate, this)) {
  if (!vm_) throw std::bad_alloc();
  lua_atpanic(vm_, on_unprotected_error);
  // Lua creates these strings at points where it cannot catch an error. Interning them now means
  // that it will not need to allocate there.
  for (const char* text :
       {"error in error handling", "C stack overflow", "cannot resume non-suspended coroutine"}) {
    lua_pushstring(vm_, text);
    luaL_ref(vm_, LUA_REGISTRYINDEX);
  }
}

Meter::~Meter() { lua_close(vm_); }

void Meter::start(const Limits& limits, size_t source_size) {
  ++run_number_;
  enforcing_ = true;
  stop_ = Stop::kNone;
  deadline_us_ = clock_.monotonic_us() + limits.time_us;
  work_left_ = kWorkPerCheck;
  collect_at_ = memory_limit_ = static_cast<int64_t>(limits.memory);
  taken_ = host_memory_ = 0;
  if (source_size > largest_block_) note_block(source_size);
  set_hook_interval(kWorkPerCheck / instruction_work_);
}

Meter::Stop Meter::finish() {
  enforcing_ = false;
  return stop_;
}

// A collection takes time in proportion to the cached scripts, and so do these thresholds.
bool Meter::has_much_garbage() const {
  return heap_ > 2 * heap_at_rest_ + kTolerableGarbage ||
         largest_block_ > heap_at_rest_ / 2 + kTolerableGarbage;
}

void Meter::collect_between_runs() {
  const size_t before = heap_;
  // Even a garbage collection allocates, when it shrinks the table of strings. If that fails, the
  // remaining garbage waits for the next collection.
  lua_sethook(vm_, nullptr, 0, hook_interval_ = 0);
  const auto collect_all = [](lua_State* vm) {
    of(vm).collect(vm);
    return 0;
  };
  if (lua_cpcall(vm_, collect_all, nullptr) != 0) lua_pop(vm_, 1);
  heap_at_rest_ = heap_;
  note_block(0);
  if (before > heap_ + kWorthReturningToSystem) malloc_trim(0);
}

void Meter::check(lua_State* vm) {
  if (stop_ != Stop::kNone) stop(vm, stop_);
  if (taken_ > collect_at_) collect_or_stop(vm);
  if (is_late()) stop(vm, Stop::kTime);
  work_left_ = kWorkPerCheck;
  set_hook_interval(kWorkPerCheck / instruction_work_);
}

void Meter::set_host_memory(size_t size) {
  taken_ += static_cast<int64_t>(size) - host_memory_;
  host_memory_ = static_cast<int64_t>(size);
}

void Meter::stop(lua_State* vm, Stop reason) {
  if (stop_ == Stop::kNone) stop_ = reason;
  check_at_once();
  lua_newuserdata(vm, 1);
  break_invariant("a stopped script cannot allocate", __func__);
}

// The allocator cannot tell which coroutine is running, and so cannot shorten that coroutine's hook
// interval when a check is needed. So every coroutine has the shortest interval from the start.
void Meter::watch(lua_State* coroutine) { lua_sethook(coroutine, on_hook, kHookEvents, 1); }

void Meter::grow_stack(lua_State* coroutine, int slots) {
  enforcing_ = false;
  lua_checkstack(coroutine, slots);
  enforcing_ = true;
  if (taken_ > collect_at_) check_at_once();
}

void* Meter::allocate(void* self, void* block, size_t old_size, size_t size) {
  Meter& meter = *static_cast<Meter*>(self);
  void* moved = nullptr;
  if (size == 0) {
    std::free(block);
  } else if (size <= old_size) {
    // Lua assumes that shrinking a block never fails.
    moved = std::realloc(block, size);
    if (!moved) moved = block;
  } else {
    if (meter.enforcing_ && !meter.allows(size - old_size, size)) return nullptr;
    moved = block ? std::realloc(block, size) : std::malloc(size);
    if (!moved) {
      meter.stop_ = Stop::kMemory;
      if (meter.enforcing_) meter.check_at_once();
      return nullptr;
    }
  }
  meter.heap_ += size - old_size;
  meter.taken_ += static_cast<int64_t>(size - old_size);
  return moved;
}

// Lua 5.1 cannot collect from within the allocator. So the heap may pass the limit, up to twice the
// limit, until the next instruction collects and sees how much of it was garbage.
bool Meter::allows(size_t growth, size_t block_size) {
  if (stop_ != Stop::kNone) return false;
  if (block_size > largest_block_) {
    note_block(block_size);
    if (hook_interval_ * instruction_work_ > kWorkPerCheck) check_at_once();
  }
  if (growth > memory_limit() || taken_ + static_cast<int64_t>(growth) > 2 * memory_limit_) {
    stop_ = Stop::kMemory;
  } else {
    // A library function that only allocates, such as string.format(), is timed here.
    work_left_ -= static_cast<int64_t>(growth / kBytesPerUnit);
    if (work_left_ <= 0 && is_late()) stop_ = Stop::kTime;
  }
  if (stop_ != Stop::kNone || taken_ + static_cast<int64_t>(growth) > collect_at_) check_at_once();
  return stop_ == Stop::kNone;
}

void Meter::on_hook(lua_State* vm, lua_Debug* event) {
  of(vm).charge_instructions(vm, event->event == LUA_HOOKCOUNT ? lua_gethookcount(vm) : 1);
}

void Meter::note_block(size_t size) {
  largest_block_ = size;
  instruction_work_ =
      static_cast<int>(std::clamp<size_t>(size / kBlockBytesPerUnit, 1, kWorkPerCheck));
}

void Meter::set_hook_interval(int instructions) {
  if (instructions == hook_interval_) return;
  hook_interval_ = instructions;
  lua_sethook(vm_, on_hook, kHookEvents, instructions);
}

void Meter::check_at_once() {
  work_left_ = 0;
  set_hook_interval(1);
}

bool Meter::is_late() { return clock_.monotonic_us() > deadline_us_; }

// Collects repeatedly, since each collection only halves Lua's stacks and
// its buffer for concatenation.
void Meter::collect(lua_State* vm) {
  size_t before = 0;
  do {
    before = heap_;
    lua_gc(vm, LUA_GCCOLLECT, 0);
  } while (heap_ < before - before / 8);
}

void Meter::collect_or_stop(lua_State* vm) {
  collect(vm);
  if (taken_ > memory_limit_) stop(vm, Stop::kMemory);
  // Leave some headroom, or a script close to its limit would collect at every allocation.
  collect_at_ = std::max(memory_limit_, taken_ + memory_limit_ / 16);
}

}  // namespace larder::lua
