// Random long requests, interleaved turn by turn, are checked against a model.
#include <map>

#include "tests/commands/sliced.hpp"

namespace larder::unit {
namespace {

using enum config::Policy;
using store::Cause;

// Clients edit three long keys at random, a turn at a time. The model applies each request whole,
// at its last turn, and hears of evictions.
class Editors final : private store::Listener {
 public:
  explicit Editors(Rig& rig) : rig_(rig), random_(rig.seed()) {
    rig.keyspace().add_listener(*this);
  }
  ~Editors() override { rig_.keyspace().remove_listener(*this); }

  void run(int requests) {
    while (requests > 0 && !testing::Test::HasFailure()) {
      Client& client = clients_[random_.below(clients_.size())];
      if (!client.request) begin(client);
      const Model before = model_;
      if (client.request->take_turn()) {
        check(client, before);
        client.request.reset();
        --requests;
      }
      EXPECT_EQ(rig_.set("other" + std::to_string(random_.below(1000)), "v"), Status::kOk);
      EXPECT_LE(rig_.keyspace().used_memory(), *rig_.settings.maxmemory);
    }
  }

 private:
  using Model = std::map<std::string, SharedString, std::less<>>;
  enum Kind { kSet, kSetRange, kCopy, kRename, kGet, kGetDelete, kKinds };
  struct Client {
    Kind kind = kSet;
    std::string key, target, bytes;
    size_t offset = 0;
    std::optional<Sliced> request;
  };

  void begin(Client& client) {
    const uint64_t first = random_.below(3);
    client.kind = static_cast<Kind>(random_.below(kKinds + 2) % kKinds);
    client.key = "long" + std::to_string(first);
    client.target = "long" + std::to_string((first + 1 + random_.below(2)) % 3);
    client.bytes = pattern(1 + random_.below(client.kind == kSet ? kLong : kLong / 2), first);
    client.offset = random_.below(kLong / 2);
    client.request.emplace(rig_, [&](Operations& operations) {
      const store::Key key = rig_.key(client.key);
      switch (client.kind) {
        case kSet: return operations.run({.op = Op::kSet, .key = key, .value = client.bytes});
        case kSetRange: return operations.splice(key, client.offset, client.bytes);
        case kCopy: return operations.transfer(key, rig_.key(client.target), Cause::kCopy, true);
        case kRename:
          return operations.transfer(key, rig_.key(client.target), Cause::kRename, true);
        case kGet: return operations.run({.op = Op::kGet, .key = key, .amount = 2 * kLong});
        default: return operations.run({.op = Op::kGetDelete, .key = key, .amount = 2 * kLong});
      }
    });
  }

  void check(const Client& client, const Model& before) {
    const SharedString old = before.contains(client.key) ? before.at(client.key) : nullptr;
    const bool needs_key = client.kind != kSet && client.kind != kSetRange;
    ASSERT_EQ(client.request->status, needs_key && !old ? Status::kMiss : Status::kOk);
    if (!needs_key) {
      std::string value = client.kind == kSetRange && old ? *old : "";
      const size_t offset = client.kind == kSetRange ? client.offset : 0;
      value.resize(std::max(value.size(), offset + client.bytes.size()));
      model_[client.key] =
          std::make_shared<std::string>(value.replace(offset, client.bytes.size(), client.bytes));
    } else if (old) {
      if (client.kind == kRename || client.kind == kGetDelete) model_.erase(client.key);
      if (client.kind == kRename || client.kind == kCopy) {
        model_[client.target] = old;
      } else {
        EXPECT_TRUE(client.request->data == *old);
      }
    }
    for (const char* name : {"long0", "long1", "long2"}) {
      EXPECT_TRUE(model_.contains(name) ? static_cast<bool>(holds(rig_, name, *model_[name]))
                                        : !rig_.read(name))
          << name << " after a request of kind " << client.kind;
    }
  }

  void on_commit(std::span<const store::Change> batch) override {
    if (batch.front().cause == Cause::kEvicted) model_.erase(std::string(batch.front().key.bytes));
  }

  Rig& rig_;
  shm::Random random_;
  Model model_;
  std::array<Client, 3> clients_;
};

TEST(Slices, InterleavedRequestsTakeEffectWholeAtTheirLastTurn) {
  for (const auto& [policy, maxmemory] :
       {std::pair(kNoEviction, 64 * kMiB), {kAllKeysLru, 16 * kMiB}, {kAllKeysS3Fifo, 16 * kMiB}}) {
    Rig rig(policy, maxmemory, static_cast<uint64_t>(policy));
    if (policy != kNoEviction) fill_until_it_evicts(rig);
    Editors(rig).run(120);
    EXPECT_TRUE(rig.audit());
  }
}

}  // namespace
}  // namespace larder::unit
