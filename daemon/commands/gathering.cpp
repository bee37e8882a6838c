// Reading several keys for one reply, when some of them may have to be fetched. They are read key
// by key, so they leave local copies, and may span a cluster's slots.
#include <fmt/core.h>

#include "daemon/commands/router.hpp"

namespace larder::commands {
namespace {

using Reading = Router::Reading;

// Counts the answers that are awaited. After the first failure it asks for and takes no more.
class Gathering : public std::enable_shared_from_this<Gathering> {
 public:
  virtual ~Gathering() = default;

  void read(Router& router, const store::Key& key, Reading reading, size_t room,
            std::function<void(const Reply&)> add) {
    if (!has_failed()) router.read(key, reading, room, await<Reply>(std::move(add)));
  }
  // Once every key has been asked for.
  void close() { count_down(); }

  bool has_failed() const { return failure_.status != Status::kOk; }
  void fail(Status status, std::string_view message) {
    failure_ = failure(status, message_ = message);
  }

 protected:
  // The reply waits for the function that this returns to be called.
  template <class Answer>
  std::function<void(const Answer&)> await(std::function<void(const Answer&)> add) {
    ++awaited_;
    return [self = shared_from_this(), add = std::move(add)](const Answer& answer) {
      if (!self->has_failed()) add(answer);
      self->count_down();
    };
  }
  virtual void finish(const Reply& failure) = 0;

 private:
  void count_down() {
    if (--awaited_ == 0) finish(failure_);
  }

  size_t awaited_ = 1;  // one more than there are, until close()
  Reply failure_;
  std::string message_;
};

// ---- For a kGetMany ----

std::string_view bytes_of(const shm::FoundEntry& entry) {
  return {reinterpret_cast<const char*>(&entry), sizeof entry};
}

struct Wanted {
  std::string_view key;
  size_t room;
};

// Takes the next read off a kGetMany. Nothing if it is malformed.
std::optional<Wanted> take_wanted(std::string_view& rest) {
  shm::WantedEntry entry{};
  rest.copy(reinterpret_cast<char*>(&entry), sizeof entry);
  if (rest.size() < sizeof entry + entry.key_size || entry.key_size > shm::kMaxKeySize)
    return std::nullopt;
  const Wanted wanted{rest.substr(sizeof entry, entry.key_size), entry.room};
  rest.remove_prefix(sizeof entry + entry.key_size);
  return wanted;
}

class FoundEntries final : public Gathering {
 public:
  FoundEntries(Upstream::Done done, size_t room) : room_left(room), done_(std::move(done)) {}

  // `room` is what the client has for this key.
  void add(uint32_t index, size_t room, const Reply& reply) {
    // As in MGET, a collection is a miss.
    if (reply.status == Status::kWrongType) return add(index, room, {.status = Status::kMiss});
    const bool too_long = reply.status == Status::kBufferTooSmall;
    if (!is_answer(reply) && !too_long) return fail(reply.status, reply.data);
    const size_t size = too_long ? reply.integer : reply.data.size();
    // It would fit the client's buffer but not this reply, so the client will ask again.
    if (too_long ? size <= room : size > room_left) return;
    room_left -= reply.data.size();
    const shm::FoundEntry entry{index, static_cast<uint32_t>(size), reply.deadline, reply.status};
    bytes_.append(bytes_of(entry)).append(reply.data);
  }

  size_t room_left;  // for values

 private:
  void finish(const Reply& failure) override {
    done_(has_failed() ? failure : Reply{.data = bytes_});
  }

  Upstream::Done done_;
  std::string bytes_;
};

// ---- For GET, MGET and EXISTS ----

constexpr std::string_view kReplyTooLong =
    "ERR the reply is larger than 256 MiB; ask for less at a time";

class FoundValues final : public Gathering {
 public:
  FoundValues(Upstream& upstream, const Command& command, Words keys, Reading reading,
              Client::LateReply done)
      : upstream_(upstream),
        command_(command),
        keys_(keys.begin(), keys.end()),
        values_(reading == Reading::kValue ? keys.size() : 0),
        done_(std::move(done)) {}

  void add(size_t index, const Reply& reply) {
    switch (reply.status) {
      case Status::kOk: return add_found(index, reply.data);
      case Status::kMiss: return;
      case Status::kWrongType:
      case Status::kInvalidArgument:
      case Status::kPermissionDenied: return relay(index);
      default: return fail(reply.status, fmt::format("ERR {}", reply.data));
    }
  }

 private:
  using Value = reply::Value;

  // The upstream has refused the fetch. The command itself gets its exact words, or an answer:
  // MGET and EXISTS take keys of any type.
  void relay(size_t index) {
    const std::array<std::string_view, 2> words{command_.name, keys_[index]};
    upstream_.relay(words, std::span(words).last(1), /*writes=*/false,
                    await<Value>([this, index](const Value& reply) {
                      if (reply.kind == Value::kError) {
                        return fail(status_in(reply), reply.text);
                      }
                      const Value& one = reply.elements.empty() ? reply : reply.elements[0];
                      if (one.kind == Value::kBulk || one.integer > 0) add_found(index, one.text);
                    }));
  }

  void add_found(size_t index, std::string_view value) {
    ++found_;
    if (values_.empty()) return;
    if ((bytes_ += value.size()) > reply::kMaxSize) return fail(Status::kTooLarge, kReplyTooLong);
    values_[index] = {Value::kBulk, 0, std::string(value)};
  }

  void finish(const Reply& failure) override {
    if (has_failed()) return done_(error_reply(failure.status, failure.data));
    if (values_.empty()) return done_({Value::kInteger, found_});
    if (command_.keys.last == command_.keys.first) return done_(values_[0]);
    done_({.kind = Value::kArray, .elements = std::move(values_)});
  }

  Upstream& upstream_;
  const Command& command_;
  std::vector<std::string> keys_;
  std::vector<Value> values_;  // empty if it only counts them
  Client::LateReply done_;
  int64_t found_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

void Router::fetch_for_command(Client& client, const Request& request, Words keys,
                               Reading reading) {
  const int database = request.key.database;
  const auto found = std::make_shared<FoundValues>(*upstream_of(database), *request.command, keys,
                                                   reading, client.defer_reply());
  if (reading == Reading::kValue && size_of_local_values(database, keys) > reply::kMaxSize) {
    found->fail(Status::kTooLarge, kReplyTooLong);
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    found->read(*this, keyspace_.key(database, keys[i]), reading, shm::kMaxValueSize,
                [&self = *found, i](const Reply& reply) { self.add(i, reply); });
  }
  found->close();
}

void Router::get_many(const Request& request, Completion& completion) {
  if (answer_long_first_key(request, completion)) return;
  const size_t room = std::clamp<int64_t>(request.amount, 0, shm::kMaxValueSize);
  const auto found = std::make_shared<FoundEntries>(answer_to(completion), room);
  std::string_view rest = request.value;
  for (uint32_t index = 0; !rest.empty() && !found->has_failed(); ++index) {
    const std::optional<Wanted> wanted = take_wanted(rest);
    if (!wanted || index == shm::kMaxWantedKeys) {
      found->fail(Status::kInvalidArgument, kMalformedBatch);
      break;
    }
    const store::Key key = keyspace_.key(request.key.database, wanted->key);
    size_t most = std::min(wanted->room, found->room_left);
    // One turn copies one slice of local values. The client asks again for the others.
    if (const Entry entry = find_locally(key); entry && !entry.is_collection()) {
      most = std::min(most, kLongBytes - std::min(kLongBytes, room - found->room_left));
      if (entry.size() > most && entry.size() <= wanted->room) continue;
    }
    found->read(*this, key, Reading::kValue, most,
                [&self = *found, index, own_room = wanted->room](const Reply& reply) {
                  self.add(index, own_room, reply);
                });
  }
  found->close();
}

// A long value is copied in slices, so it has a reply to itself.
bool Router::answer_long_first_key(const Request& request, Completion& completion) {
  std::string_view rest = request.value;
  const std::optional<Wanted> wanted = take_wanted(rest);
  if (!wanted) return false;
  const store::Key key = keyspace_.key(request.key.database, wanted->key);
  const Entry entry = find_locally(key);
  const size_t size = entry && !entry.is_collection() ? entry.size() : 0;
  if (size <= kLongBytes || size > wanted->room) return false;

  operations_.touch(operations_.find_for_read(key));
  const shm::FoundEntry head{0, static_cast<uint32_t>(size), entry.deadline(), Status::kOk};
  const auto reply =
      operations_.build_value(key, sizeof head + size, [&](std::string& out, size_t end) {
        // On every run, since the deadline may have changed.
        out.replace(0, sizeof head, bytes_of(head));
        entry.append_to(out, out.size() - sizeof head, end - out.size());
      });
  reply ? completion.complete({.data = *reply}) : void(operations_.unfinished());
  return true;
}

}  // namespace larder::commands
