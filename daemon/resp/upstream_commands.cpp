// Commands that name keys in a database that has an upstream.
#include "daemon/resp/call.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

using reply::Value;
using Reading = commands::Commands::Reading;

constexpr const char* kReplyTooLong =
    "ERR the reply is larger than 256 MiB; ask for less at a time";

// NOLINTNEXTLINE(misc-no-recursion): the link limits how deep a reply is.
void pass_on(Output& out, const Value& reply) {
  switch (reply.kind) {
    case Value::kNil: return out.null();
    case Value::kInteger: return out.integer(reply.integer);
    case Value::kBulk: return out.bulk(reply.text);
    case Value::kStatus: return out.status(reply.text);
    case Value::kError: return out.error(reply.text);
    case Value::kArray:
      out.array(reply.elements.size());
      for (const Value& element : reply.elements) pass_on(out, element);
  }
}

// Gives the session its reply, at once or later.
std::function<void(const Value&)> await_reply(Session& session) {
  const auto reply = std::make_shared<const Value*>();
  session.await([reply](Output& out, const Reply&) { pass_on(out, **reply); });
  return [reply, weak = session.weak_from_this()](const Value& relayed) {
    *reply = &relayed;
    if (const auto client = weak.lock()) client->complete({});
  };
}

// GET, MGET and EXISTS go key by key, so they leave local copies, and may span a cluster's slots.
class Lookups : public std::enable_shared_from_this<Lookups> {
 public:
  Lookups(Call& call, commands::Upstream& upstream)
      : upstream_(upstream),
        command_(call.command.name),
        done_(await_reply(call.session)),
        keys_(call.words.begin() + 1, call.words.end()),
        values_(counts() ? 0 : keys_.size()),
        awaited_(keys_.size()) {}

  bool counts() const { return command_ == "exists"; }

  bool has_failed() const { return !error_.empty(); }

  void on_read(size_t index, const Reply& reply) {
    if (has_failed()) return count_down();
    switch (reply.status) {
      case Status::kOk: return add(index, true, reply.data);
      case Status::kMiss: return add(index, false, {});
      case Status::kInvalidArgument:
      case Status::kPermissionDenied: return relay(index);
      default: return fail(fmt::format("ERR {}", reply.data));
    }
  }

 private:
  // The upstream has refused the fetch. The command itself gets its exact words, or an answer:
  // MGET and EXISTS take keys of any type.
  void relay(size_t index) {
    const std::array<std::string_view, 2> words{command_, keys_[index]};
    upstream_.relay(words, std::span(words).last(1), /*writes=*/false,
                    [self = shared_from_this(), index](const Value& reply) {
                      if (reply.kind == Value::kError) return self->fail(reply.text);
                      const Value& one = reply.elements.empty() ? reply : reply.elements[0];
                      self->add(index, one.kind == Value::kBulk || one.integer > 0, one.text);
                    });
  }

  void add(size_t index, bool found, std::string_view value) {
    found_ += found ? 1 : 0;
    if (found && !counts()) {
      if ((bytes_ += value.size()) > kMaxReplySize) return fail(kReplyTooLong);
      values_[index] = {Value::kBulk, 0, std::string(value)};
    }
    count_down();
  }

  void fail(std::string error) {
    error_ = std::move(error);
    count_down();
  }

  void count_down() {
    if (--awaited_ != 0) return;
    if (!error_.empty()) return done_({Value::kError, 0, error_});
    if (counts()) return done_({Value::kInteger, found_});
    if (command_ == "get") return done_(values_[0]);
    done_({.kind = Value::kArray, .elements = std::move(values_)});
  }

  commands::Upstream& upstream_;
  std::string_view command_;
  std::function<void(const Value&)> done_;
  std::vector<std::string> keys_;
  std::vector<Value> values_;
  size_t awaited_;
  int64_t found_ = 0;
  size_t bytes_ = 0;
  std::string error_;
};

void look_up(Call& call, commands::Upstream& upstream) {
  const bool wants_values = call.command.name != "exists";
  if (wants_values && call.size_of_local_values(1) > kMaxReplySize)
    return call.out.error(kReplyTooLong);
  const auto lookups = std::make_shared<Lookups>(call, upstream);
  for (size_t i = 0; i < call.size() - 1; ++i) {
    const auto done = [lookups, i](const Reply& reply) { lookups->on_read(i, reply); };
    if (lookups->has_failed()) {
      done({});
    } else {
      call.commands.read(call.key(i + 1), wants_values ? Reading::kValue : Reading::kPresence,
                         shm::kMaxValueSize, done);
    }
  }
}

}  // namespace

void execute_upstream(Call& call, commands::Upstream& upstream) {
  const std::string_view name = call.command.name;
  if (name == "watch") return call.error(kNoUpstreamTransactions);
  const auto is_db = [](std::string_view word) { return equals_lower(word, "db"); };
  if (name == "move" || (name == "copy" && std::ranges::any_of(call.words.subspan(3), is_db))) {
    return call.error(commands::kStaysWithUpstream);
  }
  // These describe the local copy.
  if (name.starts_with("object") || name.starts_with("memory")) return call.command.run(call);

  std::vector<std::string_view> keys;
  call.command.for_each_key(call.words, [&](std::string_view key) { keys.push_back(key); });
  if (keys.size() > commands::kMaxUpstreamKeys) return call.error(commands::kTooManyUpstreamKeys);
  const bool writes = call.command.has(Command::kWrites);
  const auto has_copy = [&](std::string_view key) {
    return static_cast<bool>(
        call.commands.find_locally(call.keyspace().key(call.session.database, key)));
  };
  // A copy's deadline is early by as long as its fetch took.
  const bool copy_will_do = !writes && !name.ends_with("expiretime");
  if (copy_will_do && std::ranges::all_of(keys, has_copy)) return call.command.run(call);
  if (name == "get" || name == "mget" || name == "exists") return look_up(call, upstream);
  upstream.relay(call.words, keys, writes, await_reply(call.session));
}

}  // namespace larder::resp
