// Sessions in a database that has a real redis-server as its upstream.
#include <fstream>
#include <list>

#include "tests/client/session/owner.hpp"

namespace larder::test {
namespace {

class SessionNearCache : public testing::TestWithParam<const char*> {
 protected:
  SessionNearCache() {
    require(wait_until([&] { return contains(daemon_.info("upstream_db0"), "link=up"); }), "link");
    owner_.connect();
  }

  // A long max-stale lets a test stop the server without the link being given up.
  std::string write_config() const {
    require(wait_until([&] { return access(server_socket().c_str(), F_OK) == 0; }), "no server");
    std::ofstream(scratch_ / "larder.toml")
        << "[[upstream]]\ndatabase = 0\nmax-stale = \"60s\"\nmode = \"" << GetParam()
        << "\"\nurl = \"unix://" << server_socket() << "\"\n";
    return scratch_ / "larder.toml";
  }
  std::string server_socket() const { return scratch_ / "redis.sock"; }

  // What redis-cli prints.
  std::string on_server(Flags words) const {
    words.insert(words.begin(), {"redis-cli", "-s", server_socket()});
    const std::string output = scratch_ / "output";
    std::remove(output.c_str());
    require(Process::spawn(words, output).wait() == 0, "redis-cli");
    return read_file(output);
  }
  int64_t link_count(const std::string& field) const {
    const std::string fields = daemon_.info("upstream_db0");
    return std::stoll(fields.substr(fields.find(',' + field + '=') + field.size() + 2));
  }

  Scratch scratch_ = Scratch::on_disk();
  Process server_ = Process::spawn({"redis-server", "--port", "0", "--unixsocket", server_socket(),
                                    "--dir", scratch_.path(), "--save", ""},
                                   scratch_ / "redis.log");
  Daemon daemon_{
      {"--config", write_config(), "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru"}};
  SessionOwner owner_{daemon_.socket()};
};

INSTANTIATE_TEST_SUITE_P(Modes, SessionNearCache, testing::Values("copies", "transparent"));

TEST_P(SessionNearCache, MissesOverlapAndHoldUpNothingElse) {
  on_server({"eval", "for i = 0, 2999, 2 do redis.call('set', 'k' .. i, 'v' .. i) end", "0"});
  server_.pause();
  Tags tags;
  for (int i = 0; i < 200; ++i) tags.push_back(owner_.started(owner_.get(numbered("k", i))));
  const auto ttl = owner_.started(larder_ttl(owner_.client(), "k0", 2, nullptr));
  EXPECT_EQ(owner_.ping(), LARDER_OK);
  EXPECT_EQ(link_count("fetches"), 200);
  // These are more than the daemon fetches at a time.
  for (int i = 200; i < 3000; ++i) tags.push_back(owner_.started(owner_.get(numbered("k", i))));
  EXPECT_TRUE(owner_.falls_quiet());
  EXPECT_TRUE(owner_.is_under_way(tags.front()));
  server_.resume();
  for (int i = 0; i < 3000; ++i) {
    const Done done = owner_.await(tags[i]);
    ASSERT_EQ(done.status, i % 2 == 0 ? LARDER_OK : LARDER_MISS) << done.message;
    ASSERT_EQ(done.value, i % 2 == 0 ? numbered("v", i) : "");
  }
  EXPECT_EQ(owner_.await(ttl).integer, LARDER_NO_TTL);
  EXPECT_EQ(owner_.get("k0"), LARDER_BUFFER_TOO_SMALL) << "the copy is read locally";
}

TEST_P(SessionNearCache, TheModeIsKnownToSessionsAndThreads) {
  const larder_upstream expected = std::string_view(GetParam()) == "copies"
                                       ? LARDER_UPSTREAM_COPIES
                                       : LARDER_UPSTREAM_TRANSPARENT;
  EXPECT_EQ(owner_.await(owner_.started(larder_upstream_mode(owner_.client(), nullptr))).integer,
            expected);
  for (const int database : {0, 1}) {
    const Handle client = daemon_.connect(database);
    auto mode = static_cast<larder_upstream>(3);
    ASSERT_EQ(larder_upstream_mode(client.get(), &mode), LARDER_OK);
    EXPECT_EQ(mode, database == 0 ? expected : LARDER_UPSTREAM_NONE);
  }
}

// The misses have no reply yet, so the daemon must say by itself that the queue has room again.
TEST_P(SessionNearCache, MissesThatFillTheQueueHoldUpNothingElse) {
  server_.pause();
  daemon_.process().pause();
  for (int i = 0; i < 200; ++i) owner_.started(owner_.get(numbered(std::string(4000, 'k'), i)));
  const auto ping = owner_.started(larder_ping(owner_.client()));
  ASSERT_TRUE(owner_.falls_quiet());
  daemon_.process().resume();
  EXPECT_EQ(owner_.await(ping).status, LARDER_OK);
}

TEST_P(SessionNearCache, WritesArePipelinedInOrder) {
  owner_.finish(owner_.set("n", "0"));
  const int64_t forwarded = link_count("forwarded");
  server_.pause();
  std::map<SessionOwner::Tag, int64_t> counts;
  for (int i = 1; i <= 50; ++i) counts[owner_.started(owner_.incr("n"))] = i;
  EXPECT_TRUE(owner_.run_until([&] { return link_count("forwarded") == forwarded + 50; }));
  // A command may take another connection to the server, so it waits for those writes.
  counts[owner_.started(owner_.command({"incr", "n"}))] = 51;
  EXPECT_TRUE(owner_.falls_quiet());
  EXPECT_EQ(link_count("forwarded"), forwarded + 50);
  for (int64_t base = 1000; base <= 100'000; base += 1000) {
    owner_.started(owner_.set("n", std::to_string(base)));
    owner_.started(owner_.get(numbered("absent", base)));
    counts[owner_.started(owner_.incr("n"))] = base + 1;
    counts[owner_.started(owner_.command({"incr", "n"}))] = base + 2;
    counts[owner_.started(owner_.incr("n", LARDER_IF_PRESENT))] = base + 3;
    owner_.started(owner_.set("n", patterned(base)));
    owner_.started(larder_del(owner_.client(), "n", 1));
    counts[owner_.started(owner_.incr("n"))] = 1;
  }
  server_.resume();
  for (const auto& [tag, count] : counts) ASSERT_EQ(owner_.await(tag).integer, count) << tag;
  EXPECT_EQ(on_server({"get", "n"}), "1\n");

  for (int i = 0; i < 100; ++i) ASSERT_EQ(owner_.incr("n", LARDER_POST), LARDER_OK);
  EXPECT_EQ(owner_.finish(owner_.sync()).status, LARDER_OK);
  EXPECT_EQ(owner_.finish(owner_.get("n")).value, "101");
}

TEST_P(SessionNearCache, PostsReachTheServerThoughTheSessionIsClosed) {
  server_.pause();
  for (int i = 0; i < 2000; ++i) ASSERT_EQ(owner_.incr("n", LARDER_POST), LARDER_OK);
  owner_.started(owner_.get("absent"));
  owner_.close();
  server_.resume();
  EXPECT_TRUE(wait_until([&] { return on_server({"get", "n"}) == "2000\n"; }));
}

TEST_P(SessionNearCache, LongValuesAndOtherReads) {
  std::map<SessionOwner::Tag, size_t> reads;
  const std::array<size_t, 5> sizes{0, 61'440, 61'441, 300'000, 5 << 20};
  for (const size_t size : sizes) owner_.started(owner_.set(numbered("k", size), patterned(size)));
  owner_.finish(owner_.set("ranged", patterned(300'000)));
  for (const size_t size : sizes) reads[owner_.started(owner_.get(numbered("k", size)))] = size;
  for (const auto& [tag, size] : reads) {
    const Done done = owner_.await(tag);
    EXPECT_EQ(done.status, LARDER_OK) << done.message;
    EXPECT_TRUE(done.value == patterned(size)) << size;
  }
  std::array<char, 10> buffer{};
  const Done part = owner_.finish(larder_get_range(owner_.client(), "ranged", 6, 200'000,
                                                   buffer.data(), buffer.size(), nullptr, nullptr));
  EXPECT_EQ(part.value, patterned(300'000).substr(200'000, 10));
  EXPECT_EQ(part.integer, 300'000);
  EXPECT_TRUE(
      owner_.finish(larder_getdel(owner_.client(), "ranged", 6, nullptr, 0, nullptr)).value ==
      patterned(300'000));

  on_server({"mset", "a", "1", "c", "3"});
  on_server({"hset", "h", "f", "v"});
  std::array<larder_read, 3> many{};
  for (size_t i = 0; i < many.size(); ++i) {
    many[i].key = &"abc"[i];
    many[i].key_len = 1;
  }
  EXPECT_EQ(owner_.finish(larder_get_many(owner_.client(), many.data(), 3)).reply, "[1 nil 3]");
  const Done field =
      owner_.finish(larder_hget(owner_.client(), "h", 1, "f", 1, 0, nullptr, 0, nullptr));
  const bool has_hashes = std::string_view(GetParam()) == "transparent";
  EXPECT_EQ(field.status, has_hashes ? LARDER_OK : LARDER_COMMAND_FAILED) << field.message;
  EXPECT_EQ(field.reply, has_hashes ? "v" : "");
}

TEST_P(SessionNearCache, Leases) {
  on_server({"set", "there", "upstream"});
  EXPECT_EQ(owner_.await(owner_.ask("there").tag).value, "upstream");

  std::vector<std::pair<uint64_t, SessionOwner::Tag>> tasks;
  for (int i = 0; i < 20; ++i) {
    const uint64_t lease = owner_.hold(numbered("k", i));
    tasks.emplace_back(lease, owner_.ask(numbered("k", i)).tag);
  }
  for (const auto& [lease, waiter] : tasks) owner_.started(owner_.fulfil(lease, "computed"));
  for (const auto& [lease, waiter] : tasks) EXPECT_EQ(owner_.await(waiter).value, "computed");
  EXPECT_EQ(on_server({"get", "k19"}), "computed\n");

  const uint64_t voided = owner_.hold("voided");
  const auto waiter = owner_.ask("voided");
  on_server({"set", "voided", "newer"});
  EXPECT_EQ(owner_.await(waiter.tag).value, "newer");
  EXPECT_EQ(owner_.finish(owner_.fulfil(voided, "older")).status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(on_server({"get", "voided"}), "newer\n");

  // The server has yet to answer the delete when the value comes.
  const uint64_t deleted = owner_.hold("deleted");
  server_.pause();
  owner_.started(larder_del(owner_.client(), "deleted", 7));
  const auto fulfilled = owner_.started(owner_.fulfil(deleted, "older"));
  EXPECT_TRUE(owner_.falls_quiet());
  server_.resume();
  EXPECT_EQ(owner_.await(fulfilled).status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(on_server({"exists", "deleted"}), "0\n");
}

TEST_P(SessionNearCache, EachRequestFailsWhenTheServerDies) {
  owner_.finish(owner_.incr("n"));
  const int64_t forwarded = link_count("forwarded");
  server_.pause();
  const auto write = owner_.started(owner_.incr("n"));
  const auto read = owner_.started(owner_.get("k"));
  ASSERT_TRUE(owner_.run_until([&] { return link_count("forwarded") > forwarded; }));
  server_.kill();
  EXPECT_EQ(owner_.await(write).status, LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(owner_.await(read).status, LARDER_UNAVAILABLE);
}

TEST_P(SessionNearCache, AValueFromBeforeAClearDoesNotFollowItToTheServer) {
  const uint64_t lease = owner_.hold("k");
  server_.pause();
  const auto clear = owner_.started(larder_clear(owner_.client(), 0));
  const auto fulfil = owner_.started(owner_.fulfil(lease, "stale"));
  EXPECT_TRUE(owner_.falls_quiet());
  server_.resume();
  EXPECT_EQ(owner_.await(clear).status, LARDER_OK);
  EXPECT_EQ(owner_.await(fulfil).status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(on_server({"exists", "k"}), "0\n");
}

// Each has room for the longest value, and four of those are the whole transfer budget.
TEST_P(SessionNearCache, GetexAtASlowServerHoldsUpNoOtherClient) {
  const int64_t forwarded = link_count("forwarded");
  std::list<SessionOwner> others;
  for (int i = 0; i < 4; ++i) others.emplace_back(daemon_.socket()).connect();
  server_.pause();
  for (SessionOwner& other : others) other.started(other.getex("k"));
  ASSERT_TRUE(wait_until([&] { return link_count("forwarded") == forwarded + 4; }));
  uint64_t cursor = 0;
  const larder_status survey =
      larder_survey(owner_.client(), &cursor, nullptr, 0, 10, nullptr, nullptr);
  EXPECT_EQ(owner_.finish(survey).status, LARDER_OK);
  server_.resume();
}

}  // namespace
}  // namespace larder::test
