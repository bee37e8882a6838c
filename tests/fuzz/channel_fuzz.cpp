// The input is a byte that chooses the policy, and then the cells of a client's request queue. It
// is run as a thread's, and again as a session's.
#include "daemon/ipc/receiver.hpp"
#include "disk/format.hpp"
#include "tests/fuzz/harness.hpp"

namespace larder::fuzz {
namespace {

using disk::bytes_of;
using shm::Op;

class LinkedClient final : public ipc::Receiver {
 public:
  using Receiver::Receiver;

 private:
  void resume() override {}
  void on_holding() override {}
  bool send_packet(std::string_view packet) override {
    require(packet.size() <= shm::kMaxReplyPacket, "a packet is too long for a session");
    return true;
  }
};

class Script {
 public:
  Script& add(shm::Record record, std::string_view key = {}, std::string_view value = {},
              std::string_view extra = {}) {
    record.number = number_;
    number_ += record.op != Op::kPiece;
    record.key_size = key.size();
    record.value_size = value.size();
    record.extra_size = extra.size();
    cells_ += bytes_of(record);
    if ((record.flags & shm::kStreamed) == 0) cells_.append(key).append(value).append(extra);
    cells_.resize(shm::cells_for(cells_.size()) * sizeof(shm::Cell));
    return *this;
  }

  std::string input(char policy) const { return policy + cells_; }

 private:
  uint64_t number_ = 1;
  std::string cells_;
};

Script with_one_key() { return Script().add({.op = Op::kSet, .time = 1000}, "key", "41"); }

void run_client(std::string_view input, shm::Features features) {
  Cache cache(take<uint8_t>(input));
  ipc::Receiver::Shared shared{cache.commands()};
  {
    shm::Mapping mapping = zeroed_memory(sizeof(shm::Channel));
    auto* channel = new (mapping.as<void>()) shm::Channel;
    const auto client = std::make_shared<LinkedClient>(shared, std::move(mapping), "fuzz",
                                                       ipc::Rights::kReadWrite, features);
    while (!input.empty() && channel->requests.push(take<shm::Cell>(input))) {
    }
    client->hang_up();
    while (client->serve()) {
    }
    require(client->ended(), "a client that has hung up is never closed");
  }
  require(shared.transfer_bytes == 0, "the transfer budget has leaked");
  cache.audit();
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  const auto keep = [&](const Script& script) {
    inputs.push_back(script.input(static_cast<char>(inputs.size())));
  };
  for (auto op = static_cast<int>(Op::kMore); op <= static_cast<int>(Op::kRelease); ++op) {
    keep(with_one_key().add({.op = static_cast<Op>(op), .time = 50, .amount = 10}, "key"));
  }
  keep(with_one_key().add({.op = Op::kSet, .flags = shm::kIfEqual, .time = 9}, "key", "1", "41"));
  keep(with_one_key().add({.op = Op::kScan, .amount = 10}, "[j-l]?*", bytes_of(uint64_t{0})));
  keep(with_one_key()
           .add({.op = Op::kLease, .amount = 1}, "key", bytes_of(shm::LeaseTerms{50, 10, 2000}))
           .add({.op = Op::kFulfil, .time = 1000, .amount = 1}, "key", "42"));

  const std::string write = std::string(bytes_of(shm::BatchEntry{3, 2, 1000})) + "key42";
  keep(with_one_key().add({.op = Op::kSetMany, .flags = shm::kPost}, {}, write + write));

  const auto list = [](std::initializer_list<std::string_view> words) {
    std::string listed;
    for (const std::string_view word : words) commands::add_to_list(listed, word);
    return listed;
  };
  keep(with_one_key().add({.op = Op::kCommand}, {},
                          list({"eval", "return {redis.call('incr', KEYS[1]), {}}", "1", "key"})));
  // Each operation on strings, given a hash instead.
  for (auto op = static_cast<int>(Op::kGet); op <= static_cast<int>(Op::kPersist); ++op) {
    keep(Script()
             .add({.op = Op::kCommand, .flags = shm::kPost}, {}, list({"hset", "key", "f", "v"}))
             .add({.op = static_cast<Op>(op), .time = 50, .amount = 10}, "key")
             .add({.op = Op::kCommand}, {}, list({"hgetall", "key"})));
  }

  const std::string half(2500, 'v');
  keep(Script()
           .add({.op = Op::kPiece, .amount = 5001}, {}, "k" + half)
           .add({.op = Op::kPiece, .amount = 5001}, {}, half)
           .add({.op = Op::kSet, .flags = shm::kStreamed, .time = 1000}, "k", half + half)
           .add({.op = Op::kGet, .amount = 1 << 20}, "k"));
  return inputs;
}

void run(std::string_view input) {
  run_client(input, shm::kStrings);
  run_client(input, shm::kSessions);
}

}  // namespace larder::fuzz
