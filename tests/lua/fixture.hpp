// An interpreter with a fake host and a fake clock. What scripts give is compared with Redis in
// tests/lua/test_differential.py; these tests cover what that cannot reach.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "daemon/lua/interpreter.hpp"

namespace larder::lua {

// Time passes only when it is read, so a limit is a number of checks and no test waits for it.
class SteppingClock final : public store::Clock {
 public:
  int64_t unix_ms() const override { return 0; }
  int64_t monotonic_us() const override { return now_us += step_us; }

  mutable int64_t now_us = 0;
  int64_t step_us = 1;
};

// Renders a reply as RESP3's markers and values, with spaces between them.
class TextWriter final : public reply::Writer {
 public:
  void status(std::string_view line) override { add("+", line); }
  void counted_error(std::string_view line) override { add("-", line); }
  void integer(int64_t value) override { add(":", std::to_string(value)); }
  void bulk(std::string_view bytes) override { add("$", bytes); }
  void null() override { add("_", ""); }
  void boolean(bool value) override { add("#", value ? "t" : "f"); }
  void real(std::string_view digits) override { add(",", digits); }
  void big_number(std::string_view digits) override { add("(", digits); }
  void verbatim(std::string_view lines, std::string_view format) override {
    add("=" + std::string(format) + ":", lines);
  }
  void array(size_t size) override { add("*", std::to_string(size), size); }
  void set(size_t size) override { add("~", std::to_string(size), size); }
  void map(size_t pairs) override { add("%", std::to_string(pairs), 2 * pairs); }
  bool has_room(size_t size) override { return written.size() + size <= room; }

  std::string written;
  size_t room = SIZE_MAX;
  int64_t values_owed = 1;

 private:
  void add(std::string_view marker, std::string_view value, size_t elements = 0) {
    if (!written.empty()) written += ' ';
    written.append(marker).append(value);
    values_owed += static_cast<int64_t>(elements) - 1;
  }
};

class FakeHost final : public Host {
 public:
  void call(Words words, reply::Writer& out) override {
    ++calls;
    answer(words, out);
  }
  size_t memory() const override { return taken; }

  std::function<void(Words, reply::Writer&)> answer = [](Words words, reply::Writer& out) {
    out.bulks(words);
  };
  size_t taken = 0;
  int calls = 0;
};

class LuaTest : public testing::Test {
 protected:
  static constexpr Limits kAmple = {.time_us = 1'000'000'000, .memory = 64 << 20};

  // The reply, or the error of a script that does not compile or is stopped.
  std::string run(std::string_view source, const std::vector<std::string_view>& keys = {},
                  const std::vector<std::string_view>& arguments = {}) {
    const auto script = lua.load(source, Interpreter::Origin::kEval, kAmple);
    if (!script) return script.error().message;
    TextWriter out;
    out.room = reply_room;
    out.on_error = [this](std::string_view) { ++errors_to_count; };
    if (auto stop = lua.run(**script, keys, arguments, host, limits, out)) return *stop;
    EXPECT_TRUE(out.values_owed == 0 || !out.has_room(0)) << "a malformed reply from " << source;
    return out.written;
  }

  void expect_in_reply(std::string_view part, std::string_view source) {
    const std::string reply = run(source);
    EXPECT_NE(reply.find(part), std::string::npos) << source << "\ngave " << reply.substr(0, 300);
  }

  SteppingClock clock;
  FakeHost host;
  Interpreter lua{clock};
  Limits limits = kAmple;
  size_t reply_room = SIZE_MAX;
  int errors_to_count = 0;
};

}  // namespace larder::lua
