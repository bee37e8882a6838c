#include "session_handler.hpp"

#include <utility>

#include "messages.hpp"
#include "session_store.hpp"
#include "settings.hpp"

namespace larder_php {
namespace {

// PHP's own pointer to it is lost if a subclass of SessionHandler never calls parent::close().
thread_local SessionStore* open_store = nullptr;

bool is_regenerating_id() {
  for (auto* call = EG(current_execute_data); call != nullptr; call = call->prev_execute_data) {
    if (call->func == nullptr || call->func->type != ZEND_INTERNAL_FUNCTION) continue;
    const zend_string* name = call->func->common.function_name;
    if (name != nullptr && view_of(name) == "session_regenerate_id") return true;
  }
  return false;
}

PS_OPEN_FUNC(larder) {
  if (open_store == nullptr) {
    // Unlike a cache entry, a session cannot be done without, so its calls wait out a restart.
    const Opened opened = connect({.fail_fast = false});
    if (opened.connection == nullptr) {
      warn(opened.problem);
      return FAILURE;
    }
    open_store = new SessionStore(*opened.connection, view_of(worker().prefix));
  }
  *mod_data = open_store;
  return SUCCESS;
}

PS_CLOSE_FUNC(larder) {
  // Regenerating opens again at once, and the session must not move because a setting has changed.
  if (open_store != nullptr && is_regenerating_id()) {
    open_store->unlock();
  } else {
    close_session_store();
  }
  *mod_data = nullptr;
  return SUCCESS;
}

// A subclass of SessionHandler can make these calls in any order.
PS_READ_FUNC(larder) {
  return open_store != nullptr ? open_store->read(key, maxlifetime, *val) : FAILURE;
}

PS_WRITE_FUNC(larder) {
  return open_store != nullptr ? open_store->write(key, val, maxlifetime) : FAILURE;
}

PS_UPDATE_TIMESTAMP_FUNC(larder) {
  return open_store != nullptr ? open_store->renew(key, maxlifetime) : FAILURE;
}

PS_DESTROY_FUNC(larder) { return open_store != nullptr ? open_store->destroy(key) : FAILURE; }

PS_VALIDATE_SID_FUNC(larder) {
  return open_store != nullptr && open_store->may_exist(key) ? SUCCESS : FAILURE;
}

// The daemon expires them.
PS_GC_FUNC(larder) { return *nrdels = 0; }

PS_CREATE_SID_FUNC(larder) { return php_session_create_id(mod_data); }

const ps_module kHandler = {PS_MOD_UPDATE_TIMESTAMP(larder)};

}  // namespace

void register_session_handler() { php_session_register_module(&kHandler); }

void close_session_store() { delete std::exchange(open_store, nullptr); }

}  // namespace larder_php
