// Reading several keys for one reply, when some of them may have to be fetched from an upstream.
// Each key is read by itself, so that its fetch leaves a local copy, and so that the keys may lie
// in different slots of a cluster.
#include <fmt/format.h>

#include "daemon/commands/router.hpp"

namespace larder::commands {
namespace {

using Reading = Router::Reading;

// A batch has at most this many fetches under way, so that other clients' fetches need not wait
// behind all of a long batch.
constexpr size_t kMaxAwaited = 256;

// Reads one key after another. After the first failure it starts no more reads, and ignores the
// answers that are still to come.
class Gathering : public std::enable_shared_from_this<Gathering> {
 public:
  explicit Gathering(Router& router) : router_(router) {}
  virtual ~Gathering() = default;

  // Starts as many reads as it can now. It is called again as each answer comes.
  void proceed() {
    if (std::exchange(is_proceeding_, true)) return;
    while (!has_failed() && has_more_ && !is_paused_ && awaited_ < kMaxAwaited) {
      has_more_ = read_next();
    }
    is_proceeding_ = false;
    if (awaited_ == 0 && !is_paused_) finish(failure_);
  }

  bool has_failed() const { return failure_.status != Status::kOk; }
  void fail(Status status, std::string_view message) {
    failure_ = failure(status, message_ = message);
  }

 protected:
  // False if there was none left.
  virtual bool read_next() = 0;
  virtual void finish(const Reply& failure) = 0;

  // The reply waits for the function that this returns to be called.
  template <class Answer, class Add>
  auto await(Add add) {
    ++awaited_;
    return [self = shared_from_this(), add](const Answer& answer) {
      if (!self->has_failed()) add(answer);
      --self->awaited_;
      self->proceed();
    };
  }

  void pause_for_a_turn(Upstream& upstream) {
    is_paused_ = true;
    upstream.on_next_turn([self = shared_from_this()] {
      self->is_paused_ = false;
      self->proceed();
    });
  }

  Router& router_;

 private:
  size_t awaited_ = 0;
  bool has_more_ = true;
  bool is_proceeding_ = false;
  bool is_paused_ = false;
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
  FoundEntries(Router& router, const store::Keyspace& keyspace, const Request& request,
               Upstream::Done done)
      : Gathering(router),
        keyspace_(keyspace),
        database_(request.key.database),
        rest_(request.value),
        room_(std::clamp<int64_t>(request.amount, 0, shm::kMaxValueSize)),
        done_(std::move(done)) {}

  // Copies the unread part of the request. Call it before the request's bytes become invalid.
  void keep_rest() { rest_ = kept_rest_ = rest_; }

 private:
  bool read_next() override {
    if (rest_.empty()) return false;
    const std::optional<Wanted> wanted = take_wanted(rest_);
    const uint32_t index = count_++;
    if (!wanted || index == shm::kMaxWantedKeys) {
      fail(Status::kInvalidArgument, kMalformedBatch);
      return false;
    }
    const store::Key key = keyspace_.key(database_, wanted->key);
    size_t most = std::min(wanted->room, room_left_);
    // One turn copies one slice of local values. The client asks again for the others.
    if (const Entry entry = router_.find_locally(key); entry && !entry.is_collection()) {
      most = std::min(most, kLongBytes - std::min(kLongBytes, room_ - room_left_));
      if (entry.size() > most && entry.size() <= wanted->room) return true;
    }
    router_.read(key, Reading::kValue, most,
                 await<Reply>([this, index, room = wanted->room](const Reply& reply) {
                   add(index, room, reply);
                 }));
    return true;
  }

  // `room` is what the client has for this key.
  void add(uint32_t index, size_t room, const Reply& reply) {
    // As in MGET, a collection is a miss.
    if (reply.status == Status::kWrongType) return add(index, room, {.status = Status::kMiss});
    const bool too_long = reply.status == Status::kBufferTooSmall;
    if (!is_answer(reply) && !too_long) return fail(reply.status, reply.data);
    const size_t size = too_long ? reply.integer : reply.data.size();
    // It would fit the client's buffer but not this reply, so the client will ask again.
    if (too_long ? size <= room : size > room_left_) return;
    room_left_ -= reply.data.size();
    const shm::FoundEntry entry{index, static_cast<uint32_t>(size), reply.deadline, reply.status};
    bytes_.append(bytes_of(entry)).append(reply.data);
  }

  void finish(const Reply& failure) override {
    done_(has_failed() ? failure : Reply{.data = bytes_});
  }

  const store::Keyspace& keyspace_;
  const int database_;
  std::string_view rest_;
  std::string kept_rest_;
  uint32_t count_ = 0;
  const size_t room_;  // for values
  size_t room_left_ = room_;
  Upstream::Done done_;
  std::string bytes_;
};

// ---- For GET, MGET and EXISTS ----

constexpr std::string_view kReplyTooLong =
    "ERR the reply is larger than 256 MiB; ask for less at a time";

class FoundValues final : public Gathering {
 public:
  FoundValues(Router& router, const store::Keyspace& keyspace, const Request& request,
              Reading reading, OnValue done)
      : Gathering(router),
        keyspace_(keyspace),
        database_(request.key.database),
        command_(*request.command),
        reading_(reading),
        keys_(request.words.begin() + 1, request.words.end()),
        values_(reading == Reading::kValue ? keys_.size() : 0),
        done_(std::move(done)) {}

 private:
  using Value = reply::Value;

  bool read_next() override {
    if (next_ == keys_.size()) return false;
    if (bytes_ - bytes_at_pause_ > kLongBytes) {
      bytes_at_pause_ = bytes_;
      pause_for_a_turn(*router_.upstream_of(database_));
      return true;
    }
    const size_t index = next_++;
    router_.read(keyspace_.key(database_, keys_[index]), reading_, shm::kMaxValueSize,
                 await<Reply>([this, index](const Reply& reply) { add(index, reply); }));
    return true;
  }

  void add(size_t index, const Reply& reply) {
    switch (reply.status) {
      case Status::kOk: return add_found(index, reply.data);
      case Status::kMiss: return;
      case Status::kWrongType:
      case Status::kInvalidArgument:
      case Status::kTooLarge:
      case Status::kPermissionDenied: return relay(index);
      default: return fail(reply.status, fmt::format("ERR {}", reply.data));
    }
  }

  // The upstream has refused the fetch, so send it the client's own command for this key. That
  // gives either the upstream's exact error or a valid answer, since MGET and EXISTS accept
  // keys of any type.
  void relay(size_t index) {
    const std::array<std::string_view, 2> words{command_.name, keys_[index]};
    router_.upstream_of(database_)->ask(
        database_, words, await<Value>([this, index](const Value& reply) {
          if (reply.kind == Value::kError) return fail(status_in(reply), reply.text);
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
    if (command_.keys.last == command_.keys.first) return done_(std::move(values_[0]));
    done_({.kind = Value::kArray, .elements = std::move(values_)});
  }

  const store::Keyspace& keyspace_;
  const int database_;
  const Command& command_;
  const Reading reading_;
  std::vector<std::string> keys_;
  size_t next_ = 0;
  std::vector<Value> values_;  // empty if it only counts them
  OnValue done_;
  int64_t found_ = 0;
  size_t bytes_ = 0;
  size_t bytes_at_pause_ = 0;
};

}  // namespace

void Router::fetch_for_command(Client& client, const Request& request, Reading reading) {
  const int database = request.key.database;
  const Words keys = request.words.subspan(1);
  // If earlier replies are outstanding, the read below waits for its turn, so that it cannot
  // overtake them. Start the fetch now, so that there is a copy by then.
  if (const store::Key key = keyspace_.key(database, keys[0]);
      client.awaits_reply() && !operations_.find(key)) {
    upstream_of(database)->fetch(key, [](const Reply&) {});
  }
  const auto found =
      std::make_shared<FoundValues>(*this, keyspace_, request, reading, client.defer_reply());
  if (reading == Reading::kValue && size_of_local_values(database, keys) > reply::kMaxSize) {
    found->fail(Status::kTooLarge, kReplyTooLong);
  }
  client.start_in_turn([found] { found->proceed(); });
}

void Router::get_many(const Request& request, Completion& completion) {
  if (answer_long_first_key(request, completion)) return;
  const auto found =
      std::make_shared<FoundEntries>(*this, keyspace_, request, answer_to(completion));
  found->proceed();
  found->keep_rest();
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

  operations_.access(key);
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
