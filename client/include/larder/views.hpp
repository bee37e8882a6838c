// A part of larder.hpp: the types of parameters that point into the caller's memory. Callers need
// not name them, since strings, arrays, vectors and spans convert.
//
// One program may hold units of C++17 and of C++20, and the linker keeps one copy of each inline
// function. So no class here or elsewhere in these headers depends on the standard.
#ifndef LARDER_VIEWS_HPP
#define LARDER_VIEWS_HPP

#include <cstddef>
#include <iterator>
#include <string_view>
#include <type_traits>
#include <utility>

#if __cplusplus > 201703L
#include <span>
#endif

namespace larder {
namespace view_detail {

template <bool kCondition>
using If = std::enable_if_t<kCondition, int>;

// Being convertible is not enough, because an array of a derived class is not an array of its base.
template <class Pointer, class T>
inline constexpr bool kPointsTo = false;
template <class Element, class T>
inline constexpr bool kPointsTo<Element*, T> =
    std::is_same_v<Element, T> || std::is_same_v<const Element, T>;

// A temporary counts as const. It can then be written to only if it is a view, such as a span.
template <class Range>
using Lvalue = std::conditional_t<std::is_lvalue_reference_v<Range>, Range, const Range&>;

template <class Range, class T, class = void>
inline constexpr bool kIsRangeOf = false;
template <class Range, class T>
inline constexpr bool kIsRangeOf<Range, T,
                                 std::void_t<decltype(std::data(std::declval<Lvalue<Range>>())),
                                             decltype(std::size(std::declval<Lvalue<Range>>()))>> =
    kPointsTo<decltype(std::data(std::declval<Lvalue<Range>>())), T>;

// Each locate() gives the start and the length of an array of T.
template <class T, class Range, If<kIsRangeOf<Range, T>> = 0>
std::pair<T*, size_t> locate(Range&& range) {
  return {std::data(range), static_cast<size_t>(std::size(range))};
}
template <class T, class First, class Last, If<kPointsTo<First, T> && kPointsTo<Last, T>> = 0>
std::pair<T*, size_t> locate(First first, Last last) {
  return {first, static_cast<size_t>(last - first)};
}

// Whatever else makes a std::span. These take nothing that the two above do.
#if __cplusplus > 201703L
template <class T, class Range,
          If<!kIsRangeOf<Range, T> && std::is_convertible_v<Range, std::span<T>>> = 0>
std::pair<T*, size_t> locate(Range&& range) {
  const std::span<T> span = std::forward<Range>(range);
  return {span.data(), span.size()};
}
template <class T, class First, class Last,
          If<!std::is_pointer_v<First> && std::is_constructible_v<std::span<T>, First, Last>> = 0>
std::pair<T*, size_t> locate(First first, Last last) {
  if constexpr (std::is_integral_v<Last>) {
    return locate<T>(std::span<T>(first, static_cast<size_t>(last)));
  } else {
    return locate<T>(std::span<T>(first, last));
  }
}
#endif

}  // namespace view_detail

// Takes what a std::span<T> would.
template <class T>
class SpanArg {
 public:
  SpanArg() = default;
  SpanArg(T* data, size_t size) : data_(data), size_(size) {}
  template <class Range, view_detail::If<!std::is_same_v<std::decay_t<Range>, SpanArg>> = 0,
            class = decltype(view_detail::locate<T>(std::declval<Range>()))>
  SpanArg(Range&& range) {  // NOLINT(bugprone-forwarding-reference-overload): it is constrained
    assign(view_detail::locate<T>(std::forward<Range>(range)));
  }
  template <class First, class Last,
            class = decltype(view_detail::locate<T>(std::declval<First>(), std::declval<Last>()))>
  SpanArg(First first, Last last) {
    assign(view_detail::locate<T>(first, last));
  }

  T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  void assign(std::pair<T*, size_t> found) {
    data_ = found.first;
    size_ = found.second;
  }

  T* data_ = nullptr;
  size_t size_ = 0;
};

namespace view_detail {

// Its `type` is the first of the views that `From` converts to. If there is none, it has no `type`.
template <class From, class... Views>
struct FirstView {};
template <class From, class View, class... Others>
struct FirstView<From, View, Others...>
    : std::conditional_t<std::is_convertible_v<From, View>, std::enable_if<true, View>,
                         FirstView<From, Others...>> {};

// std::string_view is first, so that a string literal ends before its NUL.
template <class From>
using ReadableView =
    typename FirstView<From, std::string_view, SpanArg<const char>, SpanArg<const unsigned char>,
                       SpanArg<const std::byte>>::type;
template <class From>
using WritableView =
    typename FirstView<From, SpanArg<char>, SpanArg<unsigned char>, SpanArg<std::byte>>::type;

}  // namespace view_detail

// A key or a value: what makes a std::string_view, a contiguous range of char, unsigned char or
// std::byte, or {pointer, size}. A built-in array of char is text, and ends before its first NUL.
class BytesArg {
 public:
  BytesArg() = default;
  BytesArg(const char* text) : bytes_(text) {}
  BytesArg(const void* data, size_t size) : bytes_(static_cast<const char*>(data), size) {}
  template <class From, view_detail::If<!std::is_same_v<std::decay_t<From>, BytesArg>> = 0,
            class View = view_detail::ReadableView<From>>
  BytesArg(From&& from) {  // NOLINT(bugprone-forwarding-reference-overload): it is constrained
    const View view = std::forward<From>(from);
    *this = {view.data(), view.size()};
  }
  template <class First, class Last,
            view_detail::If<!std::is_convertible_v<Last, size_t> &&
                            std::is_constructible_v<SpanArg<const char>, First, Last>> = 0>
  BytesArg(First first, Last last) : BytesArg(SpanArg<const char>(first, last)) {}

  const char* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }

 private:
  std::string_view bytes_;
};

// The same bytes, for the members of KeyValue, Field and SetOptions.
inline std::string_view as_string_view(BytesArg bytes) { return {bytes.data(), bytes.size()}; }

// Room for a value: a contiguous range of char, unsigned char or std::byte, or {pointer, size}.
// A read never resizes it.
class BufferArg {
 public:
  BufferArg() = default;
  BufferArg(void* data, size_t size) : data_(data), size_(size) {}
  template <class From, view_detail::If<!std::is_same_v<std::decay_t<From>, BufferArg>> = 0,
            class View = view_detail::WritableView<From>>
  BufferArg(From&& from) {  // NOLINT(bugprone-forwarding-reference-overload): it is constrained
    const View view = std::forward<From>(from);
    *this = {view.data(), view.size()};
  }
  template <class First, class Last,
            view_detail::If<!(std::is_convertible_v<First, void*> &&
                              std::is_convertible_v<Last, size_t>)> = 0,
            view_detail::If<std::is_constructible_v<SpanArg<char>, First, Last>> = 0>
  BufferArg(First first, Last last) : BufferArg(SpanArg<char>(first, last)) {}

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace larder

#endif  // LARDER_VIEWS_HPP
