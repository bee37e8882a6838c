// APCu's statistics, from what Larder knows. It keeps neither hits nor times for a key.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <ctime>

#include "apcu.hpp"
#include "key_walk.hpp"

namespace larder_php {
namespace {

// The daemon's INFO.
class Info {
 public:
  // False after a warning.
  bool read() {
    if (!is_apcu_enabled()) {
      php_error_docref(nullptr, E_WARNING, "No APC info available. Check apc.enabled");
      return false;
    }
    const Connection* connection = cache::connection();
    const auto keep = [](void* text, const void* bytes, size_t size) {
      *static_cast<String*>(text) = string_of(view_of(bytes, size));
    };
    return connection != nullptr &&
           cache::report(larder_info(connection->client(), nullptr, keep, &text_));
  }

  // The number that follows `label` at the start of a line, or 0 if there is no such line.
  zend_long number_after(const std::string& label) const {
    const std::string_view text = view_of(text_);
    zend_long number = 0;
    if (const size_t start = text.find('\n' + label); start != std::string_view::npos) {
      std::from_chars(text.begin() + start + 1 + label.size(), text.end(), number);
    }
    return number;
  }
  double as_float(const std::string& label) const {
    return static_cast<double>(number_after(label));
  }

 private:
  String text_;
};

bool list_keys(zval* list) {
  array_init(list);
  zval seen;
  array_init(&seen);
  KeyWalk walk;
  while (const String name = walk.next()) {
    const std::optional<cache::Facts> facts = cache::describe(name.get());
    if (!facts || zend_hash_add_empty_element(Z_ARR(seen), name.get()) == nullptr) continue;
    zval item;
    array_init(&item);
    add_assoc_str(&item, "info", zend_string_copy(name.get()));
    add_assoc_long(&item, "ttl", ttl_of(*facts));
    add_assoc_double(&item, "num_hits", 0);  // an integer everywhere else, in APCu too
    add_statistics(&item, kAllFields & ~kHitsField, *facts);
    add_next_index_zval(list, &item);
  }
  zval_ptr_dtor(&seen);
  return !walk.has_failed();
}

void add_empty_list(zval* array, const char* name) {
  zval list;
  ZVAL_EMPTY_ARRAY(&list);
  add_assoc_zval(array, name, &list);
}

}  // namespace

zend_long ttl_of(const cache::Facts& facts) {
  if (facts.deadline_ms == LARDER_NO_TTL) return 0;
  const auto left = std::chrono::milliseconds(facts.deadline_ms) -
                    std::chrono::floor<std::chrono::milliseconds>(
                        std::chrono::system_clock::now().time_since_epoch());
  return std::max<zend_long>(std::chrono::ceil<std::chrono::seconds>(left).count(), 1);
}

void add_statistics(zval* array, uint32_t format, const cache::Facts& facts) {
  const zend_long now = std::time(nullptr);
  const auto add = [&](Field field, const char* name, zend_long value) {
    if ((format & field) != 0) add_assoc_long(array, name, value);
  };
  add(kHitsField, "num_hits", 0);
  add(kModifiedField, "mtime", now);
  add(kCreatedField, "creation_time", now);
  add(kDeletedField, "deletion_time", 0);
  add(kAccessedField, "access_time", now);
  add(kReferencesField, "ref_count", 0);
  add(kSizeField, "mem_size", static_cast<zend_long>(facts.size));
}

ZEND_FUNCTION(apcu_key_info) {
  zend_string* name = nullptr;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "S", &name) == FAILURE) RETURN_THROWS();
  const std::optional<cache::Facts> facts = cache::describe(name);
  if (!facts) RETURN_NULL();
  const zend_long now = std::time(nullptr);
  array_init(return_value);
  add_assoc_long(return_value, "hits", 0);
  add_assoc_long(return_value, "access_time", now);
  add_assoc_long(return_value, "mtime", now);
  add_assoc_long(return_value, "creation_time", now);
  add_assoc_long(return_value, "deletion_time", 0);
  add_assoc_long(return_value, "ttl", ttl_of(*facts));
  add_assoc_long(return_value, "refs", 0);
}

ZEND_FUNCTION(apcu_cache_info) {
  bool is_limited = false;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "|b", &is_limited) == FAILURE) RETURN_THROWS();
  Info info;
  if (!info.read()) RETURN_FALSE;
  zval list;
  ZVAL_EMPTY_ARRAY(&list);
  if (!is_limited && !list_keys(&list)) {
    zval_ptr_dtor(&list);
    RETURN_FALSE;
  }
  const Connection* connection = cache::connection();
  if (connection == nullptr) RETURN_FALSE;
  const zend_long in_database =
      info.number_after("db" + std::to_string(connection->target().database) + ":keys=");
  array_init(return_value);
  add_assoc_long(return_value, "num_slots", std::max<zend_long>(in_database, 1));
  add_assoc_long(return_value, "ttl", 0);
  add_assoc_double(return_value, "num_hits", info.as_float("keyspace_hits:"));
  add_assoc_double(return_value, "num_misses", info.as_float("keyspace_misses:"));
  add_assoc_double(return_value, "num_inserts", info.as_float("total_write_commands:"));
  add_assoc_long(return_value, "num_entries",
                 is_limited ? in_database : zend_hash_num_elements(Z_ARR(list)));
  // APCu counts the times that it has wiped itself.
  add_assoc_double(return_value, "expunges", 0);
  add_assoc_long(return_value, "start_time",
                 std::time(nullptr) - info.number_after("uptime_in_seconds:"));
  add_assoc_double(return_value, "mem_size", info.as_float("used_memory:"));
  add_assoc_string(return_value, "memory_type", "mmap");
  if (is_limited) return;
  add_assoc_zval(return_value, "cache_list", &list);
  add_empty_list(return_value, "deleted_list");
  add_empty_list(return_value, "slot_distribution");
}

ZEND_FUNCTION(apcu_sma_info) {
  bool is_limited = false;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "|b", &is_limited) == FAILURE) RETURN_THROWS();
  Info info;
  if (!info.read()) RETURN_FALSE;
  const double size = info.as_float("maxmemory:");
  array_init(return_value);
  add_assoc_long(return_value, "num_seg", 1);
  add_assoc_double(return_value, "seg_size", size);
  add_assoc_double(return_value, "avail_mem", std::max(size - info.as_float("used_memory:"), 0.0));
  if (is_limited) return;
  // A list of free blocks for each segment, from which tools work out fragmentation.
  zval lists;
  zval blocks;
  array_init(&lists);
  ZVAL_EMPTY_ARRAY(&blocks);
  add_next_index_zval(&lists, &blocks);
  add_assoc_zval(return_value, "block_lists", &lists);
}

}  // namespace larder_php
