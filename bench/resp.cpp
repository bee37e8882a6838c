#include <fmt/core.h>

#include <stdexcept>

#include "bench/rows.hpp"

namespace larder::bench {
namespace {

// Each server starts empty, and has room for these without evicting.
constexpr size_t kMostRespKeys = 100'000;

struct Traffic {
  std::string command;
  size_t depth;  // of each client's pipeline
  size_t requests;
  size_t keys;
};

// The inverse of the rate that redis-benchmark reports. It fails on any error reply.
double nanoseconds_a_request(const std::string& socket, const Traffic& traffic) {
  using std::to_string;
  const test::Scratch folder = test::Scratch::on_disk();
  test::Process program =
      test::Process::spawn({"redis-benchmark", "-s", socket, "-t", traffic.command, "-P",
                            to_string(traffic.depth), "-n", to_string(traffic.requests), "-r",
                            to_string(traffic.keys), "-d", to_string(sizeof(Value)), "--csv"},
                           folder / "report");
  const std::optional<int> status = program.wait(std::chrono::minutes(10));
  const std::string report = test::read_file(folder / "report");
  const std::string label = fmt::format(R"("{}",")", traffic.command);
  const size_t row = report.find(label);
  if (status != 0 || row == std::string::npos) {
    throw std::runtime_error("redis-benchmark, of the package redis-tools, failed:\n" + report);
  }
  return 1e9 / std::stod(report.substr(row + label.size()));
}

}  // namespace

void rows::resp(Bench& bench) {
  const Options& options = bench.options();
  const size_t keys = std::min(options.keys, kMostRespKeys);
  const test::Scratch folder = test::Scratch::on_disk();
  const test::Daemon daemon({"--persistence", "none", "--unixsocket", folder / "socket"});
  const RedisStore rival(options.servers().back(), {});
  const std::array sockets = {folder / "socket", rival.socket()};
  const std::vector<std::string> names = {"Larder", rival.name()};

  // Keys are drawn at random, so ten draws for each leave about one in 22,000 unset.
  for (const std::string& socket : sockets) {
    nanoseconds_a_request(socket, {"SET", 32, 10 * keys, keys});
  }
  for (const size_t depth : {1, 32}) {
    const size_t requests = options.reads / (depth == 1 ? 20 : 2) + 1;
    for (const char* command : {"GET", "SET"}) {
      fmt::print("  {} -P {}, on {} keys\n", command, depth, keys);
      take_turns("ns each", names, options.rounds, [&](size_t index) {
        return nanoseconds_a_request(sockets.at(index), {command, depth, requests, keys});
      });
    }
  }
}

}  // namespace larder::bench
