#include <fmt/format.h>

#include <list>
#include <stdexcept>

#include "bench/redis_benchmark.hpp"
#include "bench/rows.hpp"

namespace larder::bench {
namespace {

// Each server starts empty, and has room for these without evicting.
constexpr size_t kMostRespKeys = 100'000;
constexpr std::array<size_t, 2> kDepths = {1, 32};

// The servers that take turns: this build's larderd, the baseline if there is one, and the rival.
class Contenders {
 public:
  explicit Contenders(const Options& options) : rival_(options.servers().back(), {}) {
    start_larder("Larder", test::Daemon::built_program());
    if (!options.baseline.empty()) start_larder("baseline", options.baseline);
    names_.push_back(rival_.name());
    sockets_.push_back(rival_.socket());
  }

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& sockets() const { return sockets_; }

  RedisConnection connect(size_t index) const {
    return RedisConnection::open(names_.at(index), sockets_.at(index));
  }

 private:
  void start_larder(const std::string& name, const std::string& program) {
    names_.push_back(name);
    sockets_.push_back(folder_ / name);
    daemons_.emplace_back(test::Flags{"--persistence", "none", "--unixsocket", sockets_.back()},
                          program);
  }

  test::Scratch folder_ = test::Scratch::on_disk();
  std::list<test::Daemon> daemons_;
  RedisStore rival_;
  std::vector<std::string> names_;
  std::vector<std::string> sockets_;
};

// The clients send whole pipelines, so a multiple of the depth is exactly what the server gets.
size_t requests_in_a_round(const Options& options, size_t depth) {
  return (options.reads / (depth == 1 ? 20 : 2) / depth + 1) * depth;
}

// A fixed-window rate limiter. Its arguments are a request's cost and the window in milliseconds.
constexpr std::string_view kLimiter = R"(
local count = redis.call('INCRBY', KEYS[1], ARGV[1])
if count == tonumber(ARGV[1]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
return {count, redis.call('PTTL', KEYS[1])}
)";
constexpr std::string_view kWindowMs = "3600000";  // no counter expires during a turn
constexpr size_t kRequestsForEachCounter = 10;

// Loads the script, checks its replies for a new counter and an old one, and returns its hash.
std::string load_limiter(RedisConnection connection) {
  std::string hash = connection.call("SCRIPT", "LOAD", kLimiter)->str;
  for (const int count : {1, 2}) {
    const auto reply = connection.call("EVALSHA", hash, "1", "trial", "1", kWindowMs);
    if (reply->elements != 2 || reply->element[0]->integer != count ||
        reply->element[1]->integer <= 0) {
      throw std::runtime_error("the rate limiter's script gave a wrong reply");
    }
  }
  return hash;
}

// Removes the counters that a turn left, and returns their sum. Each must have a deadline.
size_t take_counters(RedisConnection connection, size_t keys) {
  constexpr size_t kBatch = 1000;
  size_t sum = 0;
  for (size_t first = 0; first < keys; first += kBatch) {
    const size_t end = std::min(first + kBatch, keys);
    for (size_t number = first; number < end; ++number) {
      // This is how redis-benchmark fills in __rand_int__.
      const std::string key = fmt::format("limit:{:012}", number);
      connection.send("PTTL", key);
      connection.send("GETDEL", key);
    }
    for (size_t number = first; number < end; ++number) {
      if (connection.receive()->integer == -1)
        throw std::runtime_error("a counter has no deadline");
      const auto counter = connection.receive();
      if (counter->type == REDIS_REPLY_STRING) sum += std::stoull(counter->str);
    }
  }
  return sum;
}

}  // namespace

void rows::resp(Bench& bench) {
  const Options& options = bench.options();
  const size_t keys = std::min(options.keys, kMostRespKeys);
  const Contenders servers(options);

  // Keys are drawn at random, so ten draws for each leave about one in 22,000 unset.
  for (const std::string& socket : servers.sockets()) {
    nanoseconds_a_request(socket, {{"-t", "SET"}, 32, 10 * keys, keys});
  }
  for (const size_t depth : kDepths) {
    for (const char* command : {"GET", "SET"}) {
      const Traffic traffic = {{"-t", command}, depth, requests_in_a_round(options, depth), keys};
      fmt::print("  {} -P {}, on {} keys\n", command, depth, keys);
      take_turns("ns each", servers.names(), options.rounds, [&](size_t index) {
        return nanoseconds_a_request(servers.sockets().at(index), traffic);
      });
    }
  }
}

void rows::resp_script(Bench& bench) {
  const Options& options = bench.options();
  const Contenders servers(options);
  std::string hash;
  for (size_t index = 0; index < servers.names().size(); ++index) {
    hash = load_limiter(servers.connect(index));
  }
  const std::vector<std::string> command = {
      "EVALSHA", hash, "1", "limit:__rand_int__", "1", std::string(kWindowMs)};

  for (const size_t depth : kDepths) {
    const size_t requests = requests_in_a_round(options, depth);
    const size_t keys = std::min(requests / kRequestsForEachCounter + 1, kMostRespKeys);
    fmt::print("  EVALSHA -P {}, on {} keys\n", depth, keys);
    take_turns("ns each", servers.names(), options.rounds, [&](size_t index) {
      const double nanoseconds =
          nanoseconds_a_request(servers.sockets().at(index), {command, depth, requests, keys});
      // redis-benchmark only looks for errors, so the counters have to show that the work was done.
      const size_t counted = take_counters(servers.connect(index), keys);
      if (counted != requests) {
        throw std::runtime_error(fmt::format("{} counted {} of {} requests",
                                             servers.names().at(index), counted, requests));
      }
      return nanoseconds;
    });
  }
}

}  // namespace larder::bench
