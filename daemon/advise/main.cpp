// larder-advise, which `larder-cli advise` runs.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>

#include "base/progress_bar.hpp"
#include "base/text.hpp"
#include "daemon/advise/report.hpp"

namespace larder::advise {
namespace {

// The same numbers as larder-cli's.
enum ExitCode { kDone = 0, kUsage = 2, kRefused = 4, kInputOutput = 6, kBadFile = 7 };

ExitCode complain(ExitCode code, const std::string& message) {
  std::cerr << "larder-cli advise: " << message << '\n';
  return code;
}

uint64_t machine_memory() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

uint64_t whole_megabytes(uint64_t bytes) { return (bytes + (1 << 20) - 1) >> 20 << 20; }

Result<std::vector<uint64_t>> choose_sizes(std::vector<uint64_t> sizes, uint64_t needed) {
  const uint64_t limit = std::min(whole_megabytes(machine_memory() / 2), config::kMaxMaxmemory);
  if (!sizes.empty()) {
    if (std::min(sizes.back(), needed) <= limit) return sizes;
    return Error{fmt::format("a replay may fill {}, half of this machine's memory; lower --sizes",
                             as_setting(limit))};
  }
  for (const int percent : {1, 2, 5, 10, 25, 50, 75, 100}) {
    const uint64_t size = whole_megabytes(std::min(needed, limit) * percent / 100);
    if (sizes.empty() || sizes.back() != size) sizes.push_back(size);
  }
  return sizes;
}

Result<Findings> compare(const Trace& trace, const Options& options) {
  const Result<uint64_t> needed = memory_needed(trace);
  if (!needed) return needed.error();
  Findings findings{.requests = trace.requests.size(),
                    .keys = trace.entries.size(),
                    .has_sizes = trace.has_sizes,
                    .needed = whole_megabytes(*needed)};
  const auto sizes = choose_sizes(options.sizes, findings.needed);
  if (!sizes) return sizes.error();

  ProgressBar bar("Replaying");
  const auto replays = static_cast<double>(sizes->size() * kComparedPolicies.size());
  int done = 0;
  for (const uint64_t size : *sizes) {
    Row row{.maxmemory = size};
    for (size_t i = 0; i < kComparedPolicies.size(); ++i, ++done) {
      const Result<Tally> tally = replay(trace, kComparedPolicies[i], size, options.rate,
                                         [&](double share) { bar.show((done + share) / replays); });
      if (!tally) return tally.error();
      row.tallies[i] = *tally;
    }
    findings.rows.push_back(row);
  }
  return findings;
}

ExitCode write_all(std::ostream& out, const std::string& name, std::string_view text) {
  if (out << text << std::flush) return kDone;
  return complain(kInputOutput, fmt::format("cannot write {}: {}", name, describe_errno(errno)));
}

ExitCode run(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  const Result<Options> options = parse_options(argc, argv);
  if (!options) return complain(kUsage, options.error().message + "; see larder-cli advise --help");
  if (options->help) return write_all(std::cout, "standard output", kHelp);

  const bool piped = options->trace == "-";
  const std::string source = piped ? "standard input" : quote(options->trace);
  std::ifstream file;
  if (!piped) file.open(options->trace);
  if (!file) return complain(kBadFile, "cannot open " + source + ": " + describe_errno(errno));
  const Result<Trace> trace = read_trace(piped ? std::cin : file, options->format,
                                         options->value_size, machine_memory() / 4);
  if (!trace) return complain(kBadFile, source + ": " + trace.error().message);

  const Result<Findings> findings = compare(*trace, *options);
  if (!findings) return complain(kRefused, findings.error().message);
  const ExitCode printed = write_all(std::cout, "standard output", describe(*findings, *options));
  if (printed != kDone || options->svg.empty()) return printed;
  const std::string picture = plot(*findings);
  std::ofstream svg(options->svg);
  return write_all(svg, quote(options->svg), picture);
}

}  // namespace
}  // namespace larder::advise

int main(int argc, char** argv) { return larder::advise::run(argc, argv); }
