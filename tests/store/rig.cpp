#include "tests/store/rig.hpp"

#include <sys/mman.h>

#include <stdexcept>

#include "shm/lookup.hpp"

namespace larder::unit {

Memory::Memory()
    : base_(
          mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  if (base_ == MAP_FAILED || !reserve(0, store::kEmptySegmentSize)) throw std::bad_alloc();
}

Memory::~Memory() { munmap(base_, kCapacity); }

bool Memory::reserve(uint64_t begin, uint64_t end) {
  return end <= room &&
         mprotect(static_cast<char*>(base_) + begin, end - begin, PROT_READ | PROT_WRITE) == 0;
}

Rig::Rig(config::Policy policy, uint64_t maxmemory, uint64_t variant)
    : seed_(uint64_t{1000} * testing::GTEST_FLAG(random_seed) + variant),
      trace_(__FILE__, __LINE__,
             "seed " + std::to_string(seed_) +
                 ", from --gtest_random_seed=" + std::to_string(testing::GTEST_FLAG(random_seed))) {
  settings.maxmemory_policy = policy;
  settings.maxmemory = maxmemory;
  store::format_segment(memory.segment(), 1, Memory::kCapacity, seed_);
  reopen();
}

void Rig::reopen() {
  commands_.reset();
  engine_.reset();
  auto opened = store::Keyspace::open(memory.segment(), memory);
  if (!opened) throw std::runtime_error("cannot open the segment: " + opened.error().message);
  engine_.emplace(std::move(*opened), clock, seed_ + clock.elapsed_us);
  configure();
  commands::Administration& administration = *this;
  commands_.emplace(*engine_, settings, administration);
  for (store::Listener* listener : listeners_) keyspace().add_listener(*listener);
}

const config::DatabaseLimit* Rig::own_limit(int database) const {
  const auto found =
      std::ranges::find(settings.databases, database, &config::DatabaseLimit::number);
  return found != settings.databases.end() ? &*found : nullptr;
}

testing::AssertionResult Rig::is_within_limits() {
  if (keyspace().used_memory() > *settings.maxmemory) {
    return testing::AssertionFailure() << "the whole takes " << keyspace().used_memory();
  }
  if (settings.databases.empty()) return testing::AssertionSuccess();
  uint64_t taken = 0;
  for (int database = 0; database < shm::kDatabases; ++database) {
    const uint64_t used = keyspace().used_memory(database);
    const config::DatabaseLimit* own = own_limit(database);
    if (own != nullptr && used > own->maxmemory) {
      return testing::AssertionFailure() << "database " << database << " takes " << used;
    }
    taken += own != nullptr ? own->maxmemory : used;
  }
  if (taken <= *settings.maxmemory) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the other databases take more than is left for them";
}

void Rig::listen(store::Listener& listener) {
  listeners_.push_back(&listener);
  keyspace().add_listener(listener);
}

void Rig::advance_ms(int64_t milliseconds) {
  clock.wall_ms += milliseconds;
  clock.elapsed_us += milliseconds * 1000;
  engine_->begin_batch();
}

void Rig::finish_background_work() {
  while (engine_->has_background_work()) engine_->step(1000);
}

Reply Rig::run(const commands::Request& request) {
  engine_->begin_batch();
  return commands_->operations().run(request);
}

Status Rig::set(std::string_view name, std::string_view value, int64_t ttl, int database) {
  return run({.op = Op::kSet, .key = key(name, database), .value = value, .time = ttl}).status;
}

Status Rig::get(std::string_view name, int database) {
  return run({.op = Op::kGet, .key = key(name, database), .amount = shm::kMaxValueSize}).status;
}

void Rig::fill(const std::string& prefix, int count, size_t value_size, int64_t ttl, int database) {
  const std::string value(value_size, 'v');
  for (int i = 0; i < count; ++i) {
    ASSERT_EQ(set(prefix + std::to_string(i), value, ttl, database), Status::kOk) << prefix << i;
  }
}

std::optional<Entry> Rig::read(std::string_view name, int database) {
  const uint64_t hash = key(name).hash;
  std::string value;
  shm::Found found;
  const auto attempt = [&] {
    return shm::look_up(memory.segment(), database, name, hash, value.data(), value.size(), found);
  };
  if (attempt() == shm::Lookup::kAbsent) return std::nullopt;
  value.resize(found.value_size);
  EXPECT_EQ(attempt(), shm::Lookup::kFound) << "a reader lost a race with nobody";
  return Entry{std::move(value), found.deadline};
}

int Rig::count_present(const std::string& prefix, int count, int database) {
  int present = 0;
  for (int i = 0; i < count; ++i) present += read(prefix + std::to_string(i), database).has_value();
  return present;
}

testing::AssertionResult Rig::audit() {
  const Result<> sound = keyspace().audit();
  return sound ? testing::AssertionSuccess() : testing::AssertionFailure() << sound.error().message;
}

}  // namespace larder::unit
