// The C API: scripts, and their replies.
#include "client/src/arguments.hpp"
#include "client/src/reply.hpp"

using namespace larder;
using namespace larder::client;

namespace {

using ScriptWords = std::span<const larder_bytes>;

Status too_many_words() {
  return fail(Status::kTooLarge, {"a script may have 1,048,573 keys and arguments, and 128 MiB "
                                  "with them; split the work over several calls"});
}

Status check_script_word(const larder_bytes& word) {
  if (word.len > shm::kMaxValueSize) {
    return fail(Status::kTooLarge, {"a script or an argument is longer than 64 MiB; split it"});
  }
  return is_null(word.data, word.len) ? null_argument() : Status::kOk;
}

// Lists the words of Redis's EVAL in `list`, unless one of them or their sum is over its limit.
Status list_eval(larder_bytes script, ScriptWords keys, ScriptWords arguments, std::string& list) {
  const std::string key_count = std::to_string(keys.size());
  const larder_bytes start[] = {{"eval", 4}, script, {key_count.data(), key_count.size()}};
  const ScriptWords parts[] = {start, keys, arguments};

  constexpr size_t kMostWords = shm::kMaxCommandWords - std::size(start);
  if (keys.size() > kMostWords || arguments.size() > kMostWords - keys.size()) {
    return too_many_words();
  }
  for (const larder_bytes& key : keys) {
    if (const Status checked = check_key(key.data, key.len); checked != Status::kOk) return checked;
  }
  size_t bytes = 0;
  for (const ScriptWords part : parts) {
    for (const larder_bytes& word : part) {
      if (const Status checked = check_script_word(word); checked != Status::kOk) return checked;
      bytes += sizeof(shm::ListedSize) + word.len;
    }
  }
  if (bytes > shm::kMaxBatchBytes) return too_many_words();

  list.reserve(bytes);
  for (const ScriptWords part : parts) {
    for (const larder_bytes& word : part) {
      const auto size = static_cast<shm::ListedSize>(word.len);
      list.append(bytes_at(&size, sizeof size)).append(bytes_at(word.data, word.len));
    }
  }
  return Status::kOk;
}

Status run_command(larder_client* client, std::string_view words, larder_reply** reply) {
  std::string data;
  Answer answer{.text = &data};
  try {
    const Status status =
        submit(client, Status::kOk, {{.op = shm::Op::kCommand}, {}, words}, answer);
    if (status != Status::kOk || reply == nullptr) return status;
    *reply = WholeReply::decode(std::move(data)).release();
  } catch (const std::bad_alloc&) {
    if (answer.size == 0) throw;
    // An answer has come, and OUT_OF_MEMORY would invite the caller to run the script again.
    return fail(Status::kOutcomeUnknown,
                {"the script ran, but this process has no memory for its reply; return less"});
  }
  if (*reply != nullptr) return Status::kOk;
  return fail(Status::kOutcomeUnknown, {"the script ran, but this library cannot read its reply; "
                                        "use the library of larderd's own version"});
}

}  // namespace

larder_status larder_eval(larder_client* client, const void* script, size_t script_len,
                          const larder_bytes* keys, size_t key_count, const larder_bytes* args,
                          size_t arg_count, larder_reply** reply) {
  give(reply, nullptr);
  return guarded([&] {
    if (is_null(keys, key_count) || is_null(args, arg_count)) return null_argument();
    std::string words;
    const Status listed =
        list_eval({script, script_len}, {keys, key_count}, {args, arg_count}, words);
    return listed == Status::kOk ? run_command(client, words, reply) : listed;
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
