/* The header is plain C99, and the static library links into a C program. Its argument is the
 * socket of an empty daemon. */
#include <larder/larder.h>
#include <stdio.h>
#include <string.h>

static int failures = 0;

static void check(int holds, const char* claim) {
  if (holds) return;
  fprintf(stderr, "false: %s\nlast error: %s\n", claim, larder_last_error());
  ++failures;
}
#define CHECK(claim) check(claim, #claim)

static void count_key(void* count, const void* key, size_t len) {
  CHECK(len == 6 && memcmp(key, "visits", len) == 0);
  ++*(int*)count;
}

/* For larder_get_whole(): it lengthens the value by a byte each time, as a rival writer might. */
typedef struct {
  larder_client* client;
  size_t length;
  size_t sizes[4];
  int calls;
  char memory[64];
} growth;

static void* grow_and_lengthen(void* context, size_t size) {
  growth* state = context;
  if (state->calls == 4 || size > sizeof state->memory) return NULL;
  state->sizes[state->calls++] = size;
  CHECK(larder_set(state->client, "long", 4, "0123456789abcdef", ++state->length, LARDER_NO_TTL) ==
        LARDER_OK);
  return state->memory;
}

static void check_get_whole(larder_client* client, unsigned flags) {
  char first[4];
  growth state = {client, 10, {0}, 0, {0}};
  larder_read read = {"long", 4, first, sizeof first, 0, 0, LARDER_OK};
  CHECK(larder_get_whole(client, &read, flags, grow_and_lengthen, &state) == LARDER_MISS);
  CHECK(larder_set(client, "long", 4, "0123456789", 10, LARDER_NO_TTL) == LARDER_OK);
  CHECK(larder_get_whole(client, &read, flags, grow_and_lengthen, &state) == LARDER_OK);
  CHECK(state.calls == 2 && state.sizes[0] == 10 && state.sizes[1] == 20);
  CHECK(read.buf == state.memory && read.cap == 20);
  CHECK(read.len == 12 && memcmp(read.buf, "0123456789ab", 12) == 0);
  state.calls = 4;
  read.cap = 1;
  CHECK(larder_get_whole(client, &read, flags, grow_and_lengthen, &state) == LARDER_OUT_OF_MEMORY);
  CHECK(larder_del(client, "long", 4) == LARDER_OK);
}

int main(int argc, char** argv) {
  larder_client* client = NULL;
  if (argc != 2 || larder_open(argv[1], NULL, &client) != LARDER_OK) {
    fprintf(stderr, "usage: api_c_test SOCKET\n%s\n", larder_last_error());
    return 1;
  }

  char buffer[8];
  size_t len = 0;
  CHECK(larder_get(client, "k", 1, buffer, sizeof buffer, &len) == LARDER_MISS);
  CHECK(larder_set(client, "k", 1, "a\0b", 3, LARDER_NO_TTL) == LARDER_OK);
  CHECK(larder_get(client, "k", 1, buffer, 2, &len) == LARDER_BUFFER_TOO_SMALL && len == 3);
  CHECK(larder_get(client, "k", 1, buffer, sizeof buffer, &len) == LARDER_OK);
  CHECK(len == 3 && memcmp(buffer, "a\0b", 3) == 0);
  CHECK(larder_set(client, "k", 1, "v", 1, 0) == LARDER_INVALID_ARGUMENT);
  CHECK(strlen(larder_last_error()) > 0);

  check_get_whole(client, 0);
  check_get_whole(client, LARDER_NO_WAIT);

  int64_t sum = 0;
  CHECK(larder_post_set(client, "visits", 6, "40", 2, 3600000) == LARDER_OK);
  CHECK(larder_incr(client, "visits", 6, 2, LARDER_NO_TTL, &sum) == LARDER_OK && sum == 42);
  CHECK(larder_sync(client) == LARDER_OK);

  int keys = 0;
  uint64_t cursor = 0;
  do {
    CHECK(larder_scan(client, &cursor, "v*", 2, 100, count_key, &keys) == LARDER_OK);
  } while (cursor != 0 && failures == 0);
  CHECK(keys == 1);

  const char script[] = "return {redis.call('get', KEYS[1]), #ARGV}";
  const larder_bytes key = {"k", 1};
  const larder_bytes nowhere = {NULL, 1};
  larder_reply* reply = NULL;
  CHECK(larder_eval(client, script, strlen(script), &key, 1, &key, 1, &reply) == LARDER_OK);
  CHECK(larder_reply_type_of(reply) == LARDER_REPLY_ARRAY && larder_reply_count(reply) == 2);
  const char* bytes = larder_reply_bytes(larder_reply_element(reply, 0), &len);
  CHECK(len == 3 && memcmp(bytes, "a\0b", 3) == 0);
  CHECK(larder_reply_integer(larder_reply_element(reply, 1)) == 1);
  CHECK(larder_reply_element(reply, 2) == NULL);
  larder_reply_free(reply);
  CHECK(larder_eval(client, "(", 1, NULL, 0, NULL, 0, &reply) == LARDER_COMMAND_FAILED);
  CHECK(reply == NULL);
  CHECK(larder_eval(client, "", 0, NULL, 1, NULL, 0, NULL) == LARDER_INVALID_ARGUMENT);
  CHECK(larder_eval(client, "", 0, NULL, 0, &nowhere, 1, NULL) == LARDER_INVALID_ARGUMENT);

  const larder_field field = {{"name", 4}, {"Ann", 3}};
  const larder_field* fields = NULL;
  char room[64];
  size_t count = 0;
  CHECK(larder_hset(client, "user", 4, &field, 1, 0, &count) == LARDER_OK && count == 1);
  CHECK(larder_hset(client, "k", 1, &field, 1, 0, NULL) == LARDER_WRONG_TYPE);
  CHECK(larder_hgetall(client, "user", 4, 0, room, sizeof room, &len, &fields, &count) ==
        LARDER_OK);
  CHECK(count == 1 && fields->value.len == 3 && memcmp(fields->value.data, "Ann", 3) == 0);
  const larder_bytes words[] = {{"hlen", 4}, {"user", 4}};
  CHECK(larder_command(client, words, 2, &reply) == LARDER_OK && larder_reply_integer(reply) == 1);
  larder_reply_free(reply);

  CHECK(larder_del(client, "k", 1) == LARDER_OK);
  CHECK(larder_del(client, "k", 1) == LARDER_MISS);
  larder_close(client);
  return failures != 0;
}
