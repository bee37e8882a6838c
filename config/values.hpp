// Names and values as people type them. An error here continues a sentence whose subject is the
// value ("is not a size; ..."), so that the caller decides whether the value may be shown.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace larder::config {

std::string_view trim(std::string_view text);

// Lower case, with hyphens for underscores.
std::string canonical(std::string_view name);

// The start of `text`, quoted for a message.
std::string echo(std::string_view text);

// The choice that `name` is a slip for, or is the start or the end of. Nothing if there is none,
// because a choice that is further away would mean something else.
std::optional<std::string_view> nearest(std::string_view name,
                                        std::span<const std::string_view> choices);

// The position of `text` among `choices`.
Result<size_t> parse_choice(std::string_view text, std::span<const std::string_view> choices);

Result<bool> parse_boolean(std::string_view text);

// Decimal, or with one of TOML's prefixes: 0x, 0o, 0b.
Result<int64_t> parse_whole(std::string_view text, int64_t least, int64_t most);

// Bytes, with Redis's units (k is 1000, kb is 1024) and kib to tib. Saturates at UINT64_MAX.
Result<uint64_t> parse_size(std::string_view text);

// Seconds, or a number and a unit from ms to days. At most a year.
Result<std::chrono::milliseconds> parse_duration(std::string_view text,
                                                 std::chrono::milliseconds least);

// Permission bits, always octal: 660, 0660 or 0o660.
Result<uint32_t> parse_mode(std::string_view text);

// The letters of notify-keyspace-events, put in Redis's order.
Result<std::string> parse_event_classes(std::string_view text);

}  // namespace larder::config
