// APCUIterator.
#include <utility>

#include "apcu.hpp"
#include "key_search.hpp"
#include "native_object.hpp"

namespace larder_php {
namespace {

constexpr zend_long kActiveList = 1;
// APCu's deleted entries that someone still reads. Larder has none.
constexpr zend_long kDeletedList = 2;

struct Totals {
  zend_long count = 0;
  zend_long size = 0;
};

class Iterator {
 public:
  Iterator() { ZVAL_UNDEF(&item_); }
  Iterator(const Iterator&) = delete;
  Iterator& operator=(const Iterator&) = delete;
  ~Iterator() { zval_ptr_dtor(&item_); }

  bool is_constructed() const { return is_constructed_; }
  void construct(Search search, uint32_t format) {
    search_ = std::move(search);
    format_ = format;
    is_constructed_ = true;
  }

  void rewind() {
    keys_ = {};
    has_begun_ = false;
  }
  void advance() {
    if (is_valid()) find_next();
  }
  bool is_valid() {
    if (!std::exchange(has_begun_, true)) find_next();
    return name_ != nullptr;
  }
  // These two need it to be valid.
  zend_string* name() const { return name_.get(); }
  zval* item() { return &item_; }

  Totals totals() {
    if (totals_) return *totals_;
    Totals sum;
    KeySearch keys;
    while (const String name = keys.next_new(search_)) {
      if (const std::optional<cache::Facts> facts = cache::describe(name.get())) {
        ++sum.count;
        sum.size += static_cast<zend_long>(facts->size);
      }
    }
    if (!keys.has_failed()) totals_ = sum;
    return sum;
  }

  bool delete_keys() const {
    KeySearch keys;
    if (!search_.names)
      return delete_each([&] { return keys.next(search_); }) && !keys.has_failed();
    // One at a time, so that each key whose delete fails is marked as outdated.
    bool are_all_gone = true;
    worker().warnings.defer_during([&] {
      while (const String name = keys.next(search_)) {
        if (cache::remove(name.get()) == cache::Removal::kFailed) are_all_gone = false;
      }
    });
    return are_all_gone;
  }

 private:
  // Loading a value and freeing one both run the program's code, which may use this iterator. So
  // the members change only in between.
  void find_next() {
    zval item;
    ZVAL_UNDEF(&item);
    String name = keys_.next_new(search_);
    while (name && !load(name.get(), &item)) name = keys_.next_new(search_);
    name_ = std::move(name);
    std::swap(item, item_);
    zval_ptr_dtor(&item);
  }

  // False if the key has gone.
  bool load(zend_string* name, zval* item) const {
    const std::optional<cache::Facts> facts = cache::describe(name);
    zval value;
    if (!facts || ((format_ & kValueField) != 0 && !cache::fetch(name, &value))) return false;
    array_init(item);
    if ((format_ & kTypeField) != 0) add_assoc_string(item, "type", "user");
    if ((format_ & kKeyField) != 0) add_assoc_str(item, "key", zend_string_copy(name));
    if ((format_ & kValueField) != 0) add_assoc_zval(item, "value", &value);
    add_statistics(item, format_, *facts);
    if ((format_ & kTtlField) != 0) add_assoc_long(item, "ttl", ttl_of(*facts));
    return true;
  }

  bool is_constructed_ = false;
  Search search_;
  uint32_t format_ = 0;
  KeySearch keys_;
  bool has_begun_ = false;
  String name_;
  zval item_;
  std::optional<Totals> totals_;
};

zend_class_entry* iterator_class = nullptr;

// Null if it has thrown.
Iterator* iterator_of(zend_object* object) {
  Iterator& iterator = NativeObject<Iterator>::state_of(object);
  if (iterator.is_constructed()) return &iterator;
  zend_throw_error(nullptr, "Trying to use uninitialized APCUIterator");
  return nullptr;
}

// For a method without arguments.
Iterator* this_iterator(zend_execute_data* execute_data) {
  return zend_parse_parameters_none() == SUCCESS ? iterator_of(Z_OBJ_P(ZEND_THIS)) : nullptr;
}

Iterator* this_valid_iterator(zend_execute_data* execute_data, const char* method) {
  Iterator* iterator = this_iterator(execute_data);
  if (iterator == nullptr || iterator->is_valid()) return iterator;
  zend_throw_error(nullptr, "Cannot call %s() on invalid iterator", method);
  return nullptr;
}

Search search_of(zval* wanted) {
  Search search;
  if (wanted != nullptr && Z_TYPE_P(wanted) == IS_STRING && Z_STRLEN_P(wanted) != 0) {
    search.regex.reset(zend_string_copy(Z_STR_P(wanted)));
  } else if (wanted != nullptr && Z_TYPE_P(wanted) == IS_ARRAY) {
    search.names.emplace();
    for_each_value(Z_ARR_P(wanted), [&](zval* name) {
      if (Z_TYPE_P(name) == IS_STRING) search.names->emplace_back(view_of(Z_STR_P(name)));
    });
  }
  return search;
}

ZEND_METHOD(APCUIterator, __construct) {
  zval* wanted = nullptr;
  zend_long format = kAllFields;
  zend_long chunk_size = 0;
  zend_long list = kActiveList;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "|z!lll", &wanted, &format, &chunk_size, &list) ==
      FAILURE) {
    RETURN_THROWS();
  }
  if (!is_apcu_enabled())
    return zend_throw_error(nullptr, "APC must be enabled to use APCUIterator");
  if (format > kAllFields) return zend_argument_value_error(2, "must be made of APC_ITER_* flags");
  if (chunk_size < 0) return zend_argument_value_error(3, "must be 0 or greater");
  if (list != kActiveList && list != kDeletedList) {
    return php_error_docref(nullptr, E_WARNING, "APCUIterator invalid list type");
  }
  Search search = search_of(wanted);
  if (search.regex && !matches(search.regex.get(), ZSTR_EMPTY_ALLOC()).has_value()) {
    return zend_argument_value_error(1, "must be a valid regular expression");
  }
  if (list == kDeletedList) search.names.emplace();
  Iterator& iterator = NativeObject<Iterator>::state_of(Z_OBJ_P(ZEND_THIS));
  if (iterator.is_constructed())
    return zend_throw_error(nullptr, "APCUIterator is constructed once");
  iterator.construct(std::move(search), static_cast<uint32_t>(format));
}

ZEND_METHOD(APCUIterator, rewind) {
  if (Iterator* iterator = this_iterator(execute_data)) iterator->rewind();
}

ZEND_METHOD(APCUIterator, next) {
  if (Iterator* iterator = this_iterator(execute_data)) iterator->advance();
}

ZEND_METHOD(APCUIterator, valid) {
  if (Iterator* iterator = this_iterator(execute_data)) RETURN_BOOL(iterator->is_valid());
}

ZEND_METHOD(APCUIterator, key) {
  if (Iterator* iterator = this_valid_iterator(execute_data, "key")) {
    RETURN_STR_COPY(iterator->name());
  }
}

ZEND_METHOD(APCUIterator, current) {
  if (Iterator* iterator = this_valid_iterator(execute_data, "current")) {
    RETURN_COPY(iterator->item());
  }
}

ZEND_METHOD(APCUIterator, getTotalHits) {
  if (this_iterator(execute_data) != nullptr) RETURN_LONG(0);
}

ZEND_METHOD(APCUIterator, getTotalSize) {
  if (Iterator* iterator = this_iterator(execute_data)) RETURN_LONG(iterator->totals().size);
}

ZEND_METHOD(APCUIterator, getTotalCount) {
  if (Iterator* iterator = this_iterator(execute_data)) RETURN_LONG(iterator->totals().count);
}

// clang-format off
ZEND_BEGIN_ARG_INFO_EX(kIteratorConstructor, 0, 0, 0)
  ZEND_ARG_INFO_WITH_DEFAULT_VALUE(0, search, "null")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, format, IS_LONG, 0, "APC_ITER_ALL")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, chunk_size, IS_LONG, 0, "0")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, list, IS_LONG, 0, "APC_LIST_ACTIVE")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kMove, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kValid, 0, 0, _IS_BOOL, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(kCurrentKey, 0, 0, MAY_BE_STRING | MAY_BE_LONG)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kCurrent, 0, 0, IS_MIXED, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kTotal, 0, 0, IS_LONG, 0)
ZEND_END_ARG_INFO()

const zend_function_entry kIteratorMethods[] = {
    ZEND_ME(APCUIterator, __construct, kIteratorConstructor, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, rewind, kMove, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, next, kMove, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, valid, kValid, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, key, kCurrentKey, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, current, kCurrent, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, getTotalHits, kTotal, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, getTotalSize, kTotal, ZEND_ACC_PUBLIC)
    ZEND_ME(APCUIterator, getTotalCount, kTotal, ZEND_ACC_PUBLIC)
    ZEND_FE_END};
// clang-format on

constexpr std::pair<std::string_view, zend_long> kIteratorConstants[] = {
    {"APC_LIST_ACTIVE", kActiveList},
    {"APC_LIST_DELETED", kDeletedList},
    {"APC_ITER_TYPE", kTypeField},
    {"APC_ITER_KEY", kKeyField},
    {"APC_ITER_VALUE", kValueField},
    {"APC_ITER_NUM_HITS", kHitsField},
    {"APC_ITER_MTIME", kModifiedField},
    {"APC_ITER_CTIME", kCreatedField},
    {"APC_ITER_DTIME", kDeletedField},
    {"APC_ITER_ATIME", kAccessedField},
    {"APC_ITER_REFCOUNT", kReferencesField},
    {"APC_ITER_MEM_SIZE", kSizeField},
    {"APC_ITER_TTL", kTtlField},
    {"APC_ITER_NONE", 0},
    {"APC_ITER_ALL", kAllFields},
};

}  // namespace

void register_apcu_iterator(int module_number) {
  zend_class_entry entry;
  INIT_CLASS_ENTRY(entry, "APCUIterator", kIteratorMethods);
  iterator_class = zend_register_internal_class(&entry);
  zend_class_implements(iterator_class, 1, zend_ce_iterator);
  NativeObject<Iterator>::attach_to(iterator_class);
  for (const auto& [name, value] : kIteratorConstants) {
    zend_register_long_constant(name.data(), name.size(), value, CONST_PERSISTENT, module_number);
  }
}

bool delete_iterated(zend_object* object) {
  if (!instanceof_function(object->ce, iterator_class)) {
    zend_argument_type_error(1, "must be a string, an array of strings, or an APCUIterator");
    return false;
  }
  const Iterator* iterator = iterator_of(object);
  return iterator != nullptr && iterator->delete_keys();
}

}  // namespace larder_php
