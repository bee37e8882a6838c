// The addon: the C API as plain functions, none of which waits. The classes are in lib/.
#include "completions.hpp"
#include "reads.hpp"
#include "requests.hpp"

namespace larder_node {
namespace {

napi_value use_errors(const Call& call) {
  call.instance.make_error = ask<napi_ref>(napi_create_reference, call.env, call[0], 1);
  return nullptr;
}

napi_value use_pool(const Call& call) {
  void* data = nullptr;
  const auto size = ask<size_t>(napi_get_buffer_info, call.env, call[0], &data);
  call.instance.pool = {static_cast<char*>(data), size};
  return nullptr;
}

napi_value open(const Call& call) {
  const std::unique_ptr<larder_options, void (*)(larder_options*)> options(larder_options_new(),
                                                                           larder_options_free);
  if (!options) throw std::bad_alloc();
  const std::string socket(call.bytes(0, "socket").view());
  const std::string name(call.bytes(1, "name").view());
  larder_options_set_name(options.get(), name.c_str());
  larder_options_set_database(options.get(), static_cast<int>(call.number(2)));
  larder_options_set_timeout(options.get(), call.time(3));
  larder_options_set_fail_fast(options.get(), call.flag(4) ? 1 : 0);
  larder_options_set_lazy_connect(options.get(), 1);
  return Connection::open(call.env, socket.empty() ? nullptr : socket.c_str(), options.get(),
                          call[5]);
}

napi_value close(const Call& call) {
  call.connection().close();
  return nullptr;
}

napi_value set_busy(const Call& call) {
  call.connection().set_busy(call.flag(1));
  return nullptr;
}

napi_value socket(const Call& call) {
  const char* path = larder_socket(call.connection().client());
  return make_string(call.env, path != nullptr ? path : "");
}

napi_value version(const Call& call) { return make_string(call.env, larder_version()); }

constexpr std::pair<const char*, napi_callback> kFunctions[] = {
    {"useErrors", enter<use_errors, 1>},
    {"usePool", enter<use_pool, 1>},
    {"version", enter<version, 0>},
    {"open", enter<open, 6>},
    {"close", enter<close, 1>},
    {"setBusy", enter<set_busy, 2>},
    {"socket", enter<socket, 1>},
    {"get", enter<get, 3>},
    {"getString", enter<get_string, 2>},
    {"ttl", enter<ttl, 2>},
    {"startGet", enter<start_get, 4>},
    {"startTtl", enter<start_ttl, 3>},
    {"getOrLease", enter<get_or_lease, 7>},
    {"lastLease", enter<last_lease, 1>},
    {"fulfil", enter<fulfil, 5>},
    {"release", enter<release, 2>},
    {"set", enter<set, 7>},
    {"setMany", enter<set_many, 6>},
    {"remove", enter<remove, 5>},
    {"removeMatching", enter<remove_matching, 3>},
    {"increment", enter<increment, 6>},
    {"expire", enter<expire, 5>},
    {"persist", enter<persist, 4>},
    {"clear", enter<clear, 3>},
    {"sync", enter<sync, 2>},
    {"ping", enter<ping, 2>},
    {"upstreamMode", enter<upstream_mode, 2>},
    {"info", enter<info, 3>},
    {"scan", enter<scan, 5>},
    {"command", enter<command, 3>},
    {"evaluate", enter<eval, 5>},
    {"spin", enter<spin, 1>},
    {"next", enter<next, 1>},
    {"completedStatus", enter<completed_status, 1>},
    {"completedInteger", enter<completed_integer, 1>},
    {"completedValue", enter<completed_value, 1>},
    {"completedReply", enter<completed_reply, 1>},
};

void free_instance(napi_env env, void* data, void* /*hint*/) {
  const std::unique_ptr<Instance> instance(static_cast<Instance*>(data));
  if (instance->make_error != nullptr) napi_delete_reference(env, instance->make_error);
}

napi_value fill(napi_env env, napi_value exports) try {
  auto owner = std::make_unique<Instance>();
  check(napi_set_instance_data(env, owner.get(), free_instance, nullptr));
  Instance* const instance = owner.release();
  for (const auto& [name, callback] : kFunctions) {
    const napi_value function =
        ask(napi_create_function, env, name, NAPI_AUTO_LENGTH, callback, instance);
    check(napi_set_named_property(env, exports, name, function));
  }
  return exports;
} catch (...) {
  napi_throw_error(env, nullptr, "Larder's addon could not be set up");
  return nullptr;
}

}  // namespace
}  // namespace larder_node

NAPI_MODULE_INIT() { return larder_node::fill(env, exports); }
