// A part of larder.hpp: carries a computed value, or an exception, across the C API.
#ifndef LARDER_COMPUTING_HPP
#define LARDER_COMPUTING_HPP

#include <exception>
#include <larder/views.hpp>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace larder::compute_detail {

// A template argument of get_or_compute(), so that units with and without exceptions instantiate
// different functions. Otherwise the linker could give both the one that catches nothing.
#ifdef __cpp_exceptions
constexpr bool kHasExceptions = true;
#else
constexpr bool kHasExceptions = false;
#endif

// Runs the function, and gives what it threw.
template <class Function>
std::exception_ptr attempt(Function function, std::false_type /*catches*/) {
  function();
  return nullptr;
}
#ifdef __cpp_exceptions
template <class Function>
std::exception_ptr attempt(Function function, std::true_type /*catches*/) {
  try {
    function();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}
#endif

template <class Compute, bool kCatches>
struct Computing {
  Compute& compute;
  std::optional<std::string> value;
  std::exception_ptr thrown;

  static int run(void* context, const void** bytes, size_t* len) noexcept {
    auto& self = *static_cast<Computing*>(context);
    self.assign(self.compute);
    if (!self.value) return 1;
    *bytes = self.value->data();
    *len = self.value->size();
    return 0;
  }
  static void take(void* context, const void* bytes, size_t len) noexcept {
    auto& self = *static_cast<Computing*>(context);
    if (!self.value) self.assign([&] { return BytesArg(bytes, len); });
  }

  template <class Make>
  void assign(Make&& make) noexcept {
    thrown = attempt([&] { keep(make()); }, std::bool_constant<kCatches>());
  }
  // Takes a string or other bytes, or an optional one of either.
  template <class Result>
  void keep(Result&& result) {
    if constexpr (std::is_assignable_v<std::optional<std::string>&, Result>) {
      value = std::forward<Result>(result);
    } else if constexpr (std::is_convertible_v<Result, BytesArg>) {
      value.emplace(as_string_view(std::forward<Result>(result)));
    } else if (result.has_value()) {
      keep(*result);
    }
  }
};

}  // namespace larder::compute_detail

#endif  // LARDER_COMPUTING_HPP
