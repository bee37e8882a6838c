// Runs a recording on the daemon, and hands its reports over in the order of their times.
#pragma once

#include <chrono>
#include <functional>

#include "base/access_log.hpp"
#include "client/cli/command.hpp"

namespace larder::cli {

struct RecordingTerms {
  // Each takes its option, if that comes next.
  bool accept_duration(Arguments& args, std::string_view option);
  bool accept_sample(Arguments& args);

  std::chrono::milliseconds duration{};
  int64_t one_in = 1;
};

class Recorder {
 public:
  // False ends the recording.
  using Sink = std::function<bool(const access_log::Access&)>;

  Recorder(const Context& context, RecordingTerms terms) : context_(context), terms_(terms) {}

  // Records the database that -n names, or else all of them.
  Outcome start();
  const access_log::Heading& heading() const { return heading_; }

  // Goes on until the time is up, or SIGINT or SIGTERM comes. A second signal does what it would
  // otherwise have done. If it fails, the sink has had every report that arrived.
  Outcome run(const Sink& sink);
  const access_log::Totals& totals() const { return totals_; }

 private:
  void take(const Reply& batch);
  bool pass_on(int64_t until_us, const Sink& sink);
  Outcome cut_short(const Status& failure, const Sink& sink);

  const Context& context_;
  const RecordingTerms terms_;
  access_log::Heading heading_;
  access_log::Totals totals_;
  int64_t settled_us_ = 0;
  std::vector<access_log::Access> unsettled_;  // an earlier report may still come
};

// For the recording's gaps, which are warnings.
void add_gaps(Outcome& outcome, const access_log::Totals& totals);

}  // namespace larder::cli
