#include "daemon/commands/client.hpp"

#include "daemon/commands/commands.hpp"

namespace larder::commands {

Client::Client(Commands& commands, reply::Buffer& out, std::string_view account_name)
    : out_(out),
      statistics_(commands.statistics()),
      journal_(commands.durability().journal_progress()),
      account_(std::in_place, statistics_.accounts(), account_name),
      progress_(commands.engine()) {}

void Client::set_account(std::string_view name) {
  account_.emplace(statistics_.accounts(), name).take_turn();
}

Client::LateReply Client::defer_reply() {
  awaits_reply_ = true;
  return [this, weak = weak_from_this()](const reply::Value& reply) {
    const auto alive = weak.lock();
    if (!alive) return;
    awaits_reply_ = false;
    on_late_reply(reply);
  };
}

}  // namespace larder::commands
