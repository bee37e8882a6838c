#include "config/redis_conf.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

struct Directives {
  std::string_view patterns;  // shell patterns, with spaces between them
  std::string_view advice;
};

// The first match wins, so a name comes before any pattern that would also match it.
constexpr Directives kDirectives[] = {
    // Those for which Larder has something of the same meaning.
    {"appendonly",
     "for yes, start with persistence set to journal; for no, to snapshot (the default) or none"},
    {"save",
     "set save-interval to the time between snapshots, such as 5m; for no snapshots at all, start "
     "with persistence set to none"},
    {"dbfilename appendfilename appenddirname",
     "the snapshot and the journals have fixed names, and dir sets their folder; Larder reads no "
     "RDB or AOF file"},
    {"unixsocketgroup", "set socket-group, which is the group of unixsocket too"},
    {"protected-mode",
     "remove it, as Larder is always protected: a bind beyond loopback needs requirepass"},
    {"replicaof slaveof",
     "Larder does not replicate; to hold copies of the keys that are read from another server, "
     "give its url in an [[upstream]] table"},
    {"masterauth primaryauth masteruser primaryuser",
     "Larder does not replicate; an [[upstream]] table logs in to another server with its user "
     "and password keys"},
    {"user aclfile acllog-* acl-*",
     "Larder has no ACL users; requirepass is the one password, and readonly-socket admits clients "
     "that only read"},
    {"logfile syslog-* log-format log-timestamp-format",
     "Larder logs only to standard error, which systemd keeps and a shell can redirect; loglevel "
     "sets how much"},
    {"include", "Larder reads one file, named by --config; copy the settings into it"},

    // Those for which it has nothing.
    {"daemonize pidfile supervised",
     "remove it, as Larder stays in the foreground, writes no pid file, and notifies systemd by "
     "itself"},
    {"timeout", "remove it, as Larder never drops a client for being idle"},
    {"tcp-keepalive", "remove it, as TCP keepalive is always 300 seconds"},
    {"tcp-backlog", "remove it, as the backlog is the most that the kernel allows"},
    {"maxmemory-clients client-output-buffer-limit client-query-buffer-limit",
     "remove it, as the limits on clients' buffers are fixed, and outside maxmemory"},
    {"maxmemory-eviction-tenacity", "remove it, as eviction always runs in short slices"},
    {"dynamic-hz", "remove it, as the number of clients never changes the rate of ticks"},
    {"tls-*",
     "Larder's own port does not speak TLS; put a tunnel, such as stunnel, in front of it"},
    {"stop-writes-on-bgsave-error", "remove it, as a failed snapshot never stops writes"},
    {"rdb* sanitize-dump-payload",
     "remove it, as Larder's snapshots have a format of their own, always compressed and checked"},
    {"aof-* auto-aof-* no-appendfsync-on-rewrite",
     "remove it, as Larder decides by itself how to load and shorten its journal"},
    {"shutdown-*", "remove it, as persistence and keep-segment decide what outlives a stop"},
    {"repl-* replica-* slave-* min-replicas-* min-slaves-* dual-channel-* propagation-error-*",
     "remove it, as Larder does not replicate"},
    {"cluster-* slot-migration-* availability-zone sentinel",
     "remove it, as Larder runs on one host alone"},
    {"hash-max-* list-max-* list-compress-* set-max-* zset-max-*",
     "remove it, as how Larder lays out a collection has no settings"},
    {"hll-* stream-node-*", "remove it, as Larder has no HyperLogLogs or streams"},
    {"lua-time-limit busy-reply-threshold",
     "use script-time-limit, such as 500ms, which stops a script and applies none of its writes"},
    {"lua-* loadmodule enable-module-command",
     "remove it, as Larder loads no modules, and its Lua has only limits to set"},
    {"tracking-table-*", "remove it, as Larder tracks up to 1,048,576 keys, which cannot be set"},
    {"commandlog-* latency-*", "remove it, or use slowlog-log-slower-than"},
    {"activedefrag active-defrag-* activerehashing lazyfree-* jemalloc-* disable-thp",
     "remove it, as how Larder frees and compacts memory has no settings"},
    {"oom-score-adj* *-cpulist socket-mark-id",
     "remove it, and set that on the process from outside, such as in its systemd unit"},
    {"io-threads* events-per-io-thread prefetch-batch-max-size max-new-* rdma-* mptcp "
     "bind-source-addr rename-command enable-protected-configs enable-debug-* "
     "always-show-logo set-proc-title proc-title-template locale-collate crash-* ignore-warnings "
     "hide-user-data-from-log extended-redis-compatibility import-mode hash-seed",
     "remove it, as Larder has nothing of that meaning"},
};

}  // namespace

bool matches_any(std::string_view patterns, const std::string& name) {
  return std::ranges::any_of(split_words(patterns), [&](std::string_view pattern) {
    return fnmatch(std::string(pattern).c_str(), name.c_str(), 0) == 0;
  });
}

std::optional<std::string> advice_for_redis_directive(std::string_view name) {
  const std::string wanted = canonical(name);
  for (const auto& [patterns, advice] : kDirectives) {
    if (!matches_any(patterns, wanted)) continue;
    return fmt::format("{} is Redis's setting, not Larder's; {}", echo(name), advice);
  }
  return std::nullopt;
}

}  // namespace larder::config
