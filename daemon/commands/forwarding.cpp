// What operations mean in a database that has an upstream.
#include "daemon/commands/commands.hpp"

namespace larder::commands {
namespace {

Upstream::Done answer_to(Completion& completion) {
  return [weak = completion.weak_from_this()](const Reply& reply) {
    if (const auto client = weak.lock()) client->complete(reply);
  };
}

bool is_answer(const Reply& reply) {
  return reply.status == Status::kOk || reply.status == Status::kMiss;
}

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

// The reply to a kGetMany, as its keys come in.
struct Gathering {
  Upstream::Done done;
  size_t room_left;    // for values
  size_t awaited = 1;  // one more than there are, until all have been asked for
  Reply failure{};
  std::string bytes{};

  // `room` is what the client has for this key.
  void add(uint32_t index, size_t room, const Reply& reply) {
    if (failure.status != Status::kOk) return;
    const bool too_long = reply.status == Status::kBufferTooSmall;
    if (!is_answer(reply) && !too_long) {
      failure = {.status = reply.status, .data = bytes = reply.data};
      return;
    }
    const size_t size = too_long ? reply.integer : reply.data.size();
    // It would fit the client's buffer but not this reply, so the client will ask again.
    if (too_long ? size <= room : size > room_left) return;
    room_left -= reply.data.size();
    const shm::FoundEntry entry{index, static_cast<uint32_t>(size), reply.deadline, reply.status};
    bytes.append(bytes_of(entry)).append(reply.data);
  }
  void count_down() {
    if (--awaited == 0) done(failure.status != Status::kOk ? failure : Reply{.data = bytes});
  }
};

}  // namespace

bool Commands::forward(Upstream& upstream, const Request& request, Completion& completion) {
  if (request.key.bytes.size() > shm::kMaxKeySize) return false;
  switch (request.op) {
    case Op::kGet:
    case Op::kPeek:
      if (find_locally(request.key)) return false;
      read(request.key, request.op == Op::kGet ? Reading::kValue : Reading::kPresence,
           std::max<int64_t>(request.amount, 0), answer_to(completion));
      return true;
    case Op::kLease: forward_lease(request, completion); return true;
    case Op::kFulfil: forward_fulfil(upstream, request, completion); return true;
    default:
      // A write that names no key is a clear, which drops only the copies.
      if (!shm::changes_keys(request.op) ||
          shm::traits_of(request.op).keys == shm::OpTraits::kNoKey)
        return false;
      upstream.write(request, answer_to(completion));
      return true;
  }
}

store::Slot Commands::find_locally(const store::Key& key) {
  const Upstream* upstream = upstream_of(key.database);
  return upstream == nullptr || upstream->refusal().empty() ? keyspace_.find(key) : store::Slot();
}

void Commands::read(const store::Key& key, Reading reading, size_t room, Upstream::Done done) {
  Upstream* upstream = upstream_of(key.database);
  if (upstream != nullptr) {
    const std::string_view refusal = upstream->refusal();
    if (!refusal.empty()) return done(failure(Status::kUnavailable, refusal));
  }
  // The reply to a key that exists, if that carries no value.
  const auto without_value = [reading, room](size_t size,
                                             int64_t deadline) -> std::optional<Reply> {
    if (reading != Reading::kValue) return Reply{.deadline = deadline};
    if (size <= room) return std::nullopt;
    return Reply{Status::kBufferTooSmall, static_cast<int64_t>(size), deadline};
  };
  const store::Slot slot =
      reading == Reading::kUncounted ? keyspace_.find(key) : find_for_read(key);
  if (!slot) {
    if (upstream == nullptr) return done({.status = Status::kMiss});
    return upstream->fetch(key, [without_value, done = std::move(done)](const Reply& reply) {
      if (reply.status != Status::kOk) return done(reply);
      done(without_value(reply.data.size(), reply.deadline).value_or(reply));
    });
  }
  const shm::ItemView item = keyspace_.view(slot);
  if (const auto reply = without_value(item.value_size(), item.deadline())) return done(*reply);
  keyspace_.touch(slot);
  done({.deadline = item.deadline(), .data = item.value(data_)});
}

// A long value is copied in slices, so it has a reply to itself.
bool Commands::answer_long_first_key(const Request& request, Completion& completion) {
  std::string_view rest = request.value;
  const std::optional<Wanted> wanted = take_wanted(rest);
  if (!wanted) return false;
  const store::Key key = keyspace_.key(request.key.database, wanted->key);
  const store::Slot slot = find_locally(key);
  const size_t size = slot ? keyspace_.view(slot).value_size() : 0;
  if (size <= kLongBytes || size > wanted->room) return false;

  touch(find_for_read(key));
  const shm::ItemView item = keyspace_.view(slot);
  const shm::FoundEntry entry{0, static_cast<uint32_t>(size), item.deadline(), Status::kOk};
  const auto reply = build_value(key, sizeof entry + size, [&](std::string& out, size_t end) {
    // On every run, since the deadline may have changed.
    out.replace(0, sizeof entry, bytes_of(entry));
    append_value(out, item, out.size() - sizeof entry, end - out.size());
  });
  reply ? completion.complete({.data = *reply}) : void(unfinished());
  return true;
}

void Commands::get_many(const Request& request, Completion& completion) {
  if (answer_long_first_key(request, completion)) return;
  const size_t room = std::clamp<int64_t>(request.amount, 0, shm::kMaxValueSize);
  const auto gathering = std::make_shared<Gathering>(Gathering{answer_to(completion), room});
  std::string_view rest = request.value;
  for (uint32_t index = 0; !rest.empty() && gathering->failure.status == Status::kOk; ++index) {
    const std::optional<Wanted> wanted = take_wanted(rest);
    if (!wanted || index == shm::kMaxWantedKeys) {
      gathering->add(index, 0, failure(Status::kInvalidArgument, kMalformedBatch));
      break;
    }
    const store::Key key = keyspace_.key(request.key.database, wanted->key);
    size_t most = std::min(wanted->room, gathering->room_left);
    // One turn copies one slice of local values. The client asks again for the others.
    if (const store::Slot slot = find_locally(key)) {
      const size_t size = keyspace_.view(slot).value_size();
      most = std::min(most, kLongBytes - std::min(kLongBytes, room - gathering->room_left));
      if (size > most && size <= wanted->room) continue;
    }
    ++gathering->awaited;
    read(key, Reading::kValue, most,
         [gathering, index, own_room = wanted->room](const Reply& reply) {
           gathering->add(index, own_room, reply);
           gathering->count_down();
         });
  }
  gathering->count_down();
}

// A value that was stored a moment ago has no local copy, so the upstream has to be asked.
void Commands::forward_lease(const Request& request, Completion& completion) {
  read(request.key, Reading::kUncounted, /*room=*/0,
       [this, later = request, key = std::string(request.key.bytes),
        terms = std::string(request.value),
        weak = completion.weak_from_this()](const Reply& reply) mutable {
         const auto client = weak.lock();
         if (!client) return;
         if (!is_answer(reply)) return client->complete(reply);
         later.key.bytes = key;
         later.value = terms;
         lease(later, reply.status == Status::kOk ? std::optional(reply.deadline) : std::nullopt,
               *client);
       });
}

// The lease lasts until the upstream has answered, so that its waiters find the value.
void Commands::forward_fulfil(Upstream& upstream, Request request, Completion& completion) {
  const auto done = [this, token = request.amount,
                     weak = completion.weak_from_this()](const Reply& reply) {
    const auto client = weak.lock();
    if (!client) return;
    leases_.release(token, *client);
    client->complete(reply);
  };
  if (!leases_.stands(request.key, request.amount, completion)) {
    return done({.status = Status::kConditionFailed});
  }
  // Another host may have set it, with the invalidation still on its way.
  if (!keyspace_.find(request.key)) request.flags |= shm::kIfAbsent;
  upstream.write(request, done);
}

}  // namespace larder::commands
