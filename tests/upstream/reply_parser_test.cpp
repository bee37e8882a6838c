#include "daemon/upstream/reply_parser.hpp"

#include <gmock/gmock.h>

#include "daemon/resp/output.hpp"

namespace larder::upstream {
namespace {

using testing::ElementsAre;

const std::string& too_large() {
  static const std::string kError = "-" + std::string(kSkippedReply) + "\r\n";
  return kError;
}

// Feeds it byte by byte, and gives each reply in RESP3.
std::vector<std::string> replies_in(std::string_view bytes, ReplyParser& parser) {
  std::vector<std::string> replies;
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string_view one = bytes.substr(i, 1);
    Value value;
    const ReplyParser::Outcome outcome = parser.next(one, value);
    if (outcome == ReplyParser::Outcome::kMalformed) return {"malformed"};
    if (outcome != ReplyParser::Outcome::kReply) continue;
    resp::Output output;
    output.resp3 = true;
    std::move(value).write_to(output);
    replies.emplace_back(output.next_unsent(output.position()));
  }
  return replies;
}

std::vector<std::string> replies_in(std::string_view bytes, ReplyParser::Limits limits = {}) {
  size_t memory = 0;
  ReplyParser parser(memory, limits);
  return replies_in(bytes, parser);
}

TEST(ReplyParser, EveryTypeComesOutAsItWentIn) {
  for (const char* reply :
       {"+OK\r\n", "-ERR no\r\n", ":-9223372036854775808\r\n", "$4\r\na\r\nb\r\n", "$0\r\n\r\n",
        "_\r\n", "#t\r\n", "#f\r\n", ",-inf\r\n", "(12345678901234567890123\r\n",
        "=7\r\ntxt:abc\r\n", "*0\r\n", "%1\r\n+a\r\n~2\r\n:1\r\n*1\r\n_\r\n",
        ">2\r\n$10\r\ninvalidate\r\n_\r\n"}) {
    EXPECT_THAT(replies_in(reply), ElementsAre(reply));
  }
}

TEST(ReplyParser, AnAttributeIsDropped) {
  EXPECT_THAT(replies_in("*2\r\n|1\r\n+a\r\n:1\r\n:2\r\n:3\r\n"),
              ElementsAre("*2\r\n:2\r\n:3\r\n"));
}

TEST(ReplyParser, AReplyPastALimitSparesTheNext) {
  const std::string bytes = "*3\r\n:1\r\n*1\r\n%1\r\n$5\r\nabcde\r\n_\r\n:3\r\n+next\r\n";
  for (const ReplyParser::Limits& limits :
       {ReplyParser::Limits{.string = 4}, {.memory = 4 * sizeof(Value)}, {.depth = 2}}) {
    EXPECT_THAT(replies_in(bytes, limits), ElementsAre(too_large(), "+next\r\n"));
  }
}

TEST(ReplyParser, OnlyALargeReplySuffersForOthers) {
  size_t memory = 0;
  const ReplyParser::Limits limits{.shared_memory = 100, .exempt_memory = 4};
  ReplyParser hog(memory, limits);
  ReplyParser other(memory, limits);
  EXPECT_THAT(replies_in("$100\r\n", hog), ElementsAre());
  EXPECT_THAT(replies_in("$4\r\nabcd\r\n$5\r\nabcde\r\n", other),
              ElementsAre("$4\r\nabcd\r\n", too_large()));
}

TEST(ReplyParser, AnInvalidationIsNeverSkipped) {
  EXPECT_THAT(replies_in(">2\r\n$10\r\ninvalidate\r\n_\r\n", {.string = 4}),
              ElementsAre("malformed"));
}

TEST(ReplyParser, OtherProtocolsAreMalformed) {
  for (const char* bytes : {"HTTP/1.1", "+OK\n", ":1x\r\n", "$-2\r\n", "$1\r\nab\r\n", "=3\r\n",
                            "*99999999999999\r\n", "*1\r\n>1\r\n", ":1111111111111111111111111"}) {
    EXPECT_THAT(replies_in(bytes), ElementsAre("malformed")) << bytes;
  }
}

}  // namespace
}  // namespace larder::upstream
