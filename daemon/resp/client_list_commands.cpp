// CLIENT LIST and CLIENT KILL, which choose among all the Redis clients.
#include "daemon/resp/client_line.hpp"
#include "daemon/resp/families.hpp"

namespace larder::resp {
namespace {

// A client that has been dropped stays in the hub until its next turn.
bool is_connected(const Session& session) { return session.dropped() == nullptr; }

// No client of Larder is a master or a replica.
enum class ClientType { kNormal, kPubSub, kReplication };

ClientType type_of_client(const Session& session) {
  return session.is_subscriber() ? ClientType::kPubSub : ClientType::kNormal;
}

// Replies with the error if it returns nothing.
std::optional<ClientType> parse_client_type(Call& call, size_t index) {
  if (call.is(index, "normal")) return ClientType::kNormal;
  if (call.is(index, "pubsub")) return ClientType::kPubSub;
  if (call.is(index, "master") || call.is(index, "replica") || call.is(index, "slave")) {
    return ClientType::kReplication;
  }
  call.error(fmt::format("Unknown client type '{}'", excerpt(call[index])));
  return std::nullopt;
}

// ---- LIST ----

// In slices, since each line takes a few system calls. A client that leaves meanwhile is left out.
class ClientList final : public commands::Job {
 public:
  ClientList(const Hub& hub, std::vector<uint64_t> ids) : hub_(hub), ids_(std::move(ids)) {}

  bool step(reply::Writer& out) override {
    constexpr size_t kLinesAtOnce = 64;
    for (const size_t end = std::min(next_ + kLinesAtOnce, ids_.size()); next_ < end; ++next_) {
      const auto found = hub_.sessions.find(ids_[next_]);
      if (found != hub_.sessions.end() && is_connected(*found->second)) {
        lines_ += client_line(*found->second);
      }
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

void list_clients(Call& call) {
  std::vector<uint64_t> ids;
  if (call.size() > 3 && call.is(2, "id")) {
    for (size_t i = 3; i < call.size(); ++i) {
      const auto id = call.integer(i, "Invalid client ID");
      if (!id) return;
      ids.push_back(*id);
    }
    return list_in_slices(call, std::move(ids));
  }
  std::optional<ClientType> type;
  if (call.size() == 4 && call.is(2, "type")) {
    if (type = parse_client_type(call, 3); !type) return;
  } else if (call.size() != 2) {
    return call.syntax_error();
  }
  for (const auto& [id, session] : session_of(call).hub().sessions) {
    if (!type || type == type_of_client(*session)) ids.push_back(id);
  }
  list_in_slices(call, std::move(ids));
}

// ---- KILL ----

struct KillFilter {
  std::optional<int64_t> id{};
  std::optional<ClientType> type{};
  std::optional<int64_t> least_age{};
  std::optional<std::string_view> address{};
  std::optional<std::string_view> local_address{};
  bool skips_caller = true;

  // The addresses come last, since they take system calls.
  bool matches(const Session& session) const {
    return (!id || static_cast<uint64_t>(*id) == session.id) &&
           (!type || type == type_of_client(session)) &&
           (!least_age || session.age_in_seconds() >= *least_age) &&
           (!address || *address == session.address()) &&
           (!local_address || *local_address == session.socket_state().local_address);
  }
};

// Replies with the error if it returns nothing.
std::optional<int64_t> parse_above_zero(Call& call, size_t index, std::string_view if_no_number,
                                        std::string_view if_too_low) {
  const auto number = call.integer(index, if_no_number);
  if (!number || *number > 0) return number;
  call.error(if_too_low);
  return std::nullopt;
}

// Takes the filter named at `index`, and its value. Replies with the error if it returns false.
bool add_kill_filter(Call& call, size_t index, KillFilter& filter) {
  constexpr std::string_view kBadId = "client-id should be greater than 0";
  const size_t value = index + 1;
  const auto is = [&](std::string_view name) {
    return value < call.size() && call.is(index, name);
  };
  if (is("id")) {
    filter.id = parse_above_zero(call, value, kBadId, kBadId);
    return filter.id.has_value();
  }
  if (is("maxage")) {
    filter.least_age = parse_above_zero(call, value, "maxage is not an integer or out of range",
                                        "maxage should be greater than 0");
    return filter.least_age.has_value();
  }
  if (is("type")) {
    filter.type = parse_client_type(call, value);
    return filter.type.has_value();
  }
  if (is("user")) {
    // Every client is this user.
    if (call[value] == "default") return true;
    call.error(fmt::format("No such user '{}'", excerpt(call[value])));
    return false;
  }
  if (is("addr")) {
    filter.address = call[value];
  } else if (is("laddr")) {
    filter.local_address = call[value];
  } else if (is("skipme") && (call.is(value, "yes") || call.is(value, "no"))) {
    filter.skips_caller = call.is(value, "yes");
  } else {
    call.syntax_error();
    return false;
  }
  return true;
}

size_t kill_matching(Session& caller, const KillFilter& filter) {
  size_t killed = 0;
  for (const auto& [id, session] : caller.hub().sessions) {
    const bool is_caller = session == &caller;
    if ((is_caller && filter.skips_caller) || !is_connected(*session)) continue;
    if (!filter.matches(*session)) continue;
    is_caller ? session->close_after_reply() : session->drop("another client sent CLIENT KILL");
    ++killed;
  }
  return killed;
}

void kill_clients(Call& call) {
  if (call.size() == 3) {
    const size_t killed =
        kill_matching(session_of(call), {.address = call[2], .skips_caller = false});
    return killed != 0 ? call.out.ok() : call.error("No such client");
  }
  KillFilter filter;
  for (size_t i = 2; i < call.size(); i += 2) {
    if (!add_kill_filter(call, i, filter)) return;
  }
  call.out.count(kill_matching(session_of(call), filter));
}

constexpr Command kClientListCommands[] = {
    {"client|kill", -3, kill_clients},
    {"client|list", -2, list_clients},
};

}  // namespace

Family client_list_commands() { return kClientListCommands; }

}  // namespace larder::resp
