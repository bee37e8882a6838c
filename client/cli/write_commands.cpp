#include <limits>

#include "client/cli/command.hpp"

namespace larder::cli {
namespace {

Action set(Arguments& args) {
  const std::string_view key = args.word("key");
  const std::string_view value = args.value();
  Expiry expiry;
  SetOptions options;
  int expiries = 0;
  int conditions = 0;
  while (args.more()) {
    if (const auto given = args.accept_expiry()) {
      expiry = *given;
      ++expiries;
    } else if (args.accept("keepttl")) {
      options.keep_ttl = true;
      ++expiries;
    } else if (args.accept("nx")) {
      options.if_absent = true;
      ++conditions;
    } else if (args.accept("xx")) {
      options.if_present = true;
      ++conditions;
    } else if (args.accept("ifeq")) {
      options.if_equal = args.word("value to compare with");
      ++conditions;
    } else {
      args.expect_end();
    }
  }
  if (expiries > 1) args.fail("give only one of EX, PX, EXAT, PXAT and KEEPTTL");
  if (conditions > 1) args.fail("give only one of NX, XX and IFEQ");
  return [=](const Context& c) { return c.print_ok(c.writer().set(key, value, expiry, options)); };
}

template <Unit kUnit>
Action setex(Arguments& args) {
  const std::string_view key = args.word("key");
  const Expiry expiry = args.positive_time(kUnit);
  const std::string_view value = args.value();
  return [=](const Context& c) { return c.print_ok(c.writer().set(key, value, expiry)); };
}

Action setnx(Arguments& args) {
  const std::string_view key = args.word("key");
  const std::string_view value = args.value();
  return [=](const Context& c) {
    return c.print_flag(c.writer().set(key, value, {}, {.if_absent = true}));
  };
}

Action mset(Arguments& args) {
  std::vector<KeyValue> entries;
  do {
    entries.push_back({args.word("key"), args.word("value")});
  } while (args.more());
  return [=](const Context& c) { return c.print_ok(c.writer().set_many(entries)); };
}

Action del_matching(Arguments& args) {
  return [pattern = args.word("pattern")](const Context& c) -> Outcome {
    if (c.post) return {kUsage, "del --match gives an answer, so it cannot take --post"};
    const Answer<uint64_t> deleted = c.client.del_matching(pattern);
    if (deleted) c.out.number(static_cast<int64_t>(*deleted));
    return outcome_of_command(deleted);
  };
}

Action del(Arguments& args) {
  if (args.accept("--match")) return del_matching(args);
  const std::vector<std::string_view> keys = args.keys();
  // These are refused, and not taken for the option, or the keys that a script passes to del could
  // be made to delete every key.
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].starts_with("--match=") || (keys[i] == "--match" && i + 1 < keys.size())) {
      args.fail("write del --match GLOB, with no keys; to delete a key of that name, use call del");
    }
  }
  return [keys](const Context& c) {
    return c.print_count(keys, [&](std::string_view key) { return c.writer().del(key); });
  };
}

Action delifeq(Arguments& args) {
  const std::string_view key = args.word("key");
  const std::string_view expected = args.value();
  return [=](const Context& c) { return c.print_flag(c.writer().del_if_equal(key, expected)); };
}

Action getdel(Arguments& args) {
  return [key = args.word("key")](const Context& c) { return c.print_value(c.client.getdel(key)); };
}

Action add(Arguments& args, std::string_view key, int64_t by) {
  IncrOptions options;
  bool with_deadline = false;
  int expiries = 0;
  while (args.more()) {
    if (const auto given = args.accept_expiry()) {
      options.expiry_if_new = *given;
      ++expiries;
    } else if (args.accept("xx")) {
      options.if_present = true;
    } else if (args.accept("withdeadline")) {
      with_deadline = true;
    } else {
      args.expect_end();
    }
  }
  if (expiries > 1) args.fail("give only one of EX, PX, EXAT and PXAT");
  return [=](const Context& c) -> Status {
    if (c.post) return c.writer().incr(key, by, options);
    const auto counter = c.client.incr(key, by, options);
    if (!counter) return c.print_ok(counter);
    c.out.number(counter->value);
    const std::optional<Deadline> deadline = counter->deadline;
    if (with_deadline) c.out.number(deadline ? deadline->time_since_epoch().count() : -1);
    return {};
  };
}

template <int kSign>
Action add_one(Arguments& args) {
  return add(args, args.word("key"), kSign);
}

template <int kSign>
Action add_amount(Arguments& args) {
  const std::string_view key = args.word("key");
  const int64_t amount = args.integer("amount");
  if (kSign < 0 && amount == std::numeric_limits<int64_t>::min()) {
    args.fail("the amount has no opposite within 64 bits");
    return {};
  }
  return add(args, key, kSign * amount);
}

template <Status (Writer::*kClear)() const>
Action flush(Arguments& args) {
  if (!args.accept("async")) args.accept("sync");  // Redis's words, which change nothing here
  return [](const Context& c) { return c.print_ok((c.writer().*kClear)()); };
}

Action dropcopies(Arguments&) {
  return [](const Context& c) {
    Outcome outcome = outcome_of_command(c.client.command({"dropcopies"}));
    if (outcome) c.out.line("OK");
    return outcome;
  };
}

}  // namespace

std::vector<Command> write_commands() {
  return {
      {"set", "KEY VALUE [EXPIRY|KEEPTTL] [NX|XX|IFEQ OLD]", "Store a value", set, kPostable},
      {"setex", "KEY SECONDS VALUE", "Store a value with a TTL", setex<Unit::kSeconds>, kPostable},
      {"psetex", "KEY MS VALUE", "Store a value with a TTL", setex<Unit::kMilliseconds>, kPostable},
      {"setnx", "KEY VALUE", "Store a value if the key is absent", setnx, kPostable},
      {"mset", "KEY VALUE [KEY VALUE]...", "Store all of the values, or none", mset, kPostable},
      {"del", "KEY... | --match GLOB", "Delete keys, and count them", del, kPostable},
      {"delifeq", "KEY VALUE", "Delete a key if it holds the value", delifeq, kPostable},
      {"getdel", "KEY", "Print a value and delete it", getdel},
      {"incr", "KEY [EXPIRY] [XX] [WITHDEADLINE]", "Add 1; EXPIRY is for a new counter", add_one<1>,
       kPostable},
      {"decr", "KEY [EXPIRY] [XX] [WITHDEADLINE]", "Subtract 1", add_one<-1>, kPostable},
      {"incrby", "KEY N [EXPIRY] [XX] [WITHDEADLINE]", "Add N", add_amount<1>, kPostable},
      {"decrby", "KEY N [EXPIRY] [XX] [WITHDEADLINE]", "Subtract N", add_amount<-1>, kPostable},
      {"flushdb", "", "Empty the database", flush<&Writer::clear>, kPostable},
      {"flushall", "", "Empty every database", flush<&Writer::clear_all>, kPostable},
      {"dropcopies", "", "Drop this host's copies of the upstream's keys", dropcopies},
  };
}

}  // namespace larder::cli
