// The bytes that today's library sends to a daemon that behaves as the released one does.
#include <fcntl.h>
#include <sys/stat.h>

#include <future>
#include <larder/reply.hpp>

#include "tests/release/wire.hpp"

namespace larder::test {
namespace {

// It offers a segment of an unknown format, so that reads become requests too. It polls the queue,
// and so does not depend on how a client signals.
class FakeDaemon {
 public:
  FakeDaemon() {
    const sockaddr_un address = shm::socket_address(path()).value();
    require(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "bind");
    require(listen(listener_.get(), 1) == 0, "listen");
  }

  std::string path() const { return scratch_ / "larder.sock"; }

  // The released daemon names no features, and its welcome ends before them.
  void greet(uint64_t features) {
    await_input(listener_);
    socket_ = shm::Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    await_input(socket_);
    require(shm::receive_packet(socket_, hello, passed) == sizeof hello, "the hello is short");
    channel_ = released::Channel(passed[0]);

    // The epoch is 1, the segment's id is 2, and the word at 64 says that a daemon is present.
    std::string page = bytes_from("0100000000000000 0200000000000000");
    page.resize(4096);
    page[64] = 1;
    const shm::Fd control(memfd_create("control", MFD_CLOEXEC));
    require(write(control.get(), page.data(), page.size()) == 4096, "write");
    released::Welcome welcome{};
    bytes_from("'LARDER01' 00000000 ffff0000 0100000000000000 0200000000000000 0010000000000000")
        .copy(welcome.data(), welcome.size());
    const std::initializer_list<int> files = {control.get(), control.get()};
    const struct {
      released::Welcome start;
      uint64_t features;
    } later{welcome, features};
    require((features == 0 ? shm::send_packet(socket_, welcome, files)
                           : shm::send_packet(socket_, later, files)) > 0,
            "sendmsg");
  }

  // The next record, without the rest of its last cell, which may hold anything.
  std::string take() {
    const uint64_t index = channel_.read_index();
    require(wait_until([&] { return channel_.write_index() != index; }), "no request came");
    const char* const start = channel_.cell(index);
    const bool streamed = (start[10] & 0x80) != 0;
    const size_t payload = size_t{load<uint32_t>(start + 12)} + load<uint32_t>(start + 16) +
                           load<uint32_t>(start + 20);
    const size_t size = 40 + (streamed ? 0 : payload);
    const size_t end = index + released::Channel::cells_for(size);
    require(end <= channel_.write_index(), "the record is longer than what was pushed");
    std::string record(start, size);
    channel_.read_index() = end;
    return record;
  }

  // `reply` is the mailbox from its status onwards. A sleeping client looks again by itself.
  void answer(std::string_view record, std::string_view reply) {
    const auto number = load<uint64_t>(record.data());
    reply.copy(channel_.at(released::kMailbox + 8), reply.size());
    channel_.word<uint64_t>(released::kStarted) = number;
    channel_.word<uint64_t>(released::kFinished) = number;
    channel_.word<uint64_t>(released::kMailbox) = number;
  }

  released::Hello hello{};
  shm::PassedFds passed;

 private:
  Scratch scratch_ = Scratch::on_disk();
  shm::Fd listener_{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  shm::Fd socket_;
  released::Channel channel_;
};

// A record is listed as: number, header size, op, flags, database, the sizes of the key, the value
// and the extra bytes; then time and amount; then the payload.
class RequestBytes : public testing::Test {
 protected:
  static constexpr std::string_view kDone = "00000000 00000000 0000000000000000 ffffffffffffff7f";

  virtual uint64_t features() const { return 0; }

  void SetUp() override {
    auto greeted = std::async(std::launch::async, [&] { daemon_.greet(features()); });
    const std::unique_ptr<larder_options, decltype(&larder_options_free)> options(
        larder_options_new(), larder_options_free);
    larder_options_set_database(options.get(), 3);
    larder_options_set_name(options.get(), "pinned");
    larder_options_set_timeout(options.get(), kPatience.count());
    larder_client* opened = nullptr;
    require_ok(larder_open(daemon_.path().c_str(), options.get(), &opened));
    client_.reset(opened);
    greeted.get();
  }

  // Has the daemon check the next request and answer it, while the test makes the call.
  [[nodiscard]] std::future<void> expect(std::string_view request, std::string_view reply = kDone) {
    return std::async(std::launch::async, [=, this] {
      const std::string record = daemon_.take();
      EXPECT_EQ(record, bytes_from(request));
      daemon_.answer(record, bytes_from(reply));
    });
  }

  FakeDaemon daemon_;
  Handle client_;
};

TEST_F(RequestBytes, Hello) {
  std::string expected = bytes_from(released::kHelloStart) + "pinned";
  expected.resize(88);
  EXPECT_EQ(std::string(daemon_.hello.data(), 88), expected);

  // The released daemon refuses a channel that is smaller than its own, or that could shrink.
  struct stat status {};
  ASSERT_EQ(fstat(daemon_.passed[0].get(), &status), 0);
  EXPECT_GE(static_cast<size_t>(status.st_size), released::kChannelSize);
  const int seals = fcntl(daemon_.passed[0].get(), F_GET_SEALS);
  EXPECT_TRUE(seals >= 0 && (seals & F_SEAL_SHRINK) != 0);
}

TEST_F(RequestBytes, Set) {
  const auto served = expect(
      "0100000000000000 28 06 00 03 03000000 05000000 00000000"
      "60ea000000000000 0000000000000000 'key' 'value'");
  EXPECT_EQ(set(client_, "key", "value", 60'000), LARDER_OK);
}

TEST_F(RequestBytes, SetIfEqual) {
  const auto served = expect(
      "0100000000000000 28 06 22 03 03000000 05000000 03000000"
      "0504030201000000 0000000000000000 'key' 'value' 'old'",
      "06000000 00000000 0000000000000000 ffffffffffffff7f");
  const larder_write write{"key", 3, "value", 5, 0x01'0203'0405};
  EXPECT_EQ(larder_set_with(client_.get(), &write, LARDER_IF_EQUAL | LARDER_DEADLINE, "old", 3),
            LARDER_CONDITION_FAILED);
}

TEST_F(RequestBytes, SetMany) {
  const auto served = expect(
      "0100000000000000 28 07 00 03 00000000 27000000 00000000"
      "ffffffffffffff7f 0000000000000000"
      "01000000 03000000 e803000000000000 'a' 'one'"
      "03000000 00000000 ffffffffffffff7f 'bcd'");
  const larder_write writes[] = {{"a", 1, "one", 3, 1000}, {"bcd", 3, "", 0, LARDER_NO_TTL}};
  EXPECT_EQ(larder_set_many(client_.get(), writes, 2, 0), LARDER_OK);
}

TEST_F(RequestBytes, Increment) {
  const auto served = expect(
      "0100000000000000 28 0b 00 03 01000000 00000000 00000000"
      "e803000000000000 feffffffffffffff 'n'",
      "00000000 00000000 2a00000000000000 0504030201000000");
  int64_t result = 0;
  int64_t deadline = 0;
  EXPECT_EQ(larder_incr_with(client_.get(), "n", 1, -2, 1000, 0, &result, &deadline), LARDER_OK);
  EXPECT_EQ(result, 42);
  EXPECT_EQ(deadline, 0x01'0203'0405);
}

TEST_F(RequestBytes, Get) {
  const auto served = expect(
      "0100000000000000 28 04 00 03 03000000 00000000 00000000"
      "0000000000000000 0001000000000000 'key'",
      "00000000 05000000 0000000000000000 ffffffffffffff7f 'value'");
  EXPECT_EQ(get(client_, "key", 256), "value");
}

TEST_F(RequestBytes, PostsAreNumberedAndEachStartsACell) {
  require_ok(post(client_, "key", "a value that needs a second cell"));
  require_ok(del(client_, "key", LARDER_POST));
  EXPECT_EQ(daemon_.take(), bytes_from("0100000000000000 28 06 01 03 03000000 20000000 00000000"
                                       "ffffffffffffff7f 0000000000000000"
                                       "'key' 'a value that needs a second cell'"));
  EXPECT_EQ(daemon_.take(), bytes_from("0200000000000000 28 08 01 03 03000000 00000000 00000000"
                                       "ffffffffffffff7f 0000000000000000 'key'"));
}

TEST_F(RequestBytes, LongValueGoesInPieces) {
  require_ok(post(client_, "key", std::string(32'728, 'v') + "end"));
  EXPECT_EQ(daemon_.take(), bytes_from("0100000000000000 28 01 00 00 00000000 03000000 00000000"
                                       "0000000000000000 de7f000000000000 'key'"));
  EXPECT_EQ(daemon_.take(), bytes_from("0100000000000000 28 01 00 00 00000000 d87f0000 00000000"
                                       "0000000000000000 de7f000000000000") +
                                std::string(32'728, 'v'));
  EXPECT_EQ(daemon_.take(), bytes_from("0100000000000000 28 01 00 00 00000000 03000000 00000000"
                                       "0000000000000000 de7f000000000000 'end'"));
  EXPECT_EQ(daemon_.take(), bytes_from("0100000000000000 28 06 81 03 03000000 db7f0000 00000000"
                                       "ffffffffffffff7f 0000000000000000"));
}

TEST_F(RequestBytes, ScriptIsNotSent) {
  EXPECT_EQ(larder_eval(client_.get(), "", 0, nullptr, 0, nullptr, 0, nullptr),
            LARDER_INCOMPATIBLE);
  require_ok(del(client_, "key", LARDER_POST));
  EXPECT_EQ(daemon_.take(), bytes_from("0100000000000000 28 08 01 03 03000000 00000000 00000000"
                                       "ffffffffffffff7f 0000000000000000 'key'"));
}

// With a daemon that has the features of strings and of commands. Each value of a reply is listed
// as its kind, its number, and any bytes.
class CommandBytes : public RequestBytes {
 protected:
  uint64_t features() const override { return 0x11; }

  // Runs a script that the daemon answers with `data`, in as many parts as that takes.
  larder_status eval_giving(std::string_view data, larder_reply** reply) {
    constexpr size_t kPart = 65'504;
    const auto served = std::async(std::launch::async, [&] {
      for (size_t sent = 0; sent == 0 || sent < data.size(); sent += kPart) {
        std::string mailbox = bytes_from(kDone).append(data.substr(sent, kPart));
        store(&mailbox[4], static_cast<uint32_t>(data.size()));
        daemon_.answer(daemon_.take(), mailbox);
      }
    });
    return larder_eval(client_.get(), "", 0, nullptr, 0, nullptr, 0, reply);
  }
};

TEST_F(CommandBytes, Eval) {
  const auto served = expect(
      "0100000000000000 28 1b 00 03 00000000 28000000 00000000"
      "0000000000000000 0000000000000000"
      "04000000 'eval' 06000000 'source' 01000000 '1' 03000000 'key' 02000000 'ar' 00000000",
      "00000000 3c000000 0000000000000000 ffffffffffffff7f 05 0500000000000000"
      "00 0000000000000000 01 feffffffffffffff 02 0100000000000000 's'"
      "03 0200000000000000 'OK' 04 0300000000000000 'ERR'");
  const larder_bytes key{"key", 3};
  const larder_bytes args[] = {{"ar", 2}, {nullptr, 0}};
  larder_reply* raw = nullptr;
  ASSERT_EQ(larder_eval(client_.get(), "source", 6, &key, 1, args, 2, &raw), LARDER_OK);
  const Reply reply(raw);
  ASSERT_EQ(reply.size(), 5U);
  for (int kind = 0; kind < 5; ++kind) EXPECT_EQ(reply[kind].type(), kind);
  EXPECT_EQ(reply[1].integer(), -2);
  EXPECT_EQ(reply[2].bytes(), "s");
  EXPECT_EQ(reply[3].bytes(), "OK");
  EXPECT_EQ(reply[4].bytes(), "ERR");
}

TEST_F(CommandBytes, ReplyOfAnyDepthIsRead) {
  constexpr int kDepth = 300'000;
  const std::string array_of_one = bytes_from("05 0100000000000000");
  std::string data;
  for (int i = 0; i < kDepth; ++i) data += array_of_one;
  larder_reply* raw = nullptr;
  ASSERT_EQ(eval_giving(data + bytes_from("01 0700000000000000"), &raw), LARDER_OK);
  const Reply reply(raw);
  ReplyView level = reply;
  for (int i = 0; i < kDepth; ++i) level = level[0];
  EXPECT_EQ(level.integer(), 7);
}

TEST_F(CommandBytes, ReplyThatDoesNotAddUpIsRefused) {
  for (const char* listing : {
           "",
           "01 07000000000000",
           "06 0000000000000000",
           "02 0200000000000000 's'",
           "02 ffffffffffffffff 's'",
           "02 0100000001000000 's'",
           "05 ffffffffffffffff 00 0000000000000000",
           "05 0100000001000000 00 0000000000000000",
           "05 0200000000000000 05 0100000000000000 00 0000000000000000",
           "00 0000000000000000 00 0000000000000000",
       }) {
    larder_reply* raw = nullptr;
    EXPECT_EQ(eval_giving(bytes_from(listing), &raw), LARDER_OUTCOME_UNKNOWN) << listing;
    EXPECT_TRUE(contains(larder_last_error(), "cannot read its reply")) << listing;
    EXPECT_EQ(raw, nullptr);
  }
}

}  // namespace
}  // namespace larder::test
