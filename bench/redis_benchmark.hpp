// Load from redis-benchmark.
#pragma once

#include <string>
#include <vector>

namespace larder::bench {

struct Traffic {
  // "-t" and the name of one of redis-benchmark's own tests, or the words of a command.
  std::vector<std::string> command;
  size_t depth;  // of each client's pipeline
  size_t requests;
  size_t keys;
  size_t clients = 50;
};

// The inverse of the rate that redis-benchmark reports. It fails on any error reply.
// `address` is a Unix socket's path, or a port on loopback.
double nanoseconds_a_request(const std::string& address, const Traffic& traffic);

}  // namespace larder::bench
