#include "client_class.hpp"

#include <charconv>
#include <cmath>

#include "bytes.hpp"
#include "computation.hpp"
#include "exception_class.hpp"
#include "native_object.hpp"
#include "patterns.hpp"
#include "settings.hpp"

namespace larder_php {
namespace {

struct Client {
  Key key(zend_string* name) const { return {view_of(prefix), view_of(name)}; }

  larder_client* handle = nullptr;  // the worker's
  String prefix;
};

// Parses a method's arguments. Null if it has thrown.
template <class... Outputs>
const Client* this_client(zend_execute_data* execute_data, const char* types, Outputs... outputs) {
  if (zend_parse_parameters(ZEND_NUM_ARGS(), types, outputs...) == FAILURE) return nullptr;
  return &NativeObject<Client>::state_of(Z_OBJ_P(ZEND_THIS));
}

// An argument of type ?float.
struct Seconds {
  // Rounded up, so that a short time is not taken for none. Empty if it has thrown.
  std::optional<int64_t> ms(uint32_t position) const {
    constexpr double kLongest = 1e12;
    if (is_null) return LARDER_NO_TTL;
    if (value > 0 && value <= kLongest) return static_cast<int64_t>(std::ceil(value * 1000));
    zend_argument_value_error(position, "must be a number of seconds above 0, and at most 1e12");
    return std::nullopt;
  }

  double value = 0;
  bool is_null = true;
};

ZEND_METHOD(Client, __construct) {
  zend_string* socket = nullptr;
  zend_long database = 0;
  bool has_no_database = true;
  zend_string* prefix = nullptr;
  Seconds timeout;
  if (this_client(execute_data, "|S!l!S!d!", &socket, &database, &has_no_database, &prefix,
                  &timeout.value, &timeout.is_null) == nullptr) {
    RETURN_THROWS();
  }
  Choices choices;
  if (socket != nullptr) choices.socket = view_of(socket);
  if (!has_no_database) choices.database = database;
  if (!timeout.is_null) choices.timeout_ms = timeout.ms(4);
  if (EG(exception) != nullptr) RETURN_THROWS();
  const Opened opened = connect(choices);
  if (opened.connection == nullptr) return throw_failure(LARDER_INVALID_ARGUMENT, opened.problem);
  NativeObject<Client>::state_of(Z_OBJ_P(ZEND_THIS)) = {
      opened.connection->client(),
      string_of(view_of(prefix != nullptr ? prefix : worker().prefix))};
}

// ---- Reads ----

ZEND_METHOD(Client, get) {
  zend_string* name = nullptr;
  const Client* client = this_client(execute_data, "S", &name);
  if (client == nullptr) RETURN_THROWS();
  Read read(client->handle, client->key(name).bytes());
  if (ok_or_throw(read.status())) RETURN_STR(read.take().release());
}

ZEND_METHOD(Client, getMany) {
  HashTable* names = nullptr;
  const Client* client = this_client(execute_data, "h", &names);
  if (client == nullptr) RETURN_THROWS();
  array_init(return_value);
  for_each_value(names, [&](zval* element) {
    // array_keys() gives an integer for a name such as "7".
    if (Z_TYPE_P(element) != IS_STRING && Z_TYPE_P(element) != IS_LONG) {
      return zend_argument_type_error(1, "must hold only strings");
    }
    const String name(zval_get_string(element));
    Read read(client->handle, client->key(name.get()).bytes());
    // As in Redis's MGET, a collection is a miss.
    if (read.status() == LARDER_WRONG_TYPE || !ok_or_throw(read.status())) return;
    add_assoc_str_ex(return_value, name->val, name->len, read.take().release());
  });
}

ZEND_METHOD(Client, exists) {
  zend_string* name = nullptr;
  const Client* client = this_client(execute_data, "S", &name);
  if (client == nullptr) RETURN_THROWS();
  const Key key = client->key(name);
  RETURN_BOOL(ok_or_throw(larder_exists(client->handle, key.data(), key.size())));
}

ZEND_METHOD(Client, ttl) {
  zend_string* name = nullptr;
  const Client* client = this_client(execute_data, "S", &name);
  if (client == nullptr) RETURN_THROWS();
  const Key key = client->key(name);
  int64_t ttl_ms = 0;
  if (!ok_or_throw(larder_ttl(client->handle, key.data(), key.size(), &ttl_ms))) RETURN_FALSE;
  if (ttl_ms != LARDER_NO_TTL) RETURN_DOUBLE(static_cast<double>(ttl_ms) / 1000);
}

// ---- Writes ----

bool set_with(zend_execute_data* execute_data, unsigned flags) {
  zend_string* name = nullptr;
  zend_string* value = nullptr;
  Seconds ttl;
  const Client* client =
      this_client(execute_data, "SS|d!", &name, &value, &ttl.value, &ttl.is_null);
  const std::optional<int64_t> ttl_ms = client != nullptr ? ttl.ms(3) : std::nullopt;
  return ttl_ms && ok_or_throw(write(client->handle, client->key(name).bytes(), view_of(value),
                                     *ttl_ms, flags));
}

ZEND_METHOD(Client, set) { set_with(execute_data, 0); }
ZEND_METHOD(Client, post) { set_with(execute_data, LARDER_POST); }
ZEND_METHOD(Client, add) { RETURN_BOOL(set_with(execute_data, LARDER_IF_ABSENT)); }

ZEND_METHOD(Client, delete) {
  zend_string* name = nullptr;
  const Client* client = this_client(execute_data, "S", &name);
  if (client == nullptr) RETURN_THROWS();
  const Key key = client->key(name);
  RETURN_BOOL(ok_or_throw(larder_del(client->handle, key.data(), key.size())));
}

ZEND_METHOD(Client, deleteMatching) {
  zend_string* pattern = nullptr;
  const Client* client = this_client(execute_data, "S", &pattern);
  if (client == nullptr) RETURN_THROWS();
  const String whole = string_of(pattern_under(view_of(client->prefix), view_of(pattern)));
  uint64_t deleted = 0;
  ok_or_throw(larder_del_matching(client->handle, whole->val, whole->len, nullptr, 0, &deleted));
  RETURN_LONG(static_cast<zend_long>(deleted));
}

ZEND_METHOD(Client, expire) {
  zend_string* name = nullptr;
  Seconds ttl;
  const Client* client = this_client(execute_data, "Sd!", &name, &ttl.value, &ttl.is_null);
  const std::optional<int64_t> ttl_ms = client != nullptr ? ttl.ms(2) : std::nullopt;
  if (!ttl_ms) RETURN_THROWS();
  const Key key = client->key(name);
  const larder_status status =
      ttl.is_null ? larder_persist(client->handle, key.data(), key.size(), 0)
                  : larder_expire(client->handle, key.data(), key.size(), *ttl_ms, 0);
  RETURN_BOOL(status == LARDER_CONDITION_FAILED || ok_or_throw(status));
}

ZEND_METHOD(Client, increment) {
  zend_string* name = nullptr;
  zend_long by = 1;
  Seconds ttl;
  const Client* client = this_client(execute_data, "S|ld!", &name, &by, &ttl.value, &ttl.is_null);
  const std::optional<int64_t> ttl_ms = client != nullptr ? ttl.ms(3) : std::nullopt;
  if (!ttl_ms) RETURN_THROWS();
  const Key key = client->key(name);
  int64_t sum = 0;
  ok_or_throw(larder_incr(client->handle, key.data(), key.size(), by, *ttl_ms, &sum));
  RETURN_LONG(sum);
}

ZEND_METHOD(Client, sync) {
  if (const Client* client = this_client(execute_data, ""))
    ok_or_throw(larder_sync(client->handle));
}

ZEND_METHOD(Client, ping) {
  if (const Client* client = this_client(execute_data, ""))
    ok_or_throw(larder_ping(client->handle));
}

ZEND_METHOD(Client, getOrCompute) {
  zend_string* name = nullptr;
  zend_fcall_info function;
  zend_fcall_info_cache resolved;
  Seconds ttl;
  Seconds stale_for{.is_null = false};
  const Client* client = this_client(execute_data, "Sf|d!d", &name, &function, &resolved,
                                     &ttl.value, &ttl.is_null, &stale_for.value);
  const std::optional<int64_t> ttl_ms = client != nullptr ? ttl.ms(3) : std::nullopt;
  if (!ttl_ms) RETURN_THROWS();
  const std::optional<int64_t> stale_for_ms = stale_for.value == 0 ? 0 : stale_for.ms(4);
  if (!stale_for_ms) RETURN_THROWS();

  Computation computation([&]() -> String {
    zval result;
    if (!call_with_name(function, resolved, name, &result)) return nullptr;
    if (Z_TYPE(result) == IS_STRING) return String(Z_STR(result));
    zend_argument_type_error(2, "must return a string, %s returned", zend_zval_type_name(&result));
    zval_ptr_dtor(&result);
    return nullptr;
  });
  const larder_status status =
      computation.run(client->handle, client->key(name).bytes(), *ttl_ms, *stale_for_ms);
  if (EG(exception) == nullptr && ok_or_throw(status)) RETURN_STR(computation.value().release());
}

// ---- Redis's commands ----

void convert_reply(const larder_reply* reply, zval* value) {
  size_t size = 0;
  const char* bytes = larder_reply_bytes(reply, &size);
  switch (larder_reply_type_of(reply)) {
    case LARDER_REPLY_NULL: ZVAL_NULL(value); return;
    case LARDER_REPLY_INTEGER: ZVAL_LONG(value, larder_reply_integer(reply)); return;
    case LARDER_REPLY_STRING:
    case LARDER_REPLY_STATUS: ZVAL_STR(value, string_of({bytes, size}).release()); return;
    case LARDER_REPLY_ERROR: return make_exception(LARDER_COMMAND_FAILED, {bytes, size}, value);
    case LARDER_REPLY_ARRAY: array_init_size(value, larder_reply_count(reply));
  }
  for (size_t i = 0; i < larder_reply_count(reply); ++i) {
    zval element;
    convert_reply(larder_reply_element(reply, i), &element);
    add_next_index_zval(value, &element);
  }
}

// In place. False if it has thrown.
bool convert_to_word(zval* word, uint32_t position) {
  if (Z_TYPE_P(word) == IS_DOUBLE) {
    // A cast would round it to php.ini's precision.
    std::array<char, 32> text;
    const char* end = std::to_chars(text.begin(), text.end(), Z_DVAL_P(word)).ptr;
    ZVAL_STR(word, string_of({text.begin(), end}).release());
  } else if (Z_TYPE_P(word) == IS_LONG) {
    convert_to_string(word);
  } else if (Z_TYPE_P(word) != IS_STRING) {
    zend_argument_type_error(position, "must be of type string|int|float, %s given",
                             zend_zval_type_name(word));
  }
  return Z_TYPE_P(word) == IS_STRING;
}

ZEND_METHOD(Client, command) {
  zval* arguments = nullptr;
  int count = 0;
  const Client* client = this_client(execute_data, "*", &arguments, &count);
  if (client == nullptr) RETURN_THROWS();
  for (int i = 0; i < count; ++i) {
    if (!convert_to_word(&arguments[i], i + 1)) RETURN_THROWS();
  }
  auto* words = static_cast<larder_bytes*>(safe_emalloc(count, sizeof(larder_bytes), 0));
  for (int i = 0; i < count; ++i) words[i] = {Z_STRVAL(arguments[i]), Z_STRLEN(arguments[i])};
  larder_reply* reply = nullptr;
  const larder_status status = larder_command(client->handle, words, count, &reply);
  efree(words);
  if (!ok_or_throw(status)) RETURN_THROWS();
  // A reply can be larger than memory_limit, and is not PHP's to free.
  const bool is_whole = survives([&] { convert_reply(reply, return_value); });
  larder_reply_free(reply);
  if (!is_whole) zend_bailout();
}

// clang-format off
ZEND_BEGIN_ARG_INFO_EX(kClientConstructor, 0, 0, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, socket, IS_STRING, 1, "null")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, database, IS_LONG, 1, "null")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, prefix, IS_STRING, 1, "null")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, timeout, IS_DOUBLE, 1, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kGet, 0, 1, IS_STRING, 1)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kGetMany, 0, 1, IS_ARRAY, 0)
  ZEND_ARG_TYPE_INFO(0, keys, IS_ARRAY, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kKeyToBool, 0, 1, _IS_BOOL, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(kTtl, 0, 1, MAY_BE_DOUBLE | MAY_BE_FALSE | MAY_BE_NULL)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kSet, 0, 2, IS_VOID, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, value, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_DOUBLE, 1, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kAdd, 0, 2, _IS_BOOL, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, value, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_DOUBLE, 1, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kDeleteMatching, 0, 1, IS_LONG, 0)
  ZEND_ARG_TYPE_INFO(0, pattern, IS_STRING, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kExpire, 0, 2, _IS_BOOL, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, ttl, IS_DOUBLE, 1)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kIncrement, 0, 1, IS_LONG, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, by, IS_LONG, 0, "1")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_DOUBLE, 1, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kGivesNothing, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kGetOrCompute, 0, 2, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, compute, IS_CALLABLE, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_DOUBLE, 1, "null")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, staleFor, IS_DOUBLE, 0, "0.0")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kCommand, 0, 0, IS_MIXED, 0)
  {"words", ZEND_TYPE_INIT_MASK(MAY_BE_STRING | MAY_BE_LONG | MAY_BE_DOUBLE |
                                _ZEND_ARG_INFO_FLAGS(0, 1, 0)), nullptr},
ZEND_END_ARG_INFO()

const zend_function_entry kClientMethods[] = {
    ZEND_ME(Client, __construct, kClientConstructor, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, get, kGet, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, getMany, kGetMany, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, exists, kKeyToBool, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, ttl, kTtl, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, set, kSet, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, add, kAdd, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, delete, kKeyToBool, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, deleteMatching, kDeleteMatching, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, expire, kExpire, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, increment, kIncrement, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, post, kSet, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, sync, kGivesNothing, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, getOrCompute, kGetOrCompute, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, command, kCommand, ZEND_ACC_PUBLIC)
    ZEND_ME(Client, ping, kGivesNothing, ZEND_ACC_PUBLIC)
    ZEND_FE_END};
// clang-format on

}  // namespace

void register_client_class() {
  zend_class_entry entry;
  INIT_CLASS_ENTRY(entry, "Larder\\Client", kClientMethods);
  zend_class_entry* client_class = zend_register_internal_class(&entry);
  // Final, so that no object of it can lack the constructor's work.
  client_class->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES;
  NativeObject<Client>::attach_to(client_class);
}

}  // namespace larder_php
