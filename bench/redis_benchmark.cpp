#include "bench/redis_benchmark.hpp"

#include <stdexcept>

#include "bench/workload.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace larder::bench {

double nanoseconds_a_request(const std::string& address, const Traffic& traffic) {
  using std::to_string;
  std::vector<std::string> words = {"redis-benchmark", "--csv", address[0] == '/' ? "-s" : "-p",
                                    address};
  words.insert(words.end(), {"-c", to_string(traffic.clients)});
  // With a part of a pipeline left over, redis-benchmark 7.0 may report that
  // its clients were disconnected.
  const size_t requests = (traffic.requests + traffic.depth - 1) / traffic.depth * traffic.depth;
  words.insert(words.end(), {"-P", to_string(traffic.depth), "-n", to_string(requests)});
  words.insert(words.end(), {"-r", to_string(traffic.keys), "-d", to_string(sizeof(Value))});
  words.insert(words.end(), traffic.command.begin(), traffic.command.end());
  const test::Scratch folder = test::Scratch::on_disk();
  test::Process program = test::Process::spawn(words, folder / "report");
  const std::optional<int> status = program.wait(std::chrono::minutes(10));
  const std::string report = test::read_file(folder / "report");
  // The last row is the result, and its second field is the rate.
  constexpr std::string_view kSeparator = R"(",")";
  const size_t separator = report.find(kSeparator, report.rfind("\n\""));
  if (status != 0 || separator == std::string::npos) {
    throw std::runtime_error("redis-benchmark, of the package redis-tools, failed:\n" + report);
  }
  return 1e9 / std::stod(report.substr(separator + kSeparator.size()));
}

}  // namespace larder::bench
