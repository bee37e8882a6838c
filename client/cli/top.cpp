// top: samples INFO, for a terminal or one line at a time.
#include <fmt/format.h>
#include <langinfo.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <thread>

#include "base/text.hpp"
#include "client/cli/command.hpp"
#include "client/cli/dashboard.hpp"
#include "client/cli/info.hpp"
#include "client/cli/screen.hpp"

namespace larder::cli {
namespace {

using Steady = std::chrono::steady_clock;

struct Schedule {
  std::chrono::milliseconds interval{1000};
  int64_t count = std::numeric_limits<int64_t>::max();
};

class Sampler {
 public:
  Sampler(const Client& client, std::chrono::milliseconds interval)
      : client_(client), interval_(interval) {}

  Activity take() {
    const Steady::time_point asked = Steady::now();
    // Keeps the beat, unless a suspension or a slow answer has broken it.
    due_ = (asked - due_ < interval_ / 2 ? due_ : asked) + interval_;
    const Answer<std::string> text = client_.info("default clientstats commandstats");
    outcome_ = text;
    const JsonValue before = std::exchange(info_, text ? parse_info(*text) : JsonValue());
    const Steady::time_point now = Steady::now();
    const std::chrono::duration<double> passed = now - std::exchange(answered_, now);
    return text ? activity_between(before, info_, passed.count()) : Activity();
  }

  Steady::time_point due() const { return due_; }
  // Of the last sample. If it failed, the info is null.
  const Outcome& outcome() const { return outcome_; }
  const JsonValue& info() const { return info_; }

 private:
  const Client& client_;
  std::chrono::milliseconds interval_;
  Steady::time_point due_ = Steady::now();
  Steady::time_point answered_;
  Outcome outcome_;
  JsonValue info_;
};

JsonValue rounded(std::optional<double> number, double scale) {
  return number ? JsonValue(std::round(*number * scale) / scale) : JsonValue();
}

JsonValue limit_json(const LimitActivity& activity) {
  const MemoryLimit& limit = activity.limit;
  return {{"database", limit.database ? JsonValue(*limit.database) : JsonValue()},
          {"maxmemory", limit.maxmemory},
          {"maxmemory_policy", limit.policy},
          {"used_memory", limit.used_memory},
          {"keys", limit.keys},
          {"evictions_per_sec", rounded(activity.evictions, 100)},
          {"refused_writes_per_sec", rounded(activity.refused_writes, 100)}};
}

JsonValue sample_json(const Sample& sample) {
  const auto whole = [](std::optional<double> number) {
    return number ? JsonValue(std::llround(*number)) : JsonValue();
  };
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return {{"time_ms", std::chrono::floor<std::chrono::milliseconds>(now).count()},
          {"hit_ratio", rounded(sample.hit_ratio, 1e4)},
          {"reads_per_sec", rounded(sample.reads, 100)},
          {"writes_per_sec", rounded(sample.writes, 100)},
          {"evictions_per_sec", rounded(sample.evictions, 100)},
          {"expirations_per_sec", rounded(sample.expirations, 100)},
          {"used_memory", whole(sample.memory)},
          {"keys", whole(sample.keys)},
          {"expiry_backlog_keys", whole(sample.backlog)},
          {"clients", whole(sample.clients)},
          {"errors_per_sec", rounded(sample.errors, 100)},
          {"unknown_commands_per_sec", rounded(sample.unknown_commands, 100)}};
}

Outcome print_samples(const Context& c, Schedule schedule) {
  Sampler sampler(c.client, schedule.interval);
  sampler.take();
  for (int64_t printed = 0; printed < schedule.count; ++printed) {
    std::this_thread::sleep_until(sampler.due());
    const Activity activity = sampler.take();
    JsonValue fields = sample_json(activity.sample);
    for (const LimitActivity& each : activity.limits) fields["limits"].push_back(limit_json(each));
    const Upstreams links = upstreams_in(sampler.info());
    if (links.unavailable.any()) fields["unavailable_databases"] = numbers_of(links.unavailable);
    if (links.stale.any()) fields["stale_databases"] = numbers_of(links.stale);
    if (links.nodes_down != 0) fields["upstream_nodes_down"] = links.nodes_down;
    const JsonValue refusals = recent_refusals_json(activity.refusals);
    for (const auto& [name, list] : refusals.items()) {
      if (c.options.json || !list.empty()) fields[name] = list;
    }
    if (!sampler.outcome()) fields["error"] = sampler.outcome().message;
    if (c.options.json) {
      JsonValue& by_name = fields["by_name"] = JsonValue::array();
      for (const ClientCounts& client : activity.by_name) by_name.push_back(client_json(client));
      c.out.line(to_text(fields));
    } else {
      std::string line;
      for (const auto& [name, value] : fields.items()) {
        line += fmt::format("{}{}={}", line.empty() ? "" : " ", name,
                            value.is_null() ? "-" : to_text(value));
      }
      c.out.line(line);
    }
    if (!c.out.finish()) return kInputOutput;  // main says why
  }
  return sampler.outcome();
}

Outcome show_samples(const Context& c, Schedule schedule) {
  std::setlocale(LC_CTYPE, "");
  Dashboard dashboard(std::string_view(nl_langinfo(CODESET)) == "UTF-8");
  Sampler sampler(c.client, schedule.interval);
  Screen screen;
  if (!screen) return {kInputOutput, "cannot watch signals: " + describe_errno(errno)};
  // The first sample has no rates, so it is one more than the count.
  for (int64_t shown = 0;; ++shown) {
    Activity activity = sampler.take();
    dashboard.add(sampler.info(), std::move(activity), sampler.outcome().message);
    for (auto event = Screen::Event::kRedraw; event != Screen::Event::kTime;) {
      const auto [columns, rows] = Screen::size();
      Screen::draw(dashboard.lines(columns, rows));
      event = screen.wait_until(sampler.due());
      if (event == Screen::Event::kQuit) return kDone;
    }
    if (shown == schedule.count) return sampler.outcome();
  }
}

std::chrono::milliseconds parse_interval(Arguments& args) {
  const std::string_view text = args.word("interval");
  const char* end = text.data() + text.size();
  double seconds = 0;
  if (std::from_chars(text.data(), end, seconds).ptr == end && seconds >= 0.05 &&
      seconds <= 86'400) {
    return std::chrono::milliseconds(std::llround(seconds * 1000));
  }
  args.fail("the interval must be 0.05 to 86400, in seconds, not " + excerpt(text));
  return {};
}

}  // namespace

Action parse_top(Arguments& args) {
  Schedule schedule;
  while (args.more()) {
    if (args.accept_option("interval")) {
      schedule.interval = parse_interval(args);
    } else if (args.accept_option("count")) {
      schedule.count = args.integer("count");
      if (schedule.count < 1) args.fail("the count must be above zero");
    } else {
      args.expect_end();
    }
  }
  return [=](const Context& c) {
    const char* terminal = std::getenv("TERM");
    const bool draws = !c.options.json && !c.options.raw && isatty(STDOUT_FILENO) != 0 &&
                       terminal != nullptr && std::string_view(terminal) != "dumb";
    return draws ? show_samples(c, schedule) : print_samples(c, schedule);
  };
}

}  // namespace larder::cli
