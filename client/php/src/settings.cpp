#include "settings.hpp"

#include <charconv>

namespace larder_php {

ZEND_DECLARE_MODULE_GLOBALS(larder)

namespace {

constexpr int64_t kDayMs = int64_t{24} * 60 * 60 * 1000;

// A value is judged when it is used. If it were refused here, PHP would go on with the default, and
// a mistyped larder.database would put this pool's keys among another's.
ZEND_INI_MH(on_target_change) {
  worker().cache = nullptr;
  return SUCCESS;
}

ZEND_INI_MH(on_prefix_change) {
  worker().prefix = new_value != nullptr ? new_value : ZSTR_EMPTY_ALLOC();
  return SUCCESS;
}

// clang-format off
const zend_ini_entry_def kLarderSettings[] = {
    PHP_INI_ENTRY("larder.socket", "", PHP_INI_ALL, on_target_change)
    PHP_INI_ENTRY("larder.database", "0", PHP_INI_ALL, on_target_change)
    PHP_INI_ENTRY("larder.prefix", "", PHP_INI_ALL, on_prefix_change)
    PHP_INI_ENTRY("larder.timeout_ms", "1000", PHP_INI_ALL, on_target_change)
    PHP_INI_ENTRY("larder.lock_wait_ms", "30000", PHP_INI_ALL, nullptr)
    {}};

// All but the first two are there only for the programs that read or set them.
const zend_ini_entry_def kApcuSettings[] = {
    PHP_INI_ENTRY("apc.enabled", "1", PHP_INI_SYSTEM, on_target_change)
    PHP_INI_ENTRY("apc.enable_cli", "1", PHP_INI_SYSTEM, on_target_change)
    PHP_INI_ENTRY("apc.serializer", "php", PHP_INI_SYSTEM, nullptr)
    PHP_INI_ENTRY("apc.shm_segments", "1", PHP_INI_SYSTEM, nullptr)
    PHP_INI_ENTRY("apc.shm_size", "32M", PHP_INI_SYSTEM, nullptr)
    PHP_INI_ENTRY("apc.slam_defense", "0", PHP_INI_SYSTEM, nullptr)
    PHP_INI_ENTRY("apc.ttl", "0", PHP_INI_SYSTEM, nullptr)
    PHP_INI_ENTRY("apc.use_request_time", "0", PHP_INI_ALL, nullptr)
    {}};
// clang-format on

zend_string* setting(std::string_view name) {
  zend_string* value = zend_ini_get_value(string_of(name).get());
  return value != nullptr ? value : ZSTR_EMPTY_ALLOC();
}

// -1, which is in no setting's range, if it is not a whole number.
int64_t number_in(std::string_view name) {
  const std::string_view text = view_of(setting(name));
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? number : -1;
}

// PHP ignores a name that it does not know, and letter case matters to it.
void warn_of_unknown_settings() {
  zend_string* name = nullptr;
  ZEND_HASH_FOREACH_STR_KEY(php_ini_get_configuration_hash(), name) {
    if (name == nullptr || strncasecmp(name->val, ZEND_STRL("larder.")) != 0) continue;
    if (zend_ini_get_value(name) != nullptr) continue;
    zend_error(E_CORE_WARNING,
               "Larder: there is no setting %s; php --ri larder lists them, all in lower case",
               name->val);
  }
  ZEND_HASH_FOREACH_END();
}

}  // namespace

void register_larder_settings(int module_number) {
  zend_register_ini_entries(kLarderSettings, module_number);
  warn_of_unknown_settings();
}

void register_apcu_settings(int module_number) {
  zend_register_ini_entries(kApcuSettings, module_number);
}

bool is_apcu_enabled() {
  const bool is_cli = std::string_view(sapi_module.name) == "cli";
  return zend_ini_parse_bool(setting("apc.enabled")) &&
         (!is_cli || zend_ini_parse_bool(setting("apc.enable_cli")));
}

const char* read_lock_wait(int64_t& wait_ms) {
  wait_ms = number_in("larder.lock_wait_ms");
  return wait_ms >= 0 && wait_ms <= kDayMs
             ? nullptr
             : "larder.lock_wait_ms must be a whole number from 0 to 86400000, with no unit";
}

Opened connect(const Choices& choices) {
  const std::string_view socket = choices.socket.value_or(view_of(setting("larder.socket")));
  const int64_t database = choices.database.value_or(number_in("larder.database"));
  const int64_t timeout_ms = choices.timeout_ms.value_or(number_in("larder.timeout_ms"));
  if (socket.find('\0') != std::string_view::npos) {
    return {.problem = "the socket's path has a NUL byte"};
  }
  if (database < 0 || database >= LARDER_DATABASES) {
    return {.problem = choices.database ? "the database must be from 0 to 15"
                                        : "larder.database must be a number from 0 to 15"};
  }
  if (timeout_ms < 1 || timeout_ms > kDayMs) {
    return {.problem = choices.timeout_ms ? "the timeout must be from 1 ms to one day"
                                          : "larder.timeout_ms must be a whole number from 1 to "
                                            "86400000, with no unit"};
  }
  return worker().connections->to(
      {std::string(socket), static_cast<int>(database), timeout_ms, choices.fail_fast});
}

}  // namespace larder_php
