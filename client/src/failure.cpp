#include "client/src/failure.hpp"

#include <array>
#include <cstring>

namespace larder::client {
namespace {

thread_local std::array<char, 512> t_last_error;

}  // namespace

Status fail(Status status, std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) {
    size += part.copy(t_last_error.data() + size, t_last_error.size() - 1 - size);
  }
  t_last_error[size] = '\0';
  return status;
}

const char* last_error() { return t_last_error.data(); }

std::string_view errno_text(int number) {
  const char* text = strerrordesc_np(number);
  return text != nullptr ? text : "unknown error";
}

}  // namespace larder::client
