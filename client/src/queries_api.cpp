// The C API: questions for the daemon.
#include "client/src/arguments.hpp"
#include "client/src/lists.hpp"

using namespace larder;
using namespace larder::client;
using shm::Op;

namespace {

std::string_view text_or(const char* text, std::string_view fallback) {
  return text != nullptr ? text : fallback;
}

// The reply is copied out of the channel first, so that a callback may use the channel again.
larder_status ask(larder_client* client, const Call& call, std::string& text,
                  int64_t* integer = nullptr) {
  Answer answer{.text = &text};
  const Status checked = first_failure(check_key(call.key.data(), call.key.size()),
                                       check_value(call.value.data(), call.value.size()));
  const larder_status status = guarded([&] { return submit(client, checked, call, answer); });
  if (status == LARDER_OK) give(integer, answer.integer);
  return status;
}

void give_list(std::string_view list, larder_bytes_fn receive, void* context) {
  if (receive == nullptr) return;
  while (const auto element = take_listed(list)) receive(context, element->data(), element->size());
}

larder_status walk_step(larder_client* client, Op op, uint64_t* cursor, const void* pattern,
                        size_t pattern_len, size_t count, std::string& list) {
  if (cursor == nullptr) return guarded(null_argument);
  int64_t next = 0;
  const larder_status status = ask(client,
                                   {{.op = op, .amount = room_in(count)},
                                    pattern != nullptr ? bytes_at(pattern, pattern_len) : "*",
                                    bytes_at(cursor, sizeof *cursor)},
                                   list, &next);
  if (status == LARDER_OK) *cursor = next;
  return status;
}

// `info` is the text of the section "upstream", which has a line for each near-cache database.
int64_t upstream_mode_in(std::string_view info, int database) {
  const size_t start = info.find("\nupstream_db" + std::to_string(database) + ':');
  if (start == std::string_view::npos) return LARDER_UPSTREAM_NONE;
  const std::string_view line = info.substr(start, info.find('\n', start + 1) - start);
  // The first release names no mode, and has only copies.
  return line.find(",mode=transparent,") != std::string_view::npos ? LARDER_UPSTREAM_TRANSPARENT
                                                                   : LARDER_UPSTREAM_COPIES;
}

}  // namespace

larder_status larder_ping(larder_client* client) {
  return guarded([&] { return submit(client, Status::kOk, {{.op = Op::kPing}}); });
}

larder_status larder_save(larder_client* client) {
  return guarded([&] { return submit(client, Status::kOk, {{.op = Op::kSave}}); });
}

larder_status larder_scan(larder_client* client, uint64_t* cursor, const void* pattern,
                          size_t pattern_len, size_t count, larder_bytes_fn on_key, void* context) {
  std::string keys;
  const larder_status status =
      walk_step(client, Op::kScan, cursor, pattern, pattern_len, count, keys);
  if (status == LARDER_OK) give_list(keys, on_key, context);
  return status;
}

larder_status larder_survey(larder_client* client, uint64_t* cursor, const void* pattern,
                            size_t pattern_len, size_t count, larder_key_info_fn on_key,
                            void* context) {
  std::string reply;
  const larder_status status =
      walk_step(client, Op::kSurvey, cursor, pattern, pattern_len, count, reply);
  if (status != LARDER_OK || on_key == nullptr) return status;
  for_each_surveyed(reply, [&](const larder_key_info& info) { on_key(context, &info); });
  return LARDER_OK;
}

larder_status larder_size(larder_client* client, uint64_t* keys) {
  std::string none;
  int64_t size = 0;
  const larder_status status = ask(client, {{.op = Op::kSize}}, none, &size);
  give(keys, size);
  return status;
}

larder_status larder_upstream_mode(larder_client* client, larder_upstream* mode) {
  const Call call{.record = {.op = Op::kInfo},
                  .key = "upstream",
                  .excerpt = {.find_integer = upstream_mode_in}};
  std::string info;
  const larder_status status = ask(client, call, info);
  if (status == LARDER_OK) give(mode, upstream_mode_in(info, client->options().database));
  return status;
}

larder_status larder_info(larder_client* client, const char* section, larder_bytes_fn on_text,
                          void* context) {
  std::string text;
  const larder_status status = ask(client, {{.op = Op::kInfo}, text_or(section, "")}, text);
  if (status == LARDER_OK && on_text != nullptr) on_text(context, text.data(), text.size());
  return status;
}

larder_status larder_config_get(larder_client* client, const char* pattern, larder_bytes_fn on_text,
                                void* context) {
  std::string pairs;
  const larder_status status = ask(client, {{.op = Op::kConfigGet}, text_or(pattern, "*")}, pairs);
  if (status == LARDER_OK) give_list(pairs, on_text, context);
  return status;
}

larder_status larder_config_set(larder_client* client, const char* name, const char* value) {
  if (name == nullptr || value == nullptr) return guarded(null_argument);
  std::string none;
  return ask(client, {{.op = Op::kConfigSet}, name, value}, none);
}
