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

// The reply to a kGetMany, as its keys come in.
struct Gathering {
  Upstream::Done done;
  size_t room_left;    // for values
  size_t awaited = 1;  // one more than there are, until all have been asked for
  Reply failure{};
  std::string bytes{};

  void add(uint32_t index, size_t room, const Reply& reply) {
    if (failure.status != Status::kOk) return;
    if (!is_answer(reply)) {
      failure = {.status = reply.status, .data = bytes = reply.data};
      return;
    }
    shm::FoundEntry entry{index, static_cast<uint32_t>(reply.data.size()), reply.deadline,
                          reply.data.size() > room ? Status::kBufferTooSmall : reply.status};
    const std::string_view value = entry.status == Status::kOk ? reply.data : "";
    if (value.size() > room_left) return;
    room_left -= value.size();
    bytes.append(reinterpret_cast<const char*>(&entry), sizeof entry).append(value);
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
    case Op::kPeek: forward_get(request, completion); return true;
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

void Commands::read(const store::Key& key, Reading reading, Upstream::Done done) {
  Upstream* upstream = upstream_of(key.database);
  if (upstream != nullptr) {
    const std::string_view refusal = upstream->refusal();
    if (!refusal.empty()) return done(failure(Status::kUnavailable, refusal));
  }
  const store::Slot slot =
      reading == Reading::kUncounted ? keyspace_.find(key) : find_for_read(key);
  if (!slot) {
    return upstream != nullptr ? upstream->fetch(key, std::move(done))
                               : done({.status = Status::kMiss});
  }
  const shm::ItemView item = keyspace_.view(slot);
  if (reading != Reading::kValue) return done({.deadline = item.deadline()});
  keyspace_.touch(slot);
  done({.deadline = item.deadline(), .data = item.value(data_)});
}

void Commands::forward_get(const Request& request, Completion& completion) {
  const Reading reading = request.op == Op::kGet ? Reading::kValue : Reading::kPresence;
  read(request.key, reading,
       [reading, room = request.amount, done = answer_to(completion)](Reply reply) {
         if (reply.status != Status::kOk) return done(reply);
         if (reading == Reading::kPresence) return done({.deadline = reply.deadline});
         if (std::ssize(reply.data) <= room) return done(reply);
         done({Status::kBufferTooSmall, std::ssize(reply.data), reply.deadline});
       });
}

void Commands::get_many(const Request& request, Completion& completion) {
  const size_t room = std::clamp<int64_t>(request.amount, 0, shm::kMaxValueSize);
  const auto gathering = std::make_shared<Gathering>(Gathering{answer_to(completion), room});
  std::string_view rest = request.value;
  for (uint32_t index = 0; !rest.empty(); ++index) {
    shm::WantedEntry entry{};
    rest.copy(reinterpret_cast<char*>(&entry), sizeof entry);
    if (index == shm::kMaxWantedKeys || rest.size() < sizeof entry + entry.key_size ||
        entry.key_size > shm::kMaxKeySize) {
      gathering->add(index, 0, failure(Status::kInvalidArgument, kMalformedBatch));
      break;
    }
    ++gathering->awaited;
    read(keyspace_.key(request.key.database, rest.substr(sizeof entry, entry.key_size)),
         Reading::kValue, [gathering, index, own_room = entry.room](const Reply& reply) {
           gathering->add(index, own_room, reply);
           gathering->count_down();
         });
    rest.remove_prefix(sizeof entry + entry.key_size);
  }
  gathering->count_down();
}

// A value that was stored a moment ago has no local copy, so the upstream has to be asked.
void Commands::forward_lease(const Request& request, Completion& completion) {
  read(request.key, Reading::kUncounted,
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
