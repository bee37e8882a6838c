// The C API: writes to hashes and sets. Each is sent as the Redis command of its name.
#include "client/src/commands.hpp"

using namespace larder;
using namespace larder::client;

namespace {

// add_words(words, element) lists one element. The command's reply is how many it has changed.
template <class Element, class AddWords>
larder_status edit_collection(larder_client* client, std::string_view command, larder_bytes key,
                              std::span<const Element> elements, unsigned flags, size_t* changed,
                              AddWords add_words) {
  return guarded([&] {
    if (client == nullptr) return null_argument();
    if (const Status checked = check_flags(flags, LARDER_POST); checked != Status::kOk) {
      return checked;
    }
    WordList words{command};
    words.add_key(key.data, key.len);
    words.add_each(elements.data(), elements.size(),
                   [&](const Element& element) { add_words(words, element); });
    const bool wants_count = changed != nullptr && (flags & LARDER_POST) == 0;
    std::unique_ptr<WholeReply> reply;
    // Redis's commands need at least one element.
    const Status status = elements.empty()
                              ? words.status()
                              : run_command(client, words, {.flags = static_cast<uint8_t>(flags)},
                                            wants_count ? &reply : nullptr);
    if (status == Status::kOk && wants_count) give(changed, larder_reply_integer(reply.get()));
    return status;
  });
}

larder_status edit_members(larder_client* client, std::string_view command, larder_bytes key,
                           CommandWords members, unsigned flags, size_t* changed) {
  return edit_collection(
      client, command, key, members, flags, changed,
      [](WordList& words, const larder_bytes& name) { words.add_member(name.data, name.len); });
}

}  // namespace

larder_status larder_hset(larder_client* client, const void* key, size_t key_len,
                          const larder_field* fields, size_t count, unsigned flags, size_t* added) {
  return edit_collection(client, "hset", {key, key_len}, std::span(fields, count), flags, added,
                         [](WordList& words, const larder_field& field) {
                           words.add_member(field.name.data, field.name.len);
                           words.add(field.value.data, field.value.len);
                         });
}

larder_status larder_hdel(larder_client* client, const void* key, size_t key_len,
                          const larder_bytes* names, size_t count, unsigned flags,
                          size_t* removed) {
  return edit_members(client, "hdel", {key, key_len}, {names, count}, flags, removed);
}

larder_status larder_sadd(larder_client* client, const void* key, size_t key_len,
                          const larder_bytes* members, size_t count, unsigned flags,
                          size_t* added) {
  return edit_members(client, "sadd", {key, key_len}, {members, count}, flags, added);
}

larder_status larder_srem(larder_client* client, const void* key, size_t key_len,
                          const larder_bytes* members, size_t count, unsigned flags,
                          size_t* removed) {
  return edit_members(client, "srem", {key, key_len}, {members, count}, flags, removed);
}
