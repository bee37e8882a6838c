// session.save_handler = larder
#pragma once

namespace larder_php {

void register_session_handler();
// At the end of a request. It frees the lock that a subclass of SessionHandler has never closed.
void close_session_store();

}  // namespace larder_php
