// The bytes that today's daemon gives to a client that behaves as the released library does.
#include <fcntl.h>

#include "tests/release/wire.hpp"
#include "tests/support/raw_client.hpp"

namespace larder::test {
namespace {

// Requests are listed as in request_bytes_test.cpp. A mailbox is listed as: number, status, size,
// integer, deadline and data.
class ReplyBytes : public testing::Test {
 protected:
  // The year 2100.
  static constexpr int64_t kDeadlineMs = 0x03bb'2cc3'd800;

  // The memfd and the hello have exactly their released sizes, however today's have grown.
  void SetUp() override {
    const shm::Fd memory(memfd_create("released", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    require(ftruncate(memory.get(), released::kChannelSize) == 0 &&
                fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0,
            "memfd");
    channel_ = released::Channel(memory);
    const sockaddr_un address = shm::socket_address(daemon_.socket()).value();
    require(
        connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
        "connect");
    released::Hello hello{};
    bytes_from(released::kHelloStart).copy(hello.data(), hello.size());
    require(shm::send_packet(socket_, hello, {memory.get()}) > 0, "sendmsg");
    await_input(socket_);
    require(shm::receive_packet(socket_, welcome_, files_) == sizeof welcome_, "a short welcome");
    ASSERT_EQ(load<uint32_t>(&welcome_[8]), 0U) << "refused: " << &welcome_[40];
  }

  void put(std::string_view key, std::string_view value) {
    const larder_write write{key.data(), key.size(), value.data(), value.size(), kDeadlineMs};
    require_ok(larder_set_with(client_.get(), &write, LARDER_DEADLINE, nullptr, 0));
  }

  // Returns the request's number.
  uint64_t push(std::string_view listing) {
    const std::string record = bytes_from(listing);
    record.copy(channel_.cell(channel_.write_index()), record.size());
    channel_.write_index() += released::Channel::cells_for(record.size());
    if (channel_.word<uint32_t>(released::kDaemonAwake).exchange(1) == 0)
      send(socket_.get(), "", 1, MSG_NOSIGNAL);
    return load<uint64_t>(record.data());
  }

  bool comes_to(size_t offset, uint64_t number) {
    return wait_until([&] { return channel_.word<uint64_t>(offset) == number; });
  }

  std::string ask(std::string_view listing) {
    require(comes_to(released::kMailbox, push(listing)), "no answer came");
    const char* const mailbox = channel_.at(released::kMailbox);
    return {mailbox, 32 + std::min<size_t>(load<uint32_t>(mailbox + 12), 65'504)};
  }

  Daemon daemon_;
  Handle client_ = daemon_.connect(3);
  shm::Fd socket_{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  released::Channel channel_;
  released::Welcome welcome_{};
  shm::PassedFds files_;
};

TEST_F(ReplyBytes, WelcomeAgreesWithTheControlPageAndTheSegment) {
  const auto bytes_in = [](const shm::Fd& file, off_t offset, size_t size) {
    std::string bytes(size, '\0');
    require(pread(file.get(), bytes.data(), size, offset) == static_cast<ssize_t>(size), "pread");
    return bytes;
  };
  const std::string welcome(welcome_.data(), welcome_.size());
  EXPECT_EQ(welcome.substr(0, 16), bytes_from("'LARDER01' 00000000 02000000"));
  EXPECT_EQ(welcome.substr(16, 16), bytes_in(files_[0], 0, 16)) << "the epoch and the id";
  EXPECT_EQ(bytes_in(files_[1], 0, 12), bytes_from("'LRDERSEG' 02000000"));
  EXPECT_EQ(welcome.substr(24, 16), bytes_in(files_[1], 16, 16)) << "the id and the capacity";
}

TEST_F(ReplyBytes, Set) {
  EXPECT_EQ(ask("0100000000000000 28 06 00 03 03000000 05000000 00000000"
                "ffffffffffffff7f 0000000000000000 'key' 'value'"),
            bytes_from("0100000000000000 00000000 00000000 0000000000000000 ffffffffffffff7f"));
  EXPECT_EQ(get(client_, "key"), "value");
  EXPECT_EQ(channel_.word<uint64_t>(released::kStarted).load(), 1U);
  EXPECT_EQ(channel_.word<uint64_t>(released::kFinished).load(), 1U);
  EXPECT_EQ(channel_.read_index().load(), 1U);
}

TEST_F(ReplyBytes, HitMissAndTooLittleRoom) {
  put("key", "value");
  EXPECT_EQ(
      ask("0100000000000000 28 04 00 03 03000000 00000000 00000000"
          "0000000000000000 0500000000000000 'key'"),
      bytes_from("0100000000000000 00000000 05000000 0000000000000000 00d8c32cbb030000 'value'"));
  EXPECT_EQ(ask("0200000000000000 28 04 00 03 03000000 00000000 00000000"
                "0000000000000000 0500000000000000 'not'"),
            bytes_from("0200000000000000 01000000 00000000 0000000000000000 ffffffffffffff7f"));
  EXPECT_EQ(ask("0300000000000000 28 04 00 03 03000000 00000000 00000000"
                "0000000000000000 0400000000000000 'key'"),
            bytes_from("0300000000000000 02000000 00000000 0500000000000000 00d8c32cbb030000"));
}

TEST_F(ReplyBytes, Increment) {
  put("n", "44");
  EXPECT_EQ(ask("0100000000000000 28 0b 00 03 01000000 00000000 00000000"
                "ffffffffffffff7f feffffffffffffff 'n'"),
            bytes_from("0100000000000000 00000000 00000000 2a00000000000000 00d8c32cbb030000"));
}

TEST_F(ReplyBytes, GetMany) {
  put("key", "value");
  EXPECT_EQ(ask("0100000000000000 28 1a 00 03 00000000 0b000000 00000000"
                "0000000000000000 1000000000000000 03000000 10000000 'key'"),
            bytes_from("0100000000000000 00000000 1d000000 0000000000000000 ffffffffffffff7f"
                       "00000000 05000000 00d8c32cbb030000 00000000 00000000 'value'"));
}

TEST_F(ReplyBytes, List) {
  EXPECT_EQ(ask("0100000000000000 28 13 00 03 02000000 00000000 00000000"
                "0000000000000000 0000000000000000 'hz'"),
            bytes_from("0100000000000000 00000000 0c000000 0000000000000000 ffffffffffffff7f"
                       "02000000 'hz' 02000000 '10'"));
}

// The released library has no such request, but every later one relies on these bytes.
TEST_F(ReplyBytes, Command) {
  EXPECT_NE(RawClient(daemon_).welcome.features & 0x10, 0U);
  EXPECT_EQ(ask("0100000000000000 28 1b 00 03 00000000 51000000 00000000"
                "0000000000000000 0000000000000000 04000000 'eval'"
                "34000000 'return {false, -2, KEYS[1], {ok=ARGV[1]}, {err=\"E\"}}'"
                "01000000 '1' 01000000 'k' 03000000 'YES'")
                .substr(8),
            bytes_from("00000000 3b000000 0000000000000000 ffffffffffffff7f 05 0500000000000000"
                       "00 0000000000000000 01 feffffffffffffff 02 0100000000000000 'k'"
                       "03 0300000000000000 'YES' 04 0100000000000000 'E'"));
  const std::string failure =
      ask("0200000000000000 28 1b 00 03 00000000 27000000 00000000"
          "0000000000000000 0000000000000000 04000000 'eval'"
          "16000000 'return {err=\"NO luck\"}' 01000000 '0'");
  EXPECT_EQ(failure.substr(8, 8), bytes_from("0d000000 07000000"));
  EXPECT_EQ(failure.substr(32), "NO luck");
}

TEST_F(ReplyBytes, LongReplyComesInParts) {
  const std::string first(65'504, 'v');
  put("key", first + "end");
  EXPECT_EQ(
      ask("0100000000000000 28 04 00 03 03000000 00000000 00000000"
          "0000000000000000 0000100000000000 'key'"),
      bytes_from("0100000000000000 00000000 e3ff0000 0000000000000000 00d8c32cbb030000") + first);
  const std::string rest =
      ask("0200000000000000 28 02 00 00 00000000 00000000 00000000"
          "0000000000000000 e0ff000000000000");
  EXPECT_EQ(rest.substr(0, 16), bytes_from("0200000000000000 00000000 e3ff0000"));
  EXPECT_EQ(rest.substr(32, 3), "end");
}

TEST_F(ReplyBytes, RefusedPostLeavesItsStatusAndNoReply) {
  put("n", "text");
  ASSERT_TRUE(
      comes_to(released::kFinished, push("0100000000000000 28 0b 01 03 01000000 00000000 00000000"
                                         "ffffffffffffff7f 0100000000000000 'n'")));
  EXPECT_EQ(channel_.word<uint32_t>(released::kPostFailure).load(), 8U);
  EXPECT_EQ(channel_.word<uint64_t>(released::kMailbox).load(), 0U);
}

TEST_F(ReplyBytes, WakingAndClosing) {
  const auto comes_to_zero = [&](size_t offset) {
    return wait_until([&] { return channel_.word<uint32_t>(offset) == 0; });
  };
  // The second ping is sure to find the daemon asleep, so one byte on the socket must wake it.
  for (const std::string number : {"01", "02"}) {
    channel_.word<uint32_t>(released::kClientAsleep) = 1;
    ask(number +
        "00000000000000 28 03 00 03 00000000 00000000 00000000 0000000000000000 0000000000000000");
    EXPECT_TRUE(comes_to_zero(released::kClientAsleep));
    EXPECT_TRUE(comes_to_zero(released::kDaemonAwake));
  }
  EXPECT_EQ(channel_.word<uint32_t>(released::kClosed).load(), 0U);
  EXPECT_EQ(daemon_.stop(), 0);
  EXPECT_EQ(channel_.word<uint32_t>(released::kClosed).load(), 1U);
}

}  // namespace
}  // namespace larder::test
