#include "daemon/resp/hub.hpp"

#include "daemon/resp/families.hpp"

namespace larder::resp {

Hub::Hub(commands::Commands& command_layer) : commands(command_layer) {
  for (const Family family :
       {connection_commands(), tracking_commands(), client_commands(), client_list_commands(),
        transaction_commands(), subscribe_commands()}) {
    commands.table().add(family, Command::kNeedsSession | Command::kNotInScripts);
  }
}

}  // namespace larder::resp
