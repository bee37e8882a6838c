// The extension "larder", and the extension "apcu" that it stands in for.
#include <utility>

#include "apcu.hpp"
#include "client_class.hpp"
#include "exception_class.hpp"
#include "session_handler.hpp"

#ifdef ZTS
ZEND_TSRMLS_CACHE_DEFINE()
#endif

namespace larder_php {
namespace {

// The one that the tests compare with.
constexpr const char* kApcuVersion = "5.1.22";

PHP_MINIT_FUNCTION(apcu) {
  register_apcu_settings(module_number);
  register_apcu_iterator(module_number);
  return SUCCESS;
}

PHP_MINFO_FUNCTION(apcu) {
  php_info_print_table_start();
  php_info_print_table_row(2, "APCu Support", is_apcu_enabled() ? "Enabled" : "Disabled");
  php_info_print_table_row(2, "Provided by", "Larder");
  php_info_print_table_end();
  DISPLAY_INI_ENTRIES();
}

zend_module_entry apcu_module = {STANDARD_MODULE_HEADER,
                                 "apcu",
                                 kApcuFunctions,
                                 PHP_MINIT(apcu),
                                 nullptr,
                                 nullptr,
                                 nullptr,
                                 PHP_MINFO(apcu),
                                 kApcuVersion,
                                 STANDARD_MODULE_PROPERTIES};

// PHP has loaded every extension in php.ini before it starts any, so their order does not matter.
void stand_in_for_apcu() {
  if (zend_hash_str_exists(&module_registry, ZEND_STRL("apcu"))) {
    zend_error(E_CORE_WARNING,
               "Larder: APCu is loaded too, so apcu_* are APCu's own and do not use larderd; to "
               "replace it, remove extension=apcu from php.ini, or run phpdismod apcu");
    return;
  }
  zend_module_entry* const starting = EG(current_module);
  if (zend_module_entry* registered = zend_register_internal_module(&apcu_module)) {
    zend_startup_module_ex(registered);
  }
  EG(current_module) = starting;
}

PHP_GINIT_FUNCTION(larder) {
#ifdef ZTS
  ZEND_TSRMLS_CACHE_UPDATE();
#endif
  *larder_globals = {};
  larder_globals->connections = new Connections;
}

PHP_GSHUTDOWN_FUNCTION(larder) { delete larder_globals->connections; }

PHP_MINIT_FUNCTION(larder) {
  // PHP would unload it after the request, and leave "apcu" and the session handler dangling.
  if (type == MODULE_TEMPORARY) {
    zend_error(E_WARNING, "Larder: dl() cannot load it; put extension=larder in php.ini");
    return FAILURE;
  }
  register_larder_settings(module_number);
  register_exception_class();
  register_client_class();
  register_session_handler();
  stand_in_for_apcu();
  return SUCCESS;
}

// Delete outdated keys now: the worker may be idle for long, while other workers read the old
// values that its failed writes have left.
PHP_RSHUTDOWN_FUNCTION(larder) {
  worker().connections->delete_outdated_keys();
  return SUCCESS;
}

// After every extension's RSHUTDOWN, in one of which PHP saves the session.
ZEND_MODULE_POST_ZEND_DEACTIVATE_D(larder) {
  close_session_store();
  worker().warnings.on_request_end();
  // After a fatal error PHP does not unwind a suspended fiber, which may still hold a lease.
  if (std::exchange(worker().computations, 0) != 0) worker().connections->reopen_all();
  return SUCCESS;
}

PHP_MINFO_FUNCTION(larder) {
  php_info_print_table_start();
  php_info_print_table_row(2, "Version", larder_version());
  php_info_print_table_end();
  DISPLAY_INI_ENTRIES();
}

const zend_module_dep kNeeds[] = {ZEND_MOD_REQUIRED("session") ZEND_MOD_REQUIRED("spl")
                                      ZEND_MOD_END};

zend_module_entry larder_module_entry = {STANDARD_MODULE_HEADER_EX,
                                         nullptr,
                                         kNeeds,
                                         "larder",
                                         nullptr,
                                         PHP_MINIT(larder),
                                         nullptr,
                                         nullptr,
                                         PHP_RSHUTDOWN(larder),
                                         PHP_MINFO(larder),
                                         larder_version(),
                                         PHP_MODULE_GLOBALS(larder),
                                         PHP_GINIT(larder),
                                         PHP_GSHUTDOWN(larder),
                                         ZEND_MODULE_POST_ZEND_DEACTIVATE_N(larder),
                                         STANDARD_MODULE_PROPERTIES_EX};

}  // namespace

ZEND_GET_MODULE(larder)

}  // namespace larder_php
