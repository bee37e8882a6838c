// When the shared-memory front gives up on a client that is sending a long value.
#include "daemon/ipc/front.hpp"
#include "tests/store/rig.hpp"
#include "tests/support/raw_client.hpp"

namespace larder::unit {
namespace {

constexpr int64_t kPatienceMs = ipc::kTransferTimeoutUs / 1000;

// One client, which sends the key "k" and the value "v" as pieces.
class Upload : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    client_.emplace(Fd(ends[0]));
    front_.admit(Fd(ends[1]), ipc::Rights::kReadWrite);
    ASSERT_EQ(front_.clients(), 1U);
  }

  int64_t now_us() const { return rig_.clock.monotonic_us(); }

  void send_pieces() {
    client_->push({.number = 1, .op = Op::kPiece, .value_size = 2, .amount = 2}, "kv");
  }

  void take_turn(int64_t began_us) {
    loop_->poll(0);
    front_.serve(began_us);
    front_.tick(began_us);
  }

  Status finish() {
    client_->push({.number = 1,
                   .op = Op::kSet,
                   .flags = shm::kStreamed,
                   .key_size = 1,
                   .value_size = 1,
                   .time = kNoDeadline});
    take_turn(now_us());
    EXPECT_EQ(client_->channel().mailbox.number, 1U);
    return client_->channel().mailbox.status;
  }

  Rig rig_;

 private:
  std::unique_ptr<EventLoop> loop_ = std::move(*EventLoop::create());
  commands::ClientCount client_count_{.limit = 1};
  ipc::Front front_{*loop_, rig_.commands(), {}, client_count_};
  std::optional<test::RawClient> client_;
};

TEST_F(Upload, EndsWhenItsClientStalls) {
  send_pieces();
  take_turn(now_us());
  rig_.advance_ms(kPatienceMs + 1);
  take_turn(now_us());
  EXPECT_EQ(finish(), Status::kUnavailable);
  EXPECT_FALSE(rig_.read("k"));
}

TEST_F(Upload, IsNotBlamedForAnotherClientsLongRequest) {
  const int64_t began_us = now_us();
  rig_.advance_ms(kPatienceMs + 1);  // the other request, earlier in the same turn
  send_pieces();
  take_turn(began_us);
  take_turn(now_us());
  EXPECT_EQ(finish(), Status::kOk);
  EXPECT_EQ(rig_.read("k"), Entry{"v"});
}

}  // namespace
}  // namespace larder::unit
