// AUTH, HELLO and the other commands that begin, end or wait on a connection.
#include "daemon/resp/families.hpp"
#include "daemon/resp/labels.hpp"

namespace larder::resp {
namespace {

// Takes the same time wherever the first difference lies.
bool same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

bool authenticate(Call& call, std::string_view user, std::string_view password) {
  const std::string& secret = call.commands.settings().requirepass;
  if (user == "default" && (secret.empty() || same_secret(password, secret))) {
    return session_of(call).authenticated = true;
  }
  call.out.error("WRONGPASS invalid username-password pair or user is disabled.");
  return false;
}

void auth(Call& call) {
  if (call.size() > 3) return call.syntax_error();
  if (call.size() == 2 && call.commands.settings().requirepass.empty()) {
    return call.error(
        "AUTH <password> called without any password configured for the default user. Are you sure "
        "your configuration is correct?");
  }
  if (authenticate(call, call.size() == 3 ? call[1] : "default", call.words.back())) call.out.ok();
}

void introduce(Call& call) {
  Output& out = session_of(call).output();
  out.map(7);
  for (const auto text : {"server", "redis", "version", commands::kRedisVersion, "proto"}) {
    out.bulk(text);
  }
  out.integer(out.resp3 ? 3 : 2);
  out.bulk("id");
  call.out.count(session_of(call).id);
  for (const auto* text : {"mode", "standalone", "role", "master", "modules"}) out.bulk(text);
  out.array(0);
}

void hello(Call& call) {
  std::optional<int64_t> version = session_of(call).output().resp3 ? 3 : 2;
  if (call.size() > 1)
    version = call.integer(1, "Protocol version is not an integer or out of range");
  if (!version) return;
  if (*version != 2 && *version != 3) return call.out.error("NOPROTO unsupported protocol version");
  if (*version == 2 && session_of(call).tracker.is_on()) {
    return call.error("RESP2 cannot carry invalidations; send CLIENT TRACKING OFF before HELLO 2");
  }
  for (size_t i = 2; i < call.size(); ++i) {
    if (call.is(i, "auth") && i + 2 < call.size()) {
      if (!authenticate(call, call[i + 1], call[i + 2])) return;
      i += 2;
    } else if (call.is(i, "setname") && i + 1 < call.size()) {
      if (!rename_client(call, call[++i])) return;
    } else {
      return call.error(fmt::format("Syntax error in HELLO option '{}'", excerpt(call[i])));
    }
  }
  if (!session_of(call).trusted()) {
    return call.out.error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "AUTH <user> <pass> option can be used to authenticate the client and select the RESP "
        "protocol version at the same time");
  }
  session_of(call).output().resp3 = *version == 3;
  introduce(call);
}

// The connection waits for the snapshot.
void save(Call& call) {
  call.commands.durability().can_save() ? session_of(call).save()
                                        : call.error(commands::kCannotSave);
}

void reset(Call& call) {
  session_of(call).reset();
  call.out.status("RESET");
}

void quit(Call& call) {
  call.out.ok();
  session_of(call).close_after_reply();
}

using enum Command::Flag;
constexpr uint16_t kAlways = kBeforeAuth | kWhileSubscribed | kNeverQueued;

constexpr Command kConnectionCommands[] = {
    {"auth", -2, auth, kBeforeAuth | kHasSecrets},
    {"hello", -1, hello, kBeforeAuth | kHasSecrets},
    {"save", 1, save, kNotInMulti},
    {"reset", 1, reset, kAlways},
    {"quit", -1, quit, kAlways},
};

}  // namespace

Family connection_commands() { return kConnectionCommands; }

}  // namespace larder::resp
