#include "codec.hpp"

#include <charconv>
#include <cstring>

namespace larder_php {
namespace {

// Marks a value that is not a plain string or integer. No UTF-8 text contains its first byte. One
// of the types below follows it.
constexpr std::string_view kMarker = "\xffPHP";

enum Type : char {
  kNull = 'N',
  kFalse = 'F',
  kTrue = 'T',
  kFloat = 'd',  // its 8 bytes, since serialize_precision would round its text
  kString = 's',
  kSerialized = 'S',
};

bool stands_for_itself(std::string_view bytes) {
  return !bytes.starts_with(kMarker) && !integer_in(bytes);
}

String marked(Type type, std::string_view data = {}) {
  const char letter = type;
  return String(zend_string_concat3(kMarker.data(), kMarker.size(), &letter, 1,
                                    data.empty() ? "" : data.data(), data.size()));
}

// In both of these, the lock gives the call its own table of references. Otherwise a call from
// within the program's serialize() or unserialize() would share that one's.
String serialized(zval* value) {
  smart_str bytes{};
  smart_str_appendl(&bytes, kMarker.data(), kMarker.size());
  smart_str_appendc(&bytes, kSerialized);
  ++BG(serialize_lock);
  php_serialize_data_t references = php_var_serialize_init();
  // An object's __sleep() could otherwise free the array that it is in, through a reference.
  zval held;
  ZVAL_COPY(&held, value);
  php_var_serialize(&bytes, &held, &references);
  php_var_serialize_destroy(references);
  zval_ptr_dtor(&held);
  --BG(serialize_lock);
  smart_str_0(&bytes);
  String whole(bytes.s);
  return EG(exception) == nullptr ? std::move(whole) : nullptr;
}

bool unserialize(std::string_view data, zval* value) {
  const auto* next = reinterpret_cast<const unsigned char*>(data.data());
  ++BG(serialize_lock);
  php_unserialize_data_t references = php_var_unserialize_init();
  const bool is_whole = php_var_unserialize(value, &next, next + data.size(), &references) != 0;
  php_var_unserialize_destroy(references);
  --BG(serialize_lock);
  if (!is_whole || EG(exception) != nullptr) {
    zval_ptr_dtor(value);
    ZVAL_UNDEF(value);
    return false;
  }
  if (Z_ISREF_P(value)) zend_unwrap_reference(value);
  return true;
}

bool decode_marked(char type, std::string_view data, zval* value) {
  switch (type) {
    case kNull: ZVAL_NULL(value); return true;
    case kFalse: ZVAL_FALSE(value); return true;
    case kTrue: ZVAL_TRUE(value); return true;
    case kString: ZVAL_STR(value, string_of(data).release()); return true;
    case kSerialized: return unserialize(data, value);
    case kFloat:
      if (data.size() != sizeof(double)) return false;
      ZVAL_DOUBLE(value, 0);
      std::memcpy(&Z_DVAL_P(value), data.data(), sizeof(double));
      return true;
    default: return false;
  }
}

}  // namespace

std::optional<int64_t> integer_in(std::string_view bytes) {
  if (bytes.empty() || bytes.front() > '9') return std::nullopt;
  if (bytes != "0" && (bytes.starts_with('0') || bytes.starts_with("-0"))) return std::nullopt;
  int64_t integer = 0;
  const auto [end, error] = std::from_chars(bytes.begin(), bytes.end(), integer);
  return error == std::errc() && end == bytes.end() ? std::optional(integer) : std::nullopt;
}

String encode(zval* value) {
  ZVAL_DEREF(value);
  switch (Z_TYPE_P(value)) {
    case IS_NULL: return marked(kNull);
    case IS_FALSE: return marked(kFalse);
    case IS_TRUE: return marked(kTrue);
    case IS_LONG: return String(zend_long_to_str(Z_LVAL_P(value)));
    case IS_DOUBLE: return marked(kFloat, view_of(&Z_DVAL_P(value), sizeof(double)));
    case IS_STRING:
      return stands_for_itself(view_of(Z_STR_P(value))) ? String(zend_string_copy(Z_STR_P(value)))
                                                        : marked(kString, view_of(Z_STR_P(value)));
    case IS_RESOURCE:
      php_error_docref(nullptr, E_WARNING, "Cannot store resources in apcu cache");
      return nullptr;
    default: return serialized(value);
  }
}

bool decode(std::string_view bytes, zval* value) {
  ZVAL_UNDEF(value);
  if (bytes.starts_with(kMarker)) {
    bytes.remove_prefix(kMarker.size());
    return !bytes.empty() && decode_marked(bytes.front(), bytes.substr(1), value);
  }
  if (const std::optional<int64_t> integer = integer_in(bytes)) {
    ZVAL_LONG(value, *integer);
  } else {
    ZVAL_STR(value, string_of(bytes).release());
  }
  return true;
}

bool decode(Read& read, zval* value) {
  if (!stands_for_itself(read.bytes())) return decode(read.bytes(), value);
  ZVAL_STR(value, read.take().release());
  return true;
}

}  // namespace larder_php
