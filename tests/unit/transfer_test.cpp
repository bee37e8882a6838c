// When the shared-memory front gives up on a client that is sending a long value.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "daemon/ipc/front.hpp"
#include "tests/unit/rig.hpp"

namespace larder::unit {
namespace {

constexpr int64_t kPatienceMs = ipc::kTransferTimeoutUs / 1000;

// One client, which sends the key "k" and the value "v" as pieces.
class Upload : public testing::Test {
 protected:
  void SetUp() override {
    const shm::Hello hello{.request_queue_size = sizeof(shm::RequestQueue),
                           .touch_queue_size = sizeof(shm::TouchQueue),
                           .name = {}};
    const Fd memory(memfd_create("channel", MFD_ALLOW_SEALING));
    ASSERT_EQ(ftruncate(memory.get(), sizeof(shm::Channel)), 0);
    ASSERT_EQ(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
    mapping_ = shm::Mapping(memory, sizeof(shm::Channel), shm::Mapping::kReadWrite);
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    socket_ = Fd(ends[0]);
    shm::send_packet(socket_, hello, {memory.get()});
    front_.admit(Fd(ends[1]), ipc::Rights::kReadWrite);
    ASSERT_EQ(front_.clients(), 1U);
  }

  int64_t now_us() const { return rig_.clock.monotonic_us(); }

  void send_pieces() { send({.number = 1, .op = Op::kPiece, .value_size = 2, .amount = 2}, "kv"); }

  void take_turn(int64_t began_us) {
    loop_->poll(0);
    front_.serve(began_us);
    front_.tick(began_us);
  }

  Status finish() {
    send({.number = 1,
          .op = Op::kSet,
          .flags = shm::kStreamed,
          .key_size = 1,
          .value_size = 1,
          .time = kNoDeadline},
         "");
    take_turn(now_us());
    EXPECT_EQ(channel().mailbox.number, 1U);
    return channel().mailbox.status;
  }

  Rig rig_;

 private:
  shm::Channel& channel() const { return *mapping_.as<shm::Channel>(); }

  void send(const shm::Record& record, std::string_view payload) {
    shm::Cell cell{};
    std::memcpy(cell.bytes.data(), &record, sizeof record);
    payload.copy(cell.bytes.data() + sizeof record, sizeof cell - sizeof record);
    channel().requests.push(cell);
    ::send(socket_.get(), "", 1, 0);
  }

  std::unique_ptr<EventLoop> loop_ = std::move(*EventLoop::create());
  commands::Seats seats_{.limit = 1};
  ipc::Front front_{*loop_, rig_.commands(), {}, seats_};
  shm::Mapping mapping_;
  Fd socket_;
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
