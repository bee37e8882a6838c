// larder-advise, which `larder-cli advise` runs.
#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <iostream>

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

ExitCode write_all(std::ostream& out, const std::string& name, std::string_view text) {
  if (out << text << std::flush) return kDone;
  return complain(kInputOutput, fmt::format("cannot write {}: {}", name, describe_errno(errno)));
}

ExitCode run(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  const Result<Options> options = parse_options(argc, argv);
  if (!options) return complain(kUsage, options.error().message + "; see larder-cli advise --help");
  if (options->help) return write_all(std::cout, "standard output", kHelp);
  if (options->only_checks) return kDone;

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
