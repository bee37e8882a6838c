#include "daemon/resp/labels.hpp"

#include "daemon/resp/families.hpp"

namespace larder::resp {
namespace {

constexpr size_t kMaxLabelSize = 1024;
constexpr std::string_view kLabelRule = "cannot contain spaces, newlines or special characters.";

}  // namespace

// Labels go into CLIENT LIST as they are, so they must not be able to break its lines.
bool set_label(Call& call, std::string& label, std::string_view text, std::string_view subject) {
  if (!std::ranges::all_of(text, [](char byte) { return byte >= '!' && byte <= '~'; })) {
    call.error(fmt::format("{} {}", subject, kLabelRule));
    return false;
  }
  if (text.size() > kMaxLabelSize) {
    call.error(fmt::format("{} cannot be longer than {} bytes.", subject, kMaxLabelSize));
    return false;
  }
  label = text;
  return true;
}

bool rename_client(Call& call, std::string_view text) {
  std::string name;
  if (!set_label(call, name, text, "Client names")) return false;
  session_of(call).set_name(name);
  return true;
}

}  // namespace larder::resp
