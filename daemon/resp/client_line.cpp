#include "daemon/resp/client_line.hpp"

#include <fmt/format.h>

#include "daemon/resp/hub.hpp"
#include "daemon/resp/session.hpp"

namespace larder::resp {
namespace {

std::string client_flags(const Session& session, const SocketState& socket) {
  const std::pair<char, bool> letters[] = {
      {'P', session.is_subscriber()},  {'x', session.multi.open},
      {'t', session.tracker.is_on()},  {'B', session.tracker.mode == Tracker::Mode::kBroadcast},
      {'d', session.watcher.tripped},  {'c', session.closing()},
      {'U', socket.is_unix},           {'e', session.no_evict},
      {'T', !session.counts_accesses},
  };
  std::string flags;
  for (const auto& [letter, applies] : letters) {
    if (applies) flags += letter;
  }
  return flags.empty() ? "N" : flags;
}

size_t bytes_of_running_request(const Session& session) {
  // At any other time the parser's words may point into input that has moved.
  if (!session.is_working() && !session.progress().under_way()) return 0;
  size_t bytes = 0;
  for (const std::string_view word : session.parser().request()) bytes += word.size();
  return bytes;
}

}  // namespace

std::string client_line(const Session& session) {
  const int64_t now = session.hub().commands.engine().keyspace().now();
  const SocketState socket = session.socket_state();
  const Output::Usage output = session.output().usage();
  const CommandQueue& multi = session.multi;
  std::string line = fmt::format(
      "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={} db={} ", session.id,
      session.address(), socket.local_address, socket.fd, session.name(), session.age_in_seconds(),
      (now - session.last_active_ms()) / 1000, client_flags(session, socket), session.database);
  line += fmt::format(
      "sub={} psub={} ssub={} multi={} ", session.subscriptions(pubsub::kChannel).size(),
      session.subscriptions(pubsub::kPattern).size(), session.subscriptions(pubsub::kShard).size(),
      multi.open ? std::ssize(multi.commands) : -1);
  line += fmt::format("qbuf={} qbuf-free={} argv-mem={} multi-mem={} ", session.parser().pending(),
                      session.parser().room(), bytes_of_running_request(session), multi.memory());
  line += fmt::format("rbs={} rbp={} obl={} oll={} omem={} tot-mem={} ", output.tail_capacity,
                      output.tail_peak, output.unsent_in_tail, output.blocks, output.block_memory,
                      session.memory());
  line += fmt::format("events={}{} cmd={} user=default redir={} resp={} lib-name={} lib-ver={}\n",
                      socket.awaits_input ? "r" : "", socket.awaits_room ? "w" : "",
                      session.last_command != nullptr ? session.last_command->name : "NULL",
                      session.tracker.redirect(), session.output().resp3 ? 3 : 2,
                      session.library_name, session.library_version);
  return line;
}

}  // namespace larder::resp
