// The input is a Scene, and then the bytes that a Redis client sends.
#include <charconv>

#include "daemon/resp/hub.hpp"
#include "daemon/resp/session.hpp"
#include "shm/random.hpp"
#include "tests/fuzz/harness.hpp"

namespace larder::fuzz {
namespace {

using resp::Parser;
using Pieces = std::vector<std::string_view>;

struct Scene {
  uint8_t policy;
  uint8_t password;  // odd: one is required
  uint8_t longest_piece;
  uint8_t cutting_seed;
};

Pieces cut(std::string_view bytes, const Scene& scene) {
  shm::Random random(scene.cutting_seed);
  Pieces pieces;
  for (; !bytes.empty(); bytes.remove_prefix(pieces.back().size())) {
    pieces.push_back(bytes.substr(0, 1 + random.below(1 + scene.longest_piece)));
  }
  return pieces;
}

struct Parsed {
  std::vector<std::vector<std::string>> requests;
  std::string problem;

  bool operator==(const Parsed&) const = default;
};

Parsed parse(const Pieces& pieces, bool trusted) {
  Parser parser;
  Parsed parsed;
  for (const std::string_view piece : pieces) {
    parser.feed(piece);
    Parser::Outcome outcome{};
    while ((outcome = parser.next(trusted)) == Parser::Outcome::kRequest) {
      parsed.requests.emplace_back(parser.request().begin(), parser.request().end());
    }
    if (outcome == Parser::Outcome::kMalformed) break;
  }
  parsed.problem = parser.problem();
  return parsed;
}

// Whatever a client sent, none of it may pass for protocol on the way back.
void require_whole_replies(std::string_view bytes) {
  int64_t elements_owed = 0;
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, bytes.find_first_of("\r\n"));
    require(!line.empty(), "a reply has a blank line");
    int64_t size = -1;
    std::from_chars(line.begin() + 1, line.end(), size);
    size_t end = line.size();
    if (elements_owed > 0) --elements_owed;
    switch (line[0]) {
      case '$':
      case '=': end += size < 0 ? 0 : 2 + size; break;
      case '%': elements_owed += 2 * size; break;
      case '*':
      case '~':
      case '>': elements_owed += std::max<int64_t>(size, 0); break;
      default:
        require(std::string_view("+-:_#,(").find(line[0]) != line.npos, "a reply has no type");
    }
    require(end < bytes.size() && bytes.substr(end, 2) == "\r\n", "a reply does not end in CRLF");
    bytes.remove_prefix(end + 2);
  }
  require(elements_owed == 0, "a reply lacks elements");
}

class Peer final : public resp::Session {
 public:
  using Session::Session;

  void converse(std::string_view bytes) {
    receive(bytes);
    do {
      work();
      std::string replies;
      for (; !sendable().empty(); mark_sent(sendable().size())) replies += sendable();
      require_whole_replies(replies);
    } while (can_work());
    require(is_idle(), "a request is never answered");
  }

 private:
  void wake() override {}
  resp::SocketState socket_state() const override { return {}; }
};

std::string as_arrays(std::string_view inline_commands) {
  resp::Output out;
  for (const auto& words : parse({inline_commands}, true).requests) out.bulks(words);
  return std::string(out.next_unsent(out.position()));
}

constexpr std::array kScripts = {
    "set k 1 nx get px 5\nset k 2 ifeq 1 keepttl\ngetex k exat 1800000000\ngetdel k\n",
    "setnx k 1\nsetex k 9 2\npsetex k 9 3\ngetset k 4\ndelifeq k 4\nmsetnx k 1 l 2\nmget k l m\n",
    "incr a\ndecr a\nincrby a 9223372036854775807\ndecrby a -1\nincrbyfloat b 1.5e3\n",
    "append a xyz\nsetrange a 5000 x\ngetrange a -9 4200\nstrlen a\nget a\n",
    "setrange k 300000 x\ncopy k l\ncopy k m db 1 replace\nrename k n\nmove l 2\nrenamenx a b\n",
    "expire a 9 nx\npexpire a 1 lt\nexpireat b 1 gt\nttl a\npexpiretime a\npersist a\n",
    "keys [a-c]*\nscan 0 match ? count 1 type string\nrandomkey\ntype a\ntouch a\nexists a b\n",
    "object freq a\nobject idletime a\nobject encoding a\nmemory usage a samples 0\nunlink a b\n",
    "watch a\nmulti\nincr a\nkeys *\nsubscribe c\nexec\nreset\nmulti\nnothing\ndiscard\nunwatch\n",
    "hello 3 setname n\nsubscribe c\npsubscribe *\npublish c m\ndel a\npubsub numsub c\n",
    "ssubscribe c\nping\nsunsubscribe\nspublish c m\npubsub channels *\npunsubscribe\n",
    "client reply skip\nclient id\nclient setinfo lib-name x\nclient list\nclient help\nquit\n",
    "hello 3\nclient tracking on optin noloop\nclient caching yes\nmget a b\ndel a\nflushdb\n",
    "hello 3\nclient tracking on bcast prefix a prefix bc\nincr a\nclient trackinginfo\nhello 2\n",
    "client no-evict on\nclient no-touch on\nclient getredir\nclient kill id 2 skipme no\n",
    "select 1\nswapdb 0 1\ndbsize\nflushdb async\nflushall\nsave\nbgsave\nlastsave\ninfo all\n",
    "config get h*\nconfig set hz 5\ncommand info get\ncommand getkeys mset a 1\nfunction flush\n",
    "multi\nset c 1 px 9\nflushdb\nswapdb 0 1\npersist a\ndel a b\nscan 0\nrandomkey\nexec\n",
    "eval \"redis.call('incr', KEYS[1]) return {redis.pcall('mget', 'a'), 1.5, true}\" 1 a\n",
    "multi\neval \"redis.call('del', 'a', 'b') while true do end\" 0\nincr a\nexec\n",
    "script load 'return cjson.decode(cjson.encode(ARGV))'\nscript exists x\nscript flush\n",
    "eval \"return string.gsub(ARGV[1], '(%w+)', '%1%1'):format(bit.tohex(7))\" 0 'a b'\n",
    "slowlog get 2\nslowlog reset\nevalsha_ro 0 0\ninfo commandstats\n",
    "hset h f 1 g 2\nhsetnx h i 3\nhincrby h f 2\nhincrbyfloat h g .5\nhmget h f x\nhdel h f\n",
    "hmset h f v\nhgetall h\nhkeys h\nhvals h\nhstrlen h f\nhscan h 0 match f*\nhlen h\nget h\n",
    "hset h f v\nwithdeadline hscan h 0 count 5\nwithdeadline llen h\nwithdeadline get h\n",
    "hello 3\nhset h f v\nhrandfield h -3 withvalues\nhexists h f\nhget h f\nrename h a\ntype a\n",
    "sadd s 3 1 x\nsmove s t 1\nsunionstore u s t\nsinter s u\nsdiff u s\nsintercard 2 s u\n",
    "sadd s 1 2 3\nspop s 2\nsrandmember s 5\nsmismember s 1\nsscan s 0\nsmembers s\nsrem s 1\n",
    "zadd z gt ch 1 a 2 b inf c\nzincrby z -1 a\nzrange z (0 +inf byscore limit 0 2 withscores\n",
    "zadd z 0 a 0 b\nzrangestore y z + [a bylex rev\nzlexcount z - +\nzremrangebylex z (a +\n",
    "zadd z 1 a\nsadd s a\nzunionstore y 2 z s weights 2 3 aggregate max\nzdiff 2 y z\n",
    "hello 3\nzadd z 1 a 2 b 3 c\nzrevrank z a\nzpopmin z 1\nzmpop 2 y z max count 2\nzscan z 0\n",
    "zadd z 1 a 2 b\nzinter 1 z\nzcount z 1 2\nzmscore z a\nzrandmember z\nzremrangebyrank z 0 0\n",
    "rpush l a b a\nlinsert l after a c\nlset l -1 d\nlpos l a rank -1 count 0\nlrem l -1 a\n",
    "lpush l a b c\nlmove l m left right\nrpoplpush l l\nlmpop 2 l m left\nrpop l 2\nlindex m 0\n",
    "multi\nrpush l a b c\ncopy l m\nswapdb 0 1\nselect 1\nltrim l 1 -1\nlrange m 0 -1\nexec\n",
    "eval \"for i = 1, 600 do redis.call('zadd', 'z', i % 7, i) end\" 0\nzpopmax z 500\n",
    "echo \"\\x41\\r\\n\" \r\n\r\nset 'it\\'s' \"\"\r\n",
};

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const char* script : kScripts) {
    const auto number = static_cast<char>(inputs.size() / 2);
    const std::string commands = std::string("auth secret\nmset a 1 b 2\n") + script;
    for (const std::string& bytes : {commands, as_arrays(commands)}) {
      inputs.push_back(std::string(sizeof(Scene), number) + bytes);
    }
  }
  return inputs;
}

void run(std::string_view input) {
  const auto scene = take<Scene>(input);
  const bool trusted = scene.password % 2 == 0;
  const Pieces pieces = cut(input, scene);
  require(parse(pieces, trusted) == parse({input}, trusted), "cutting has changed the requests");

  Cache cache(scene.policy);
  config::Settings& settings = cache.settings();
  settings.requirepass = trusted ? "" : "secret";
  settings.notify_keyspace_events = "AKEn";
  {
    resp::Hub hub(cache.commands());
    const auto bystander = std::make_shared<Peer>(hub);
    bystander->converse("auth secret\nhello 3\nclient tracking on\nget b\nwatch a\npsubscribe *\n");
    const auto client = std::make_shared<Peer>(hub);
    for (const std::string_view piece : pieces) client->converse(piece);
    bystander->converse("multi\nget a\nexec\n");
  }
  cache.audit();
}

}  // namespace larder::fuzz
