#include "tests/fuzz/harness.hpp"

#include <cstdio>
#include <fstream>

#include "base/log.hpp"

namespace larder::fuzz {

constexpr uint64_t kCapacity = 8 << 20;
constexpr unsigned kPolicies = static_cast<unsigned>(config::Policy::kVolatileS3Fifo) + 1;

void require(bool holds, std::string_view otherwise) {
  if (holds) return;
  fmt::print(stderr, "fault: {}\n", otherwise);
  std::abort();
}

shm::Mapping zeroed_memory(size_t size) {
  const shm::Fd file(memfd_create("larder-fuzz", MFD_CLOEXEC));
  require(file && ftruncate(file.get(), static_cast<off_t>(size)) == 0, "cannot make a memfd");
  shm::Mapping mapping(file, size, shm::Mapping::kReadWrite);
  require(static_cast<bool>(mapping), "cannot map a memfd");
  return mapping;
}

Cache::Cache(unsigned policy)
    : memory_(zeroed_memory(kCapacity)),
      engine_(format(), *this, 1),
      commands_(engine_, settings_, *this) {
  settings_.maxmemory = config::kMinMaxmemory;
  settings_.maxmemory_policy = static_cast<config::Policy>(policy % kPolicies);
  // The clock moves only when it is read, so this is a count of a script's steps.
  settings_.script_time_limit = std::chrono::milliseconds(5);
  settings_.script_memory_limit = 1 << 20;
  engine_.configure(settings_);
  log::set_level(log::Level::kError);
}

std::unique_ptr<store::Keyspace> Cache::format() {
  store::format_segment(*memory_.as<shm::Header>(), 1, kCapacity, 1);
  return open();
}

std::unique_ptr<store::Keyspace> Cache::open() {
  auto opened = store::Keyspace::open(*memory_.as<shm::Header>(), *this);
  if (!opened) require(opened.error());
  return std::move(*opened);
}

void Cache::audit() {
  require(engine_.keyspace().audit());
  const std::unique_ptr<store::Keyspace> successor = open();
  require(successor->audit());
  require(successor->size() == engine_.keyspace().size(), "a successor finds other keys");
}

}  // namespace larder::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  constexpr std::string_view kFlag = "--seeds=";
  for (const std::string_view argument : std::span(*argv, *argc)) {
    if (!argument.starts_with(kFlag)) continue;
    int number = 0;
    for (const std::string& seed : larder::fuzz::seeds()) {
      std::ofstream file(fmt::format("{}/seed-{}", argument.substr(kFlag.size()), ++number));
      larder::fuzz::require((file << seed).flush().good(), "cannot write a seed");
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  larder::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
