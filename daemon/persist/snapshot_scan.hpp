#pragma once

#include <functional>
#include <stop_token>

#include "disk/writer.hpp"
#include "shm/segment.hpp"

namespace larder::persist {

// Runs a function while the segment's writer is between writes, unless the daemon is stopping.
using BetweenWrites = std::function<void(const std::function<void()>&)>;

// Writes every key as frames, reading as a client does while writes go on, and says how many. A key
// that is there throughout is written with a value that it held meanwhile.
Result<uint64_t> scan_segment(const shm::Header& segment, disk::Writer& out,
                              const BetweenWrites& between_writes, const std::stop_token& stop);

}  // namespace larder::persist
