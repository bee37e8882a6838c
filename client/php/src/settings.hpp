// php.ini's settings, and all else that a worker keeps between calls.
#pragma once

#include <optional>

#include "connections.hpp"
#include "warnings.hpp"

namespace larder_php {

struct Worker {
  zend_string* prefix = nullptr;
  // The APCu functions' connection. Null until one needs it, and again when a setting changes.
  Connection* cache = nullptr;
  // A plain pointer, since PHP and not C++ decides when a worker begins and ends.
  Connections* connections = nullptr;
  Warnings warnings;
  // Those that have begun and not returned, in all of the request's fibers.
  int computations = 0;
};

using zend_larder_globals = Worker;
ZEND_EXTERN_MODULE_GLOBALS(larder)

// Where PHP has threads, each is a worker.
inline Worker& worker() { return *ZEND_MODULE_GLOBALS_BULK(larder); }

void register_larder_settings(int module_number);
void register_apcu_settings(int module_number);

bool is_apcu_enabled();
// Null if larder.lock_wait_ms is valid, and otherwise what is wrong with it.
const char* read_lock_wait(int64_t& wait_ms);

// What a caller chooses for itself. The settings decide the rest.
struct Choices {
  std::optional<std::string_view> socket{};
  std::optional<int64_t> database{};
  std::optional<int64_t> timeout_ms{};
  bool fail_fast = false;
};
Opened connect(const Choices& choices);

}  // namespace larder_php
