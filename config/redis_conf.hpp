// The directives of redis.conf and valkey.conf that are not settings here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace larder::config {

// Whether the name fits one of these shell patterns, which spaces separate.
bool matches_any(std::string_view patterns, const std::string& name);

// If `name` is such a directive, a sentence that gives Larder's setting of the same meaning, or
// says that there is none. The name must not be one of Larder's own settings.
std::optional<std::string> advice_for_redis_directive(std::string_view name);

}  // namespace larder::config
