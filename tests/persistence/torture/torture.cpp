// larder-torture: kills, stops and restarts a private larderd and its clients at random, while the
// clients check all that they read against the ledger.
#include <getopt.h>

#include <charconv>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>

#include "tests/persistence/torture/workers.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUsage =
    "usage: larder-torture [--kills N] [--seed S] [--persistence none|snapshot|journal]\n"
    "                      [--appendfsync always|everysec] [--larderd PATH]\n"
    "The defaults are 100 kills, a random seed, snapshot and always. The seed fixes the choices,\n"
    "not the scheduling. With journal and always, the segment is sometimes removed too.";

constexpr std::array kRoles = {
    Role::kAcknowledged, Role::kPosted,        Role::kBatch,  Role::kLarge,  Role::kField,
    Role::kCounter,      Role::kPostedCounter, Role::kReader, Role::kReader, Role::kSaver};
constexpr size_t kLogTailSize = 3000;

struct Options {
  uint64_t kills = 100;
  uint64_t seed = std::random_device()();
  std::string persistence = "snapshot";
  std::string appendfsync = "always";
  std::string larderd = Daemon::built_program();
};

uint64_t parse_number(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) throw std::invalid_argument(kUsage);
  return number;
}

// Nothing for --help. The daemon checks the values that are meant for it.
std::optional<Options> parse_options(int argc, char** argv) {
  constexpr std::array<option, 7> kFlags = {{{"kills", required_argument, nullptr, 'k'},
                                             {"seed", required_argument, nullptr, 's'},
                                             {"persistence", required_argument, nullptr, 'p'},
                                             {"appendfsync", required_argument, nullptr, 'a'},
                                             {"larderd", required_argument, nullptr, 'l'},
                                             {"help", no_argument, nullptr, 'h'},
                                             {}}};
  Options options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", kFlags.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'k': options.kills = parse_number(optarg); break;
      case 's': options.seed = parse_number(optarg); break;
      case 'p': options.persistence = optarg; break;
      case 'a': options.appendfsync = optarg; break;
      case 'l': options.larderd = optarg; break;
      case 'h': return std::nullopt;
      default: throw std::invalid_argument(kUsage);
    }
  }
  if (optind != argc) throw std::invalid_argument(kUsage);
  return options;
}

class Torture {
 public:
  explicit Torture(const Options& options)
      : options_(options),
        random_(options.seed),
        daemon_({"--persistence", options.persistence, "--appendfsync", options.appendfsync},
                options.larderd) {}

  // Whether all was well.
  bool run() {
    bool completed = false;
    try {
      while (kills_ < options_.kills && !ledger_->has_faults()) play_round();
      finish();
      completed = true;
    } catch (const std::exception& error) {
      throw_if_interrupted();
      std::cerr << error.what() << '\n';
    }
    const bool passed = completed && !ledger_->has_faults();
    if (!passed) {
      const std::string log = daemon_.log();
      std::cerr << "The end of larderd's log:\n"
                << log.substr(log.size() - std::min(log.size(), kLogTailSize));
    }
    summarise(passed);
    return passed;
  }

 private:
  bool one_in(uint64_t odds) { return random_() % odds == 0; }
  void linger(std::chrono::microseconds limit) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % limit.count()));
  }
  std::optional<Process>& any_worker() { return workers_.at(random_() % workers_.size()); }

  // One life of the daemon.
  void play_round() {
    throw_if_interrupted();
    replace_workers();
    std::optional<Process>& sleeper = any_worker();
    const bool sleeps = one_in(4);
    if (sleeps) {
      sleeper->pause();
      ++client_stops_;
    }
    await_writes();
    linger(5ms);
    if (one_in(8)) stop_daemon_briefly();
    if (one_in(3)) kill_worker();
    if (one_in(10)) {
      daemon_.restart();
      ++clean_restarts_;
      expect_start("warm");
    } else {
      crash_daemon();
    }
    audit();
    if (sleeps && sleeper) sleeper->resume();
  }

  // Only just after a restart: until then, a dead worker's last writes could still be applied.
  void replace_workers() {
    for (size_t i = 0; i < workers_.size(); ++i) {
      if (workers_[i]) {
        require(workers_[i]->running(), "a client died by itself");
        continue;
      }
      workers_[i] = Process::fork([&, seed = random_()] {
        work(kRoles.at(i), daemon_.socket(), *ledger_, seed);
        return 0;
      });
    }
  }

  void await_writes() {
    const uint64_t before = ledger_->acknowledged;
    require(wait_until([&] { return ledger_->acknowledged > before; }), "writes did not resume");
  }

  void stop_daemon_briefly() {
    daemon_.process().pause();
    ++daemon_stops_;
    linger(10ms);
    daemon_.process().resume();
    linger(2ms);
  }

  void kill_worker() {
    std::optional<Process>& victim = any_worker();
    require(victim->running(), "a client died by itself");
    victim.reset();
    ++client_kills_;
    linger(2ms);
  }

  void kill_daemon() {
    daemon_.kill();
    require(daemon_.process().wait() == 128 + SIGKILL, "larderd died by itself");
  }

  void crash_daemon() {
    kill_daemon();
    ++kills_;
    const bool loses_segment =
        options_.persistence == "journal" && options_.appendfsync == "always" && one_in(3);
    if (loses_segment) {
      ++ledger_->era;
      require(std::filesystem::remove(daemon_.segment()), "there was no segment");
      ++segments_removed_;
    }
    const bool interrupts_start = one_in(5);
    if (interrupts_start) {
      daemon_.launch();
      linger(start_time_);
      kill_daemon();
      ++start_kills_;
    }
    const auto began = std::chrono::steady_clock::now();
    daemon_.start();
    start_time_ =
        std::chrono::ceil<std::chrono::microseconds>(std::chrono::steady_clock::now() - began);
    // An interrupted start may or may not have got as far as replacing the segment.
    if (!loses_segment || !interrupts_start) expect_start(loses_segment ? "disk" : "warm");
    if (loses_segment) ++ledger_->era;
  }

  void expect_start(const std::string& expected) {
    const std::string start = daemon_.info("last_start");
    require(start == expected, "the start was " + start + ", not " + expected);
    if (start == "warm") ++warm_starts_;
  }

  void audit() {
    for (size_t key = 0; key < kKeys; ++key) {
      require(ledger_->check_key(auditor_, key).has_value(), "cannot check a key");
    }
    for (size_t counter = 0; counter < kCounters; ++counter) {
      require(ledger_->check_counter(auditor_, counter), "cannot check a counter");
    }
  }

  void finish() {
    ledger_->finished = true;
    for (std::optional<Process>& worker : workers_) {
      require(!worker || worker->wait() == 0, "a client failed or hung");
    }
    audit();
    ledger_->check_batch_is_whole(auditor_);
    require(daemon_.stop() == 0, "larderd did not stop cleanly");
  }

  void summarise(bool passed) const {
    std::cout << (passed ? "passed" : "FAILED") << " (" << options_.persistence << ", seed "
              << options_.seed << "): " << kills_ << " daemon kills, " << start_kills_
              << " more while starting, " << clean_restarts_ << " clean restarts, " << warm_starts_
              << " warm starts, " << segments_removed_ << " segments removed, " << daemon_stops_
              << " daemon stops, " << client_kills_ << " client kills, " << client_stops_
              << " client stops; " << ledger_->acknowledged << " writes acknowledged, "
              << ledger_->unknown << " unknown, " << ledger_->refused << " unavailable, "
              << ledger_->reads << " reads";
    for (size_t i = 0; i < kFaultNames.size(); ++i) {
      std::cout << (i == 0 ? "; " : ", ") << ledger_->faults.at(i) << ' ' << kFaultNames.at(i);
    }
    std::cout << '\n';
  }

  Options options_;
  std::mt19937_64 random_;
  decltype(make_inherited<Ledger>()) ledger_ = make_inherited<Ledger>();
  Daemon daemon_;
  Handle auditor_ = daemon_.connect();
  std::array<std::optional<Process>, kRoles.size()> workers_;
  std::chrono::microseconds start_time_ = 5ms;  // of the last start, to aim at the next

  uint64_t kills_ = 0;
  uint64_t start_kills_ = 0;
  uint64_t clean_restarts_ = 0;
  uint64_t warm_starts_ = 0;
  uint64_t segments_removed_ = 0;
  uint64_t daemon_stops_ = 0;
  uint64_t client_kills_ = 0;
  uint64_t client_stops_ = 0;
};

}  // namespace
}  // namespace larder::test

int main(int argc, char** argv) {
  using namespace larder::test;
  return run_interruptible([&] {
    const std::optional<Options> options = parse_options(argc, argv);
    if (options) return Torture(*options).run() ? 0 : 1;
    std::cout << kUsage << '\n';
    return 0;
  });
}
