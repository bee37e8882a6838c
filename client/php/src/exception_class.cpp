#include "exception_class.hpp"

#include <utility>

#include "messages.hpp"

namespace larder_php {
namespace {

zend_class_entry* exception_class = nullptr;

constexpr std::pair<std::string_view, larder_status> kCodes[] = {
    {"OUT_OF_MEMORY", LARDER_OUT_OF_MEMORY},
    {"UNAVAILABLE", LARDER_UNAVAILABLE},
    {"OUTCOME_UNKNOWN", LARDER_OUTCOME_UNKNOWN},
    {"INVALID_ARGUMENT", LARDER_INVALID_ARGUMENT},
    {"NOT_INTEGER", LARDER_NOT_INTEGER},
    {"TOO_LARGE", LARDER_TOO_LARGE},
    {"PERMISSION_DENIED", LARDER_PERMISSION_DENIED},
    {"INCOMPATIBLE", LARDER_INCOMPATIBLE},
    {"COMMAND_FAILED", LARDER_COMMAND_FAILED},
    {"WRONG_TYPE", LARDER_WRONG_TYPE},
};

}  // namespace

void register_exception_class() {
  zend_class_entry entry;
  INIT_CLASS_ENTRY(entry, "Larder\\Exception", nullptr);
  exception_class = zend_register_internal_class_ex(&entry, spl_ce_RuntimeException);
  for (const auto& [name, code] : kCodes) {
    zend_declare_class_constant_long(exception_class, name.data(), name.size(), code);
  }
}

void throw_failure(larder_status status, const char* message) {
  zend_throw_exception(exception_class, in_php_terms(message)->val, status);
}

bool ok_or_throw(larder_status status) {
  if (is_failure(status)) throw_failure(status, larder_last_error());
  return status == LARDER_OK;
}

void make_exception(larder_status status, std::string_view message, zval* exception) {
  object_init_ex(exception, exception_class);
  zend_update_property_stringl(zend_ce_exception, Z_OBJ_P(exception), ZEND_STRL("message"),
                               message.data(), message.size());
  zend_update_property_long(zend_ce_exception, Z_OBJ_P(exception), ZEND_STRL("code"), status);
}

}  // namespace larder_php
