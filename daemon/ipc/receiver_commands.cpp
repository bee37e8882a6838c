// Redis commands that come through a channel, from a linked client.
#include <fmt/format.h>

#include "daemon/ipc/receiver.hpp"

namespace larder::ipc {
namespace {

using commands::Command;
using commands::Reply;
using shm::Status;

bool only_reads_keys(const Command* command) {
  return command != nullptr && command->has(Command::kReads) && !command->has(Command::kWrites);
}

}  // namespace

// False if they are malformed.
bool Receiver::take_words(commands::Request& request) {
  std::vector<std::string_view>& words = shared_.words;
  words.clear();
  std::string_view rest = request.value;
  while (words.size() < shm::kMaxCommandWords) {
    const std::optional<std::string_view> word = commands::take_from_list(rest);
    if (!word) break;
    words.push_back(*word);
  }
  request.words = words;
  database = request.key.database;
  return !words.empty() && rest.empty();
}

bool Receiver::execute_command(commands::Request& request) {
  std::vector<std::string_view>& words = shared_.words;
  if (!take_words(request)) {
    complete(commands::failure(Status::kInvalidArgument,
                               "the command is malformed, or has over 1,048,576 words"));
    return true;
  }
  if (rights_ == Rights::kReadOnly && !only_reads_keys(shared_.commands.table().find(words))) {
    complete(commands::failure(Status::kPermissionDenied, kOnlyReading));
    return true;
  }
  const uint64_t applied_before = shared_.commands.applied_transactions();
  const bool finished = shared_.commands.execute(*this, request);
  if (finished && awaited_ && !awaits_reply()) {
    complete_command(shared_.commands.applied_transactions() != applied_before);
  }
  words.clear();
  release_spare(words);
  return finished;
}

std::string Receiver::objection(const Command& command) const {
  // Each request names its own database, so SELECT would say OK and have no effect.
  if (command.name == "select") {
    return "ERR 'select' is for Redis clients alone; open a client on that database";
  }
  // The daemon never learns that a call has timed out, so a blocking pop could take an
  // element that nobody receives.
  const bool blocks = command.has(Command::kBlocks) && !command.has(Command::kUnlisted);
  if (!command.has(Command::kNeedsSession) && !blocks) return {};
  return fmt::format("ERR '{}' is for Redis clients alone; send it to the daemon's port",
                     command.name);
}

void Receiver::on_late_reply(reply::Value reply) {
  // A detached write has had its reply, and those that could not follow it may go now.
  if (outbox_ && reply.kind == reply::Value::kNothing) {
    waits_for_replies_ = false;
    return resume();
  }
  if (!forwarded_posts_.empty()) {
    awaited_ = {forwarded_posts_.front(), true};
    forwarded_posts_.pop_front();
    waits_for_replies_ &= !forwarded_posts_.empty();
  }
  if (reply.kind == reply::Value::kError && commands::status_in(reply) != Status::kCommandFailed) {
    return complete(commands::failure(commands::status_in(reply), reply.text));
  }
  std::move(reply).write_to(encoder_);
  // An upstream does not say how far a script got before it failed.
  complete_command(/*had_effect=*/last_command != nullptr &&
                   last_command->has(Command::kWritesAnyKey));
}

void Receiver::complete_command(bool had_effect) {
  SharedString owner;
  const Reply reply = encoder_.finish(owner, had_effect);
  answer(reply, std::move(owner));
}

}  // namespace larder::ipc
