// What a Redis client may ask of the daemon's private memory. docs/redis.md has the same table.
#pragma once

#include <cstddef>
#include <cstdint>

namespace larder::resp {

// Of one request, and of all that one transaction queues.
inline constexpr size_t kMaxArguments = size_t{1} << 20;
inline constexpr size_t kMaxRequestSize = size_t{160} << 20;
inline constexpr size_t kMaxLineSize = size_t{64} << 10;

// Before AUTH, as in Redis.
inline constexpr size_t kMaxStrangerArguments = 10;
inline constexpr size_t kMaxStrangerArgumentSize = size_t{16} << 10;
inline constexpr size_t kMaxStrangerUnsent = size_t{64} << 10;

// With this many bytes unsent, a client's commands wait until it reads, and a subscriber is
// dropped. A tracking client is dropped if its unsent invalidations alone reach this size.
inline constexpr size_t kMaxUnsent = size_t{32} << 20;
inline constexpr int64_t kMaxStallUs = 60'000'000;

// No other client is served during an EXEC. After the first of these times its remaining reads
// fail, and after the second the whole transaction fails.
inline constexpr int64_t kMaxTransactionReadUs = 500'000;
inline constexpr int64_t kMaxTransactionUs = 5'000'000;

// For one client.
inline constexpr size_t kMaxWatchedKeys = size_t{1} << 18;

// For all tracking clients together. Past either limit, the key that has been tracked longest
// is invalidated and forgotten.
inline constexpr size_t kMaxTrackedKeys = size_t{1} << 20;
inline constexpr size_t kMaxTrackedKeyMemory = size_t{256} << 20;

// The first limit is for one prefix, and the other two are for all clients' prefixes together.
inline constexpr size_t kMaxTrackedPrefixSize = 1024;
inline constexpr size_t kMaxTrackedPrefixes = size_t{1} << 18;
inline constexpr size_t kMaxTrackedPrefixBytes = size_t{16} << 20;

// For all clients together. Past it, the one that holds most is dropped.
inline constexpr size_t kMaxClientMemory = size_t{1} << 30;

}  // namespace larder::resp
