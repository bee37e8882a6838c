#pragma once

#include <fcntl.h>

#include "shm/access.hpp"
#include "shm/lookup.hpp"
#include "shm/mapping.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {

// Straight from the segment, so that looking is no access.
inline uint32_t lfu_counter(const Daemon& daemon, const std::string& key) {
  const shm::Fd file(open(daemon.segment().c_str(), O_RDONLY | O_CLOEXEC));
  const shm::Mapping mapping(file, lseek(file.get(), 0, SEEK_END), shm::Mapping::kReadOnly);
  require(static_cast<bool>(mapping), "map the segment");
  const shm::Header& segment = *mapping.as<const shm::Header>();
  const uint64_t hash = shm::hash_key(key, segment.hash_seed);
  shm::Found found;
  char value = 0;
  const auto look = [&] {
    return shm::look_up(segment, 0, key, hash, &value, 1, found) == shm::Lookup::kFound;
  };
  require(wait_until(look), "find the key");
  return shm::decayed_counter(found.access, 0, 0);
}

}  // namespace larder::test
