// CLIENT TRACKING, CACHING, TRACKINGINFO and GETREDIR.
#include "daemon/resp/families.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

using TrackingMode = Tracker::Mode;

struct TrackingOptions {
  bool broadcast = false;
  bool opt_in = false;
  bool opt_out = false;
  bool no_loop = false;
  bool redirects = false;
  std::vector<std::string_view> prefixes;

  TrackingMode mode() const {
    if (broadcast) return TrackingMode::kBroadcast;
    return opt_in ? TrackingMode::kOptIn : opt_out ? TrackingMode::kOptOut : TrackingMode::kDefault;
  }
};

// Replies with the error if it returns nothing.
std::optional<TrackingOptions> parse_tracking_options(Call& call) {
  TrackingOptions options;
  for (size_t i = 3; i < call.size(); ++i) {
    const bool has_argument = i + 1 < call.size();
    if (call.is(i, "bcast")) {
      options.broadcast = true;
    } else if (call.is(i, "optin")) {
      options.opt_in = true;
    } else if (call.is(i, "optout")) {
      options.opt_out = true;
    } else if (call.is(i, "noloop")) {
      options.no_loop = true;
    } else if (call.is(i, "prefix") && has_argument) {
      options.prefixes.push_back(call[++i]);
    } else if (call.is(i, "redirect") && has_argument) {
      if (!call.integer(++i)) return std::nullopt;
      options.redirects = true;
    } else {
      call.syntax_error();
      return std::nullopt;
    }
  }
  return options;
}

// Why these options cannot be turned on, with Redis's reasons first. Empty if they can.
std::string_view tracking_objection(const TrackingOptions& options, Session& session) {
  const TrackingMode current = session.tracker.mode;
  if (!options.broadcast && !options.prefixes.empty()) {
    return "PREFIX option requires BCAST mode to be enabled";
  }
  if (session.tracker.is_on() && options.broadcast != (current == TrackingMode::kBroadcast)) {
    return "You can't switch BCAST mode on/off before disabling tracking for this client, and then "
           "re-enabling it with a different mode.";
  }
  if (options.broadcast && (options.opt_in || options.opt_out)) {
    return "OPTIN and OPTOUT are not compatible with BCAST";
  }
  if (options.broadcast && session.hub().commands.router().is_transparent(session.database)) {
    return "BCAST cannot tell of an upstream's keys; track without it, or read without a cache";
  }
  if (options.opt_in && options.opt_out) return "You can't specify both OPTIN mode and OPTOUT mode";
  if ((options.opt_in && current == TrackingMode::kOptOut) ||
      (options.opt_out && current == TrackingMode::kOptIn)) {
    return "You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then "
           "re-enabling it with a different mode.";
  }
  if (options.redirects) {
    return "REDIRECT is not supported; send HELLO 3 and turn tracking on without it, and the "
           "invalidations will arrive on this connection";
  }
  if (!session.output().resp3) {
    return "tracking needs RESP3, since RESP2 cannot carry invalidations; send HELLO 3 first";
  }
  return {};
}

// One of `others` that begins with the prefix, or that the prefix begins with. Null if none does.
const std::string* find_overlap(const Tracker::Prefixes& others, std::string_view prefix) {
  if (others.empty()) return nullptr;
  // No two of `others` overlap, unless one is empty. So after that case it is enough to check the
  // two neighbours in sorted order.
  if (others.begin()->empty()) return &*others.begin();
  const auto next = others.lower_bound(prefix);
  if (next != others.end() && next->starts_with(prefix)) return &*next;
  if (next == others.begin()) return nullptr;
  return prefix.starts_with(*std::prev(next)) ? &*std::prev(next) : nullptr;
}

void refuse_prefixes(Call& call) {
  call.error(
      "past a limit on tracking prefixes: 1024 bytes each, and 262,144 or 16 MiB for all clients; "
      "use fewer or shorter ones");
}

void refuse_overlap(Call& call, std::string_view prefix, std::string_view kind,
                    std::string_view other) {
  call.error(fmt::format(
      "Prefix '{}' overlaps with {} prefix '{}'. Prefixes for a single client must not overlap.",
      excerpt(prefix, kMaxTrackedPrefixSize), kind, excerpt(other, kMaxTrackedPrefixSize)));
}

void start_tracking(Call& call, const TrackingOptions& options) {
  Session& session = session_of(call);
  if (const std::string_view objection = tracking_objection(options, session); !objection.empty()) {
    return call.error(objection);
  }
  if (options.prefixes.size() > kMaxTrackedPrefixes) return refuse_prefixes(call);
  Tracker::Prefixes prefixes;
  for (const std::string_view prefix : options.prefixes) {
    if (prefix.size() > kMaxTrackedPrefixSize) return refuse_prefixes(call);
    if (const std::string* existing = find_overlap(session.tracker.prefixes, prefix)) {
      return refuse_overlap(call, prefix, "an existing", *existing);
    }
    if (const std::string* earlier = find_overlap(prefixes, prefix)) {
      return refuse_overlap(call, *earlier, "another provided", prefix);
    }
    prefixes.emplace(prefix);
  }
  if (options.broadcast && prefixes.empty()) prefixes.emplace();
  session.hub().tracking.start(session, options.mode(), options.no_loop, prefixes)
      ? call.out.ok()
      : refuse_prefixes(call);
}

void client_tracking(Call& call) {
  const std::optional<TrackingOptions> options = parse_tracking_options(call);
  if (!options) return;
  if (call.is(2, "on")) return start_tracking(call, *options);
  if (!call.is(2, "off")) return call.syntax_error();
  session_of(call).hub().tracking.stop(session_of(call));
  call.out.ok();
}

void client_caching(Call& call) {
  Tracker& tracker = session_of(call).tracker;
  if (!tracker.is_on()) {
    return call.error(
        "CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or "
        "OPTOUT mode enabled");
  }
  const bool yes = call.is(2, "yes");
  if (!yes && !call.is(2, "no")) return call.syntax_error();
  if (tracker.mode != (yes ? TrackingMode::kOptIn : TrackingMode::kOptOut)) {
    return call.error(
        fmt::format("CLIENT CACHING {} is only valid when tracking is enabled in {} mode.",
                    yes ? "YES" : "NO", yes ? "OPTIN" : "OPTOUT"));
  }
  tracker.caching_given = true;
  call.out.ok();
}

void tracking_info(Call& call) {
  const Tracker& tracker = session_of(call).tracker;
  std::vector<std::string_view> flags{tracker.is_on() ? "on" : "off"};
  if (tracker.mode == TrackingMode::kBroadcast) flags.emplace_back("bcast");
  if (tracker.mode == TrackingMode::kOptIn) flags.emplace_back("optin");
  if (tracker.mode == TrackingMode::kOptOut) flags.emplace_back("optout");
  if (tracker.caching_given) {
    flags.emplace_back(tracker.mode == TrackingMode::kOptIn ? "caching-yes" : "caching-no");
  }
  if (tracker.skips_own_writes) flags.emplace_back("noloop");

  call.out.map(3);
  call.out.bulk("flags");
  call.out.set(flags.size());
  for (const std::string_view flag : flags) call.out.bulk(flag);
  call.out.bulk("redirect");
  call.out.integer(tracker.redirect());
  call.out.bulk("prefixes");
  call.out.bulks(tracker.prefixes);
}

constexpr Command kTrackingCommands[] = {
    {"client|caching", 3, client_caching, Command::kQuick},
    {"client|getredir", 2, [](Call& c) { c.out.integer(session_of(c).tracker.redirect()); }},
    {"client|tracking", -3, client_tracking},
    {"client|trackinginfo", 2, tracking_info},
};

}  // namespace

Family tracking_commands() { return kTrackingCommands; }

}  // namespace larder::resp
