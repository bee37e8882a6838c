// An upstream's bytes. Where they are cut must make no difference, and a reply that is past a limit
// must end exactly where it would have ended otherwise.
#include "daemon/resp/output.hpp"
#include "daemon/upstream/reply_parser.hpp"
#include "tests/fuzz/harness.hpp"

namespace larder::fuzz {
namespace {

using upstream::ReplyParser;

struct Parsed {
  std::vector<std::string> replies;  // encoded again
  std::vector<size_t> ends;
  bool is_malformed = false;

  bool operator==(const Parsed&) const = default;
};

std::string encode(reply::Value value) {
  resp::Output output;
  output.resp3 = true;
  std::move(value).write_to(output);
  return std::string(output.next_unsent(output.position()));
}

Parsed parse(std::string_view input, size_t piece_size, const ReplyParser::Limits& limits) {
  Parsed parsed;
  size_t memory = 0;
  {
    ReplyParser parser(memory, limits);
    for (size_t start = 0; start < input.size() && !parsed.is_malformed;) {
      std::string_view piece = input.substr(start, piece_size);
      const size_t end = start + piece.size();
      reply::Value value;
      const ReplyParser::Outcome outcome = parser.next(piece, value);
      start = end - piece.size();
      parsed.is_malformed = outcome == ReplyParser::Outcome::kMalformed;
      require(memory <= limits.memory, "a reply holds more than its limit");
      if (outcome != ReplyParser::Outcome::kReply) continue;
      require(memory == 0, "a finished reply is still counted");
      parsed.replies.push_back(encode(std::move(value)));
      parsed.ends.push_back(start);
    }
  }
  require(memory == 0, "a parser has left its count behind");
  return parsed;
}

}  // namespace

std::vector<std::string> seeds() {
  return {"1+OK\r\n-ERR no\r\n:-12\r\n$3\r\nabc\r\n$0\r\n\r\n$-1\r\n*-1\r\n*0\r\n",
          "2_\r\n#t\r\n,1.5\r\n(123\r\n=7\r\ntxt:abc\r\n!3\r\nERR\r\n",
          "3%2\r\n+a\r\n~1\r\n:1\r\n+b\r\n*2\r\n*1\r\n*1\r\n*1\r\n_\r\n:2\r\n+next\r\n",
          "4>2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n",
          "5*2\r\n|1\r\n+a\r\n$20\r\n01234567890123456789\r\n:1\r\n:2\r\n|0\r\n+next\r\n"};
}

void run(std::string_view input) {
  const size_t piece_size = take<uint8_t>(input) % 16 + 1;
  const ReplyParser::Limits roomy{.memory = 1 << 18};
  const Parsed whole = parse(input, input.size(), roomy);
  require(parse(input, piece_size, roomy) == whole, "cutting the bytes changes the replies");

  const Parsed tight = parse(input, piece_size, {.string = 16, .memory = 512, .depth = 3});
  for (size_t i = 0; i < std::min(tight.ends.size(), whole.ends.size()); ++i) {
    require(tight.ends[i] == whole.ends[i], "a skipped reply ends elsewhere");
    require(
        tight.replies[i] == whole.replies[i] || tight.replies[i].starts_with("-ERR the command"),
        "a limit has changed a reply into another");
  }
  require(tight.is_malformed || whole.is_malformed || tight.ends == whole.ends,
          "a skipped reply has swallowed another");
}

}  // namespace larder::fuzz
