#include "client/cli/dashboard.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <span>

#include "base/text.hpp"
#include "client/cli/info.hpp"

namespace larder::cli {
namespace {

constexpr size_t kKeptSamples = 1000;

std::string short_count(std::optional<double> count) {
  if (!count) return "-";
  if (*count > 0 && *count < 1) return fmt::format("{:.2f}", *count);
  if (*count < 1e4) return fmt::format("{:.0f}", *count);
  if (*count < 1e6) return fmt::format("{:.1f}k", *count / 1e3);
  return fmt::format("{:.2f}M", *count / 1e6);
}

std::string short_size(std::optional<double> bytes) {
  return bytes ? human_size(static_cast<uint64_t>(*bytes)) : "-";
}

std::string short_time(uint64_t seconds) {
  if (seconds < 120) return fmt::format("{}s", seconds);
  if (seconds < 7200) return fmt::format("{}m", seconds / 60);
  if (seconds < 172'800) return fmt::format("{}h", seconds / 3600);
  return fmt::format("{}d", seconds / 86'400);
}

std::string short_total(Tally tally) { return short_count(static_cast<double>(tally.total)); }

// Escaped, and cut to `width` if it is longer.
std::string short_name(std::string_view name, size_t width) {
  const std::string text = name.empty() ? "-" : printable(name);
  return text.size() <= width ? text : text.substr(0, width - 3) + "...";
}

// As many names as fit on one line, with a count of the others.
std::string tally_line(std::string_view label, const std::vector<NamedTally>& tallies,
                       size_t columns) {
  constexpr size_t kLongestName = 24;
  const auto others = [](size_t count) {
    return count == 0 ? "" : fmt::format(" and {} more", count);
  };
  std::string line(label);
  size_t shown = 0;
  for (const auto& [name, count] : tallies) {
    const std::string item = fmt::format("{} {} {}", shown == 0 ? "" : ",",
                                         short_name(name, kLongestName), short_total(count));
    const size_t width = line.size() + item.size() + others(tallies.size() - shown - 1).size();
    if (shown != 0 && width > columns) break;
    line += item;
    ++shown;
  }
  return line + others(tallies.size() - shown);
}

// These show totals, so that an error is still on the screen when somebody comes to look.
std::vector<std::string> refusal_lines(const Refusals& refusals, size_t columns, size_t rows) {
  std::vector<std::string> lines;
  if (!refusals.errors.empty())
    lines.push_back(tally_line("Errors so far:", refusals.errors, columns));
  if (!refusals.unknown_commands.empty())
    lines.push_back(tally_line("Unknown commands:", refusals.unknown_commands, columns));
  if (!refusals.clients.empty()) {
    constexpr std::string_view kRow = "{:>8} {:>8}  {:<12} {:<16} {}";
    lines.push_back(fmt::format(kRow, "ERRORS", "UNKNOWN", "LAST ERROR", "LAST UNKNOWN", "CLIENT"));
    // One row is for the blank line above, and one may be needed to count the clients left out.
    const size_t room = std::max(rows, lines.size() + 2) - lines.size() - 1;
    const size_t shown = refusals.clients.size() <= room ? refusals.clients.size() : room - 1;
    for (const RefusedClient& client : std::span(refusals.clients).first(shown)) {
      lines.push_back(fmt::format(kRow, short_total(client.errors),
                                  short_total(client.unknown_commands),
                                  short_name(client.last_error, 12),
                                  short_name(client.last_unknown_command, 16), quote(client.name)));
    }
    if (shown < refusals.clients.size()) {
      lines.push_back(fmt::format("and {} more; see larder-cli info clientstats",
                                  refusals.clients.size() - shown));
    }
  }
  if (!lines.empty()) lines.insert(lines.begin(), "");
  return lines;
}

// At most `rows` lines. If not every limit fits, those that refuse writes or are fullest are shown.
std::vector<std::string> limit_lines(std::vector<LimitActivity> limits, size_t rows) {
  constexpr size_t kHeadingRows = 2;
  if (limits.empty() || rows < kHeadingRows + std::min<size_t>(limits.size(), 2)) return {};
  const auto fullness = [](const MemoryLimit& limit) {
    return static_cast<double>(limit.used_memory) / static_cast<double>(limit.maxmemory);
  };
  size_t shown = limits.size();
  if (kHeadingRows + shown > rows) {
    shown = rows - kHeadingRows - 1;
    std::ranges::stable_sort(limits, std::greater(), [&](const LimitActivity& each) {
      return std::pair(each.refused_writes.value_or(0), fullness(each.limit));
    });
  }
  constexpr std::string_view kRow = "{:>8} {:>8} {:>8} {:>6} {:>7} {:>9} {:>9}  {}";
  std::vector<std::string> lines = {"", fmt::format(kRow, "DATABASE", "MEMORY", "LIMIT", "FULL",
                                                    "KEYS", "EVICTED/S", "REFUSED/S", "POLICY")};
  for (const auto& [limit, evictions, refused_writes] : std::span(limits).first(shown)) {
    lines.push_back(fmt::format(kRow, limit.database ? std::to_string(*limit.database) : "shared",
                                human_size(limit.used_memory), human_size(limit.maxmemory),
                                percent(fullness(limit)), short_count(limit.keys),
                                short_count(evictions), short_count(refused_writes), limit.policy));
  }
  if (shown < limits.size()) {
    lines.push_back(fmt::format("and {} more; see larder-cli info memory", limits.size() - shown));
  }
  return lines;
}

// What is wrong with the upstreams, for the heading. Empty if nothing is.
std::string upstream_trouble(const Upstreams& upstreams) {
  std::string text;
  const auto add = [&](std::string_view what, Databases databases) {
    if (databases.none()) return;
    text += databases.all()
                ? fmt::format("{} for every database; ", what)
                : fmt::format("{} for db{}; ", what, fmt::join(numbers_of(databases), " db"));
  };
  add("UPSTREAM UNAVAILABLE", upstreams.unavailable & ~upstreams.stale);
  add("SERVING STALE COPIES", upstreams.stale);
  if (const uint64_t down = upstreams.nodes_down; text.empty() && down != 0)
    text = fmt::format("{} UPSTREAM NODE{} DOWN; ", down, down == 1 ? "" : "S");
  return text;
}

}  // namespace

void Dashboard::add(const JsonValue& info, Activity activity, std::string fault) {
  info_ = info;
  latest_ = std::move(activity);
  fault_ = std::move(fault);
  history_.push_back(latest_.sample);
  if (history_.size() > kKeptSamples) history_.pop_front();
}

std::string Dashboard::heading() const {
  if (!fault_.empty()) return "NO ANSWER, retrying: " + fault_;
  if (const std::string trouble = upstream_trouble(upstreams_in(info_)); !trouble.empty())
    return trouble + "see larder-cli info upstream";
  return fmt::format("Larder {}  up {}  start: {}  {} of {}  q quits",
                     text_in(info_, "larder_version"),
                     short_time(count_in(info_, "uptime_in_seconds")), text_in(info_, "last_start"),
                     text_in(info_, "maxmemory_policy"), text_in(info_, "maxmemory_human"));
}

std::string Dashboard::settings_change() const {
  const uint64_t when = count_in(info_, "last_settings_change_time");
  if (when == 0) return "";
  const auto now = static_cast<uint64_t>(std::time(nullptr));
  std::string text = fmt::format("Changed {} ago:", short_time(now - std::min(now, when)));
  for (const auto& [field, list] : info_.items()) {
    if (!field.starts_with("changed_setting_")) continue;
    text += fmt::format(" {} {} -> {}", text_in(list, "name"), quote(text_in(list, "old")),
                        quote(text_in(list, "new")));
  }
  return text;
}

std::string Dashboard::graph(Figure figure, double full, size_t width) const {
  constexpr std::array kBlocks = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array kMarks = {"_", ".", ":", "-", "=", "+", "*", "#"};
  const size_t shown = std::min(width, history_.size());
  const auto first = history_.end() - static_cast<ptrdiff_t>(shown);
  for (auto each = first; each != history_.end(); ++each)
    full = std::max(full, ((*each).*figure).value_or(0));
  std::string text;
  for (auto each = first; each != history_.end(); ++each) {
    const std::optional<double> value = (*each).*figure;
    // Anything above zero rises off the floor.
    const double level = value && *value > 0 ? std::max(1.0, std::round(*value / full * 7)) : 0;
    text += value ? (unicode_ ? kBlocks : kMarks).at(static_cast<size_t>(level)) : " ";
  }
  return text;
}

std::vector<std::string> Dashboard::activity_lines() const {
  constexpr std::string_view kRow = "{:>8} {:>8} {:>9} {:>8}  {}";
  const auto rate = [&](uint64_t count) {
    return short_count(static_cast<double>(count) / latest_.seconds);
  };
  std::vector<std::string> lines = {
      "", fmt::format(kRow, "HITS/S", "MISSES/S", "HIT RATIO", "WRITES/S", "CLIENT")};
  for (const ClientCounts& client : latest_.by_name) {
    lines.push_back(fmt::format(kRow, rate(client.hits), rate(client.misses),
                                percent(hit_ratio(client.hits, client.misses)), rate(client.writes),
                                quote(client.name)));
  }
  return lines;
}

std::vector<std::string> Dashboard::lines(size_t columns, size_t rows) const {
  std::vector<std::string> lines;
  const auto add_line = [&](std::string text) {
    text.resize(std::min(text.size(), columns));
    std::ranges::replace_if(
        text, [](char byte) { return byte < ' ' || byte > '~'; }, '?');
    lines.push_back(std::move(text));
  };
  const auto add_figure = [&](std::string_view label, Figure figure, auto print, double full = 0) {
    add_line(fmt::format("{:<14} {:>8}  ", label, print(latest_.sample.*figure)));
    lines.back() += graph(figure, full, columns - lines.back().size());
  };
  add_line(heading());
  if (rows > 10) add_line(settings_change());
  add_figure("Hit ratio", &Sample::hit_ratio, percent, 1);
  add_figure("Reads/s", &Sample::reads, short_count);
  add_figure("Writes/s", &Sample::writes, short_count);
  add_figure("Errors/s", &Sample::errors, short_count);
  add_figure("Memory", &Sample::memory, short_size,
             static_cast<double>(count_in(info_, "maxmemory")));
  add_figure("Evictions/s", &Sample::evictions, short_count);
  add_figure("Expiry backlog", &Sample::backlog, short_count);
  add_figure("Clients", &Sample::clients, short_count);
  add_figure("Expirations/s", &Sample::expirations, short_count);
  add_figure("Keys", &Sample::keys, short_count);

  // The limits leave the clients half of the remaining rows.
  const size_t for_limits = (rows - std::min(rows, lines.size())) / 2;
  for (std::string& line : limit_lines(latest_.limits, for_limits)) add_line(std::move(line));

  // The refusals leave the active clients a third of the remaining rows, if they need as many.
  const std::vector<std::string> active = activity_lines();
  const size_t left = rows - std::min(rows, lines.size());
  const size_t for_active = std::min(active.size(), left / 3);
  std::vector<std::string> refused = refusal_lines(latest_.refusals, columns, left - for_active);
  for (size_t row = 0; row < active.size() && row + refused.size() < left; ++row)
    add_line(active[row]);
  for (std::string& line : refused) add_line(std::move(line));
  lines.resize(std::min(lines.size(), rows));
  return lines;
}

}  // namespace larder::cli
