#include "client/cli/recorder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/progress_bar.hpp"
#include "config/values.hpp"

namespace larder::cli {
namespace {

// A thread's queue holds 10,000 reports, so it takes some million a second to fill it in this time.
constexpr std::chrono::milliseconds kPollPause{2};
// A batch of this size means that more reports are likely to be waiting.
constexpr size_t kBusyBatchBytes = 64 << 10;

// The fields of the reply to RECORD POLL.
enum BatchField {
  kIsLast,
  kElapsedUs,
  kSettledUs,
  kAllReads,
  kAllMisses,
  kLostReports,
  kOldClients,
  kUnreportedReads,
  kGarbledClients,
  kRefusedClients,
  kHitBytes,
  kUsedMemory,
  kPackedReports,
};

// While it lives, the first SIGINT or SIGTERM only asks the recording to stop.
class StopSignals {
 public:
  StopSignals() {
    for (size_t i = 0; i < kNumbers.size(); ++i) {
      former[i] = std::signal(kNumbers[i], on_signal);
      if (former[i] == SIG_IGN) std::signal(kNumbers[i], SIG_IGN);
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() { restore(); }

  static bool has_come() { return came != 0; }

 private:
  static void on_signal(int /*number*/) {
    came = 1;
    restore();
  }
  static void restore() {
    for (size_t i = 0; i < kNumbers.size(); ++i) std::signal(kNumbers[i], former[i]);
  }

  static constexpr std::array kNumbers = {SIGINT, SIGTERM};
  static inline std::array<sighandler_t, kNumbers.size()> former{};
  static inline volatile std::sig_atomic_t came = 0;
};

}  // namespace

bool RecordingTerms::accept_duration(Arguments& args, std::string_view option) {
  const auto text = args.accept_valued_option(option, "duration");
  if (!text) return false;
  const auto parsed = config::parse_duration(*text, std::chrono::milliseconds(1));
  if (parsed) {
    duration = *parsed;
  } else {
    args.fail(fmt::format("--{}: {} {}", option, excerpt(*text), parsed.error().message));
  }
  return true;
}

bool RecordingTerms::accept_sample(Arguments& args) {
  const auto text = args.accept_valued_option("sample", "sample");
  if (!text) return false;
  const std::string_view share = *text == "1" ? "1/1" : *text;
  one_in = share.starts_with("1/") ? parse_integer(share.substr(2)).value_or(0) : 0;
  if (one_in < 1 || one_in > shm::KeySample::kMaxOneIn) {
    args.fail(fmt::format("--sample: {} is not a share of the keys from 1/1 to 1/{}, such as 1/100",
                          excerpt(*text), shm::KeySample::kMaxOneIn));
  }
  return true;
}

Outcome Recorder::start() {
  const std::optional<int> database = context_.options.database;
  const std::string one_in = std::to_string(terms_.one_in);
  const std::string number = std::to_string(database.value_or(0));
  std::vector<std::string_view> words = {"record", "start", one_in};
  if (database) words.emplace_back(number);
  const Answer<Reply> reply = context_.client.command(words);
  if (reply.code() == LARDER_INCOMPATIBLE) {
    return {kUnavailable, "this daemon cannot record; upgrade larderd"};
  }
  if (reply.code() == LARDER_PERMISSION_DENIED) {
    return {kUnavailable, "the read-only socket cannot start a recording; use the other one"};
  }
  if (!reply) return outcome_of_command(reply);
  heading_ = {.one_in = static_cast<uint64_t>(terms_.one_in),
              .database = database,
              .maxmemory = static_cast<uint64_t>((*reply)[0].integer()),
              .policy = std::string((*reply)[1].bytes()),
              .own_limits = static_cast<uint64_t>((*reply)[2].integer())};
  return {};
}

Outcome Recorder::run(const Sink& sink) {
  const StopSignals signals;
  ProgressBar bar("Recording");
  for (bool is_stopping = false;;) {
    const Answer<Reply> batch = context_.client.command({"record", "poll"});
    if (!batch) return cut_short(batch, sink);
    take(*batch);
    const bool is_last = (*batch)[kIsLast].integer() != 0;
    if (!pass_on(is_last ? INT64_MAX : (*batch)[kSettledUs].integer(), sink) || is_last) return {};

    const double share =
        static_cast<double>(totals_.elapsed_ms) / static_cast<double>(terms_.duration.count());
    bar.show(share);
    if (!is_stopping && (share >= 1 || StopSignals::has_come())) {
      is_stopping = true;
      const Answer<Reply> stopped = context_.client.command({"record", "stop"});
      if (!stopped) return cut_short(stopped, sink);
    } else if ((*batch)[kPackedReports].bytes().size() < kBusyBatchBytes) {
      std::this_thread::sleep_for(kPollPause);
    }
  }
}

void Recorder::take(const Reply& batch) {
  const int64_t elapsed_us = batch[kElapsedUs].integer();
  totals_.elapsed_ms = elapsed_us / 1000;
  totals_.reads = batch[kAllReads].integer();
  totals_.misses = batch[kAllMisses].integer();
  totals_.lost = batch[kLostReports].integer();
  totals_.old_clients = batch[kOldClients].integer();
  totals_.unreported_reads = batch[kUnreportedReads].integer();
  totals_.garbled_clients = batch[kGarbledClients].integer();
  totals_.refused_clients = batch[kRefusedClients].integer();
  totals_.hit_bytes = batch[kHitBytes].integer();
  totals_.used_memory = batch[kUsedMemory].integer();

  const int64_t now_ms =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  std::string_view packed = batch[kPackedReports].bytes();
  while (const std::optional<shm::UnpackedReport> taken = shm::take_report(packed)) {
    const auto& [report, key] = *taken;
    const int64_t then_ms = now_ms - (elapsed_us - report.time_us) / 1000;
    std::optional<int64_t> ttl_ms;
    if (report.deadline != shm::kNoDeadline) ttl_ms = std::max(report.deadline, then_ms) - then_ms;
    unsettled_.push_back(
        {report.time_us, report.kind, report.database, report.size, ttl_ms, std::string(key)});
  }
}

bool Recorder::pass_on(int64_t until_us, const Sink& sink) {
  // During a long sweep, many polls in a row settle nothing.
  if (std::exchange(settled_us_, until_us) == until_us) return true;
  std::ranges::stable_sort(unsettled_, {}, &access_log::Access::time_us);
  const auto end = std::ranges::lower_bound(unsettled_, until_us, {}, &access_log::Access::time_us);
  if (!std::all_of(unsettled_.begin(), end, std::cref(sink))) return false;
  totals_.reports += end - unsettled_.begin();
  unsettled_.erase(unsettled_.begin(), end);
  return true;
}

Outcome Recorder::cut_short(const Status& failure, const Sink& sink) {
  pass_on(INT64_MAX, sink);
  totals_.cut_short = 1;
  const bool was_told = failure.code() == LARDER_COMMAND_FAILED;
  return {kUnavailable,
          was_told ? printable(failure.message()) : "larderd has stopped answering; see its log"};
}

void add_gaps(Outcome& outcome, const access_log::Totals& totals) {
  std::string gaps = access_log::describe_gaps(totals);
  if (gaps.empty()) return;
  gaps.pop_back();
  outcome.add_line(gaps);
}

}  // namespace larder::cli
