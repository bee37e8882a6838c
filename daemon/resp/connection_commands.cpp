// What a client says about itself and its connection.
#include "daemon/resp/families.hpp"

namespace larder::resp {
namespace {

constexpr size_t kMaxLabelSize = 1024;
constexpr std::string_view kLabelRule = "cannot contain spaces, newlines or special characters.";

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

// Labels go into CLIENT LIST as they are, so they must not be able to break its lines.
bool set_label(Call& call, std::string& label, std::string_view text, std::string_view subject) {
  if (!std::ranges::all_of(text, [](char byte) { return byte >= '!' && byte <= '~'; })) {
    call.error(fmt::format("{} {}", subject, kLabelRule));
    return false;
  }
  if (text.size() > kMaxLabelSize) {
    call.error(fmt::format("{} cannot be longer than {} bytes.", subject, kMaxLabelSize));
    return false;
  }
  label = text;
  return true;
}

bool rename_client(Call& call, std::string_view text) {
  std::string name;
  if (!set_label(call, name, text, "Client names")) return false;
  session_of(call).set_name(name);
  return true;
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

// ---- CLIENT ----

void get_name(Call& call) {
  session_of(call).name().empty() ? call.out.null() : call.out.bulk(session_of(call).name());
}

void set_name(Call& call) {
  if (rename_client(call, call[2])) call.out.ok();
}

void set_info(Call& call) {
  std::string* label = call.is(2, "lib-name")  ? &session_of(call).library_name
                       : call.is(2, "lib-ver") ? &session_of(call).library_version
                                               : nullptr;
  if (label == nullptr)
    return call.error(fmt::format("Unrecognized option '{}'", excerpt(call[2])));
  if (set_label(call, *label, call[3], call[2])) call.out.ok();
}

// In slices, since each line takes two system calls. A client that leaves meanwhile is left out.
class ClientList final : public commands::Job {
 public:
  ClientList(const Hub& hub, std::vector<uint64_t> ids) : hub_(hub), ids_(std::move(ids)) {}

  bool step(reply::Writer& out) override {
    constexpr size_t kLinesAtOnce = 64;
    for (const size_t end = std::min(next_ + kLinesAtOnce, ids_.size()); next_ < end; ++next_) {
      const auto found = hub_.sessions.find(ids_[next_]);
      if (found != hub_.sessions.end()) lines_ += found->second->describe();
    }
    const bool done = next_ == ids_.size() || lines_.size() > reply::kMaxSize;
    if (done) out.text(lines_);
    return done;
  }
  size_t memory() const override { return lines_.capacity(); }

 private:
  const Hub& hub_;
  const std::vector<uint64_t> ids_;
  size_t next_ = 0;
  std::string lines_;
};

void list_in_slices(Call& call, std::vector<uint64_t> ids) {
  call.continue_with(std::make_unique<ClientList>(session_of(call).hub(), std::move(ids)));
}

void list(Call& call) {
  std::vector<uint64_t> ids;
  if (call.size() > 3 && call.is(2, "id")) {
    for (size_t i = 3; i < call.size(); ++i) {
      const auto id = call.integer(i, "Invalid client ID");
      if (!id) return;
      ids.push_back(*id);
    }
    return list_in_slices(call, std::move(ids));
  }
  const bool by_type = call.size() == 4 && call.is(2, "type");
  if (!by_type && call.size() != 2) return call.syntax_error();
  if (by_type && !std::ranges::any_of(std::array{"normal", "pubsub", "master", "replica", "slave"},
                                      [&](const char* type) { return call.is(3, type); })) {
    return call.error(fmt::format("Unknown client type '{}'", excerpt(call[3])));
  }
  for (const auto& [id, session] : session_of(call).hub().sessions) {
    if (!by_type || call.is(3, session->subscription_count() != 0 ? "pubsub" : "normal")) {
      ids.push_back(id);
    }
  }
  list_in_slices(call, std::move(ids));
}

void reply_mode(Call& call) {
  using enum Session::Replies;
  if (!call.is(2, "on") && !call.is(2, "off") && !call.is(2, "skip")) return call.syntax_error();
  session_of(call).set_replies(call.is(2, "on") ? kOn : call.is(2, "off") ? kOff : kSkipNext);
  call.out.ok();
}

using enum Command::Flag;
constexpr uint16_t kAlways = kBeforeAuth | kWhileSubscribed | kNeverQueued;

constexpr Command kConnectionCommands[] = {
    {"auth", -2, auth, kBeforeAuth | kHasSecrets},
    {"hello", -1, hello, kBeforeAuth | kHasSecrets},
    {"save", 1, save, kNotInMulti},
    {"reset", 1, reset, kAlways},
    {"quit", -1, quit, kAlways},
    {"client", -2, nullptr},
    {"client|getname", 2, get_name},
    {"client|help", 2, list_subcommands},
    {"client|id", 2, [](Call& call) { call.out.count(session_of(call).id); }},
    {"client|info", 2, [](Call& call) { call.out.text(session_of(call).describe()); }},
    {"client|list", -2, list},
    {"client|reply", 3, reply_mode, kNotInMulti},
    {"client|setinfo", 4, set_info},
    {"client|setname", 3, set_name},
};

}  // namespace

Family connection_commands() { return kConnectionCommands; }

}  // namespace larder::resp
