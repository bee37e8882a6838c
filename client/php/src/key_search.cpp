#include "key_search.hpp"

#include <array>

namespace larder_php {

// Through preg_match(), since PCRE's functions in C change with PHP's version.
std::optional<bool> matches(zend_string* regex, zend_string* name) {
  zval function;
  zval result;
  std::array<zval, 2> arguments;
  const String function_name = string_of("preg_match");
  ZVAL_STR(&function, function_name.get());
  ZVAL_STR(arguments.data(), regex);
  ZVAL_STR(&arguments[1], name);
  call_user_function(nullptr, nullptr, &function, &result, arguments.size(), arguments.data());
  return Z_TYPE(result) == IS_LONG ? std::optional(Z_LVAL(result) != 0) : std::nullopt;
}

String KeySearch::next(const Search& search) {
  while (String name = next_candidate(search)) {
    if (!search.regex || matches(search.regex.get(), name.get()) == true) return name;
  }
  return nullptr;
}

String KeySearch::next_new(const Search& search) {
  while (String name = next(search)) {
    if (given_.emplace(view_of(name)).second) return name;
  }
  return nullptr;
}

String KeySearch::next_candidate(const Search& search) {
  if (EG(exception) != nullptr) return nullptr;
  if (!search.names) return walk_.next();
  return position_ < search.names->size() ? string_of((*search.names)[position_++]) : nullptr;
}

}  // namespace larder_php
