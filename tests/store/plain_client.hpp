// A client with no front, which keeps its last reply.
#pragma once

#include "daemon/commands/commands.hpp"

namespace larder::unit {

// A reply as one line: its values with spaces between them, and "*N" before an array's.
class ReplyText final : public reply::Buffer {
 public:
  void status(std::string_view text) override { bulk(text); }
  void counted_error(std::string_view text) override { bulk("-" + std::string(text)); }
  void integer(int64_t value) override { bulk(std::to_string(value)); }
  void bulk(std::string_view bytes) override { line.append(line.empty() ? "" : " ").append(bytes); }
  void null() override { bulk("nil"); }
  void array(size_t size) override { bulk("*" + std::to_string(size)); }
  bool has_room(size_t /*size*/) override { return true; }
  size_t position() const override { return line.size(); }
  void rewind(size_t position) override { line.resize(position); }

  std::string line;
};

class PlainClient : public commands::Client {
 public:
  using Command = std::vector<std::string>;

  explicit PlainClient(commands::Commands& commands)
      : Client(commands, text_, "test"), commands_(commands) {
    text_.on_error = [this](std::string_view error) { count_error(error); };
  }

  // One turn of a Redis command. False if it is unfinished.
  bool execute(const Command& command) {
    if (!progress().under_way()) text_.line.clear();
    const std::vector<std::string_view> words(command.begin(), command.end());
    return commands_.execute(*this, {.op = shm::Op::kCommand, .words = words});
  }
  // Within Commands::transact(), as EXEC does it.
  void execute_nested(const Command& command) {
    text_.line.clear();
    const std::vector<std::string_view> words(command.begin(), command.end());
    commands_.time_for_reads.emplace(commands_.engine().clock(), INT32_MAX);
    commands_.run_command(*this, *commands_.table().find(words), words, text_);
  }
  const std::string& reply_text() const { return text_.line; }

  void complete(const commands::Reply& reply) override { status = reply.status; }
  shm::Status status = shm::Status::kOk;  // of the last record

 private:
  std::string objection(const commands::Command& /*command*/) const override { return {}; }
  void on_late_reply(reply::Value reply) override { std::move(reply).write_to(text_); }

  commands::Commands& commands_;
  ReplyText text_;
};

}  // namespace larder::unit
