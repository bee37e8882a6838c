#include "config/text_file.hpp"

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/text.hpp"

namespace larder::config {

Result<std::string> read_text_file(const std::string& path) {
  std::error_code failure;
  const std::filesystem::file_status status = std::filesystem::status(path, failure);
  if (failure) return Error{failure.message()};
  // A pipe could not be read twice, and would hold up a reload for ever.
  if (!is_regular_file(status)) return Error{"it is not a regular file"};

  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileSize + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (file.fail() && !file.eof()) return Error{describe_errno(errno)};
  text.resize(static_cast<size_t>(file.gcount()));
  if (text.size() > kMaxFileSize) return Error{"it is larger than " + human_size(kMaxFileSize)};
  if (text.find('\0') != std::string::npos) return Error{"it is not UTF-8 text; save it as UTF-8"};
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

}  // namespace larder::config
