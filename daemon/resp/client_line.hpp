// A client's line in CLIENT INFO and CLIENT LIST: the fields of Redis 7.2, in its order.
#pragma once

#include <string>

namespace larder::resp {

class Session;

std::string client_line(const Session& session);

}  // namespace larder::resp
