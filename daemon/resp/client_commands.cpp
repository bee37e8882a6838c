// The subcommands of CLIENT by which a client names, describes and sets up its own connection.
#include "daemon/resp/client_line.hpp"
#include "daemon/resp/families.hpp"
#include "daemon/resp/labels.hpp"

namespace larder::resp {
namespace {

void get_name(Call& call) {
  session_of(call).name().empty() ? call.out.null() : call.out.bulk(session_of(call).name());
}

void set_name(Call& call) {
  if (rename_client(call, call[2])) call.out.ok();
}

void set_info(Call& call) {
  std::string* label = call.is(2, "lib-name")  ? &session_of(call).library_name
                       : call.is(2, "lib-ver") ? &session_of(call).library_version
                                               : nullptr;
  if (label == nullptr)
    return call.error(fmt::format("Unrecognized option '{}'", excerpt(call[2])));
  if (set_label(call, *label, call[3], call[2])) call.out.ok();
}

void reply_mode(Call& call) {
  using enum Session::Replies;
  if (!call.is(2, "on") && !call.is(2, "off") && !call.is(2, "skip")) return call.syntax_error();
  session_of(call).set_replies(call.is(2, "on") ? kOn : call.is(2, "off") ? kOff : kSkipNext);
  call.out.ok();
}

void no_evict(Call& call) {
  if (!call.is(2, "on") && !call.is(2, "off")) return call.syntax_error();
  session_of(call).no_evict = call.is(2, "on");
  call.out.ok();
}

void no_touch(Call& call) {
  if (!call.is(2, "on") && !call.is(2, "off")) return call.syntax_error();
  call.client.counts_accesses = call.is(2, "off");
  // Inside an EXEC it applies to the commands that follow it there too.
  call.operations.set_touching(call.client.counts_accesses);
  call.out.ok();
}

constexpr Command kClientCommands[] = {
    {"client", -2, nullptr},
    {"client|getname", 2, get_name},
    {"client|help", 2, list_subcommands},
    {"client|id", 2, [](Call& call) { call.out.count(session_of(call).id); }},
    {"client|info", 2, [](Call& call) { call.out.text(client_line(session_of(call))); }},
    {"client|no-evict", 3, no_evict},
    {"client|no-touch", 3, no_touch},
    {"client|reply", 3, reply_mode, Command::kNotInMulti},
    {"client|setinfo", 4, set_info},
    {"client|setname", 3, set_name},
};

}  // namespace

Family client_commands() { return kClientCommands; }

}  // namespace larder::resp
