#pragma once

#include <chrono>
#include <cstdint>
#include <larder/larder.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace larder::cli {

// The start of a word, quoted for a message. It may be 64 MiB of standard input.
std::string excerpt(std::string_view word);

enum class Unit : int64_t { kMilliseconds = 1, kSeconds = 1000 };

// A command's words, taken from left to right. The first mistake is kept for finish(), and after
// it every call gives an empty answer, so a parser needs no checks of its own.
// Each `what` names the word in a message.
class Arguments {
 public:
  // `input`, from -x, follows the words. Both must outlive all that is taken from here.
  Arguments(std::span<const std::string_view> words, std::optional<std::string_view> input);

  bool more() const { return !mistake_ && next_ < words_.size(); }
  std::string_view word(std::string_view what);
  // Like word(), but takes `input` ahead of its turn, so that options can follow it.
  std::string_view value();
  // One or more, to the end.
  std::vector<std::string_view> keys();
  // For the C API's strings, which cannot hold a NUL.
  std::string text(std::string_view what);
  // A file's name, or - for a standard stream.
  std::string file();
  int64_t integer(std::string_view what);
  int64_t integer(std::string_view what, int64_t low, int64_t high);
  std::chrono::milliseconds time(Unit unit);
  std::chrono::milliseconds positive_time(Unit unit);

  // Takes the next word if it is the lower-case `keyword`, in any case.
  bool accept(std::string_view keyword);
  // The same, with or without two dashes in front.
  bool accept_option(std::string_view name);
  // Takes "--name VALUE" or "--name=VALUE", if that comes next, and gives the value.
  std::optional<std::string_view> accept_valued_option(std::string_view name,
                                                       std::string_view what);
  // Takes EX, PX, EXAT or PXAT with its number, if that comes next.
  std::optional<Expiry> accept_expiry();

  void fail(std::string message);
  // The next word, if there is one, is a mistake.
  void expect_end();
  Result<> finish();

 private:
  std::vector<std::string_view> words_;
  size_t next_ = 0;
  bool ends_with_input_;
  std::optional<Error> mistake_;
};

}  // namespace larder::cli
