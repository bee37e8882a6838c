#include "config/password.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "config/text_file.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

bool is_capital(char byte) { return (byte >= 'A' && byte <= 'Z') || byte == '_'; }
bool is_small_letter(char byte) { return byte >= 'a' && byte <= 'z'; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_in_name(char byte) { return is_capital(byte) || is_small_letter(byte) || is_digit(byte); }

// The name of a shell variable that `text` starts with, or nothing.
std::string_view leading_name(std::string_view text) {
  if (text.empty() || is_digit(text[0])) return {};
  return text.substr(0, std::ranges::find_if_not(text, is_in_name) - text.begin());
}

bool is_in_capitals(std::string_view name) {
  return !name.empty() && std::ranges::none_of(name, is_small_letter);
}

// The length of the ${NAME}, ${NAME:-default}, $(NAME) or $(command) that `text` starts with, or 0.
size_t bracketed_variable_size(std::string_view text) {
  if (!text.starts_with("${") && !text.starts_with("$(")) return 0;
  const size_t end = text.find(text[1] == '{' ? '}' : ')');
  return end == text.npos || leading_name(text.substr(2)).empty() ? 0 : end + 1;
}

bool is_variable(std::string_view text) {
  if (!text.starts_with('$')) return false;
  const std::string_view name = leading_name(text.substr(1));
  return bracketed_variable_size(text) == text.size() ||
         (is_in_capitals(name) && name.size() + 1 == text.size());
}

bool may_hold_variable(std::string_view text) {
  for (size_t place = text.find('$'); place != text.npos; place = text.find('$', place + 1)) {
    if (bracketed_variable_size(text.substr(place)) != 0) return true;
    // Inside a word, as in "pa$$word", a $ is nearly always meant as itself.
    const bool starts_word = place == 0 || !(is_in_name(text[place - 1]) || text[place - 1] == '$');
    const std::string_view name = leading_name(text.substr(place + 1));
    if (is_in_capitals(name) || (starts_word && !name.empty())) return true;
  }
  return false;
}

Result<> check_password_size(std::string_view password) {
  if (password.size() <= kMaxPasswordSize) return {};
  return Error{fmt::format("is longer than the {} bytes that AUTH can carry; choose a shorter one",
                           kMaxPasswordSize)};
}

Result<std::string> password_in(std::string_view text) {
  const std::string_view password = trim(text);
  if (password.empty()) return Error{"it is empty; write the password in it"};
  if (password.find_first_of("\r\n") != std::string_view::npos) {
    return Error{"it has several lines; it must hold the password alone"};
  }
  // A space next to the password may be a slip or a part of it. A wrong guess would be hard to
  // trace, so the file is refused.
  const size_t start = password.data() - text.data();
  const auto is_blank = [&](size_t place) {
    return place < text.size() && (text[place] == ' ' || text[place] == '\t');
  };
  if ((start > 0 && is_blank(start - 1)) || is_blank(start + password.size())) {
    return Error{
        "its line starts or ends with a space or tab; remove that, or if it is part of the "
        "password, give the password in the configuration, in single quotes"};
  }
  if (const Result<> fits = check_password_size(password); !fits) {
    return Error{"its password " + fits.error().message};
  }
  return std::string(password);
}

}  // namespace

Result<> check_typed_password(std::string_view password, std::string_view file_key) {
  if (!is_variable(password)) return check_password_size(password);
  return Error{fmt::format(
      "names a variable, and Larder expands none; write the password itself, or put it in a file "
      "and set {}, which also takes a password that really looks like a variable",
      file_key)};
}

void warn_of_variable(std::string_view subject, std::string_view password,
                      std::string_view file_key) {
  if (!may_hold_variable(password)) return;
  log::warning(
      "{} may name a variable, but Larder expands none and uses it as typed; if that is what you "
      "meant, moving it to a file named by {} ends this warning",
      subject, file_key);
}

bool may_hold_password(std::string_view text) {
  return to_lower(text).find("pass") != std::string::npos || text.find("://") != text.npos;
}

Result<std::string> read_password_file(std::string_view file_key, const std::string& path) {
  Result<std::string> text = read_text_file(path);
  if (text) text = password_in(*text);
  if (text) return text;
  return Error{
      fmt::format("cannot use the {} {}: {}", file_key, quote(path), text.error().message)};
}

}  // namespace larder::config
