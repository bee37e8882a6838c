#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace larder {

// `bytes` in double quotes, with all but printable ASCII escaped: safe for a log or a terminal.
std::string quote(std::string_view bytes);
// Undoes quote(). Nothing if `quoted` is not in that form.
std::optional<std::string> unquote(std::string_view quoted);
// As quote(), but without the quotes, for text that is mostly ours.
std::string printable(std::string_view bytes);

// ASCII only, whatever the locale.
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
// Whether `text` is `lower` in some letter case.
bool equals_lower(std::string_view text, std::string_view lower);

// The stretches between white space.
std::vector<std::string_view> split_words(std::string_view text);

// Accepts only the one way of writing each integer, as Redis does: no plus, space or leading zero.
std::optional<int64_t> parse_integer(std::string_view text);

// As INFO prints sizes: "512B", "1.50M".
std::string human_size(uint64_t bytes);

// "2026-01-31T23:59:59Z"
std::string utc_time(int64_t unix_ms);

}  // namespace larder
