// The C API: Redis commands, scripts, and their replies.
#include "client/src/commands.hpp"

using namespace larder;
using namespace larder::client;

namespace {

void add_words(WordList& list, const larder_bytes* words, size_t count) {
  list.add_each(words, count, [&](const larder_bytes& word) { list.add(word.data, word.len); });
}

Status run_for_caller(larder_client* client, const WordList& words, shm::Features needs,
                      larder_reply** reply) {
  std::unique_ptr<WholeReply> whole;
  const Status status =
      run_command(client, words, {.needs = needs}, reply != nullptr ? &whole : nullptr);
  give(reply, whole.release());
  return status;
}

}  // namespace

larder_status larder_command(larder_client* client, const larder_bytes* words, size_t count,
                             larder_reply** reply) {
  give(reply, nullptr);
  return guarded([&] {
    if (count == 0) return fail(Status::kInvalidArgument, {"a command needs at least its name"});
    WordList list{};
    add_words(list, words, count);
    return run_for_caller(client, list, shm::kCollections, reply);
  });
}

larder_status larder_eval(larder_client* client, const void* script, size_t script_len,
                          const larder_bytes* keys, size_t key_count, const larder_bytes* args,
                          size_t arg_count, larder_reply** reply) {
  give(reply, nullptr);
  return guarded([&] {
    WordList list{"eval", bytes_at(script, script_len), std::to_string(key_count)};
    list.add_each(keys, key_count,
                  [&](const larder_bytes& key) { list.add_key(key.data, key.len); });
    add_words(list, args, arg_count);
    return run_for_caller(client, list, shm::kCommands, reply);
  });
}

void larder_reply_free(larder_reply* reply) { delete static_cast<WholeReply*>(reply); }

larder_reply_type larder_reply_type_of(const larder_reply* reply) {
  return reply != nullptr ? reply->type : LARDER_REPLY_NULL;
}

int64_t larder_reply_integer(const larder_reply* reply) {
  return larder_reply_type_of(reply) == LARDER_REPLY_INTEGER ? reply->integer : 0;
}

const char* larder_reply_bytes(const larder_reply* reply, size_t* len) {
  const larder_reply_type type = larder_reply_type_of(reply);
  const bool has_bytes =
      type == LARDER_REPLY_STRING || type == LARDER_REPLY_STATUS || type == LARDER_REPLY_ERROR;
  give(len, has_bytes ? reply->size : 0);
  return has_bytes ? reply->bytes : nullptr;
}

size_t larder_reply_count(const larder_reply* reply) {
  return larder_reply_type_of(reply) == LARDER_REPLY_ARRAY ? reply->size : 0;
}

const larder_reply* larder_reply_element(const larder_reply* reply, size_t index) {
  return index < larder_reply_count(reply) ? &reply->elements[index] : nullptr;
}
