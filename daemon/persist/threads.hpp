#pragma once

#include <memory>

#include "base/event_loop.hpp"
#include "daemon/persist/environment.hpp"

namespace larder::persist {

// Real threads. The tasks of Threads::kLoop run when `loop` is polled.
Result<std::unique_ptr<Threads>> start_threads(EventLoop& loop);

}  // namespace larder::persist
