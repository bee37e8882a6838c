// larder._core: the types that the clients are built on. _core.pyi lists their methods.
#include "async_reads.hpp"
#include "callbacks.hpp"
#include "collections.hpp"
#include "commands.hpp"
#include "dispatch.hpp"
#include "reads.hpp"
#include "session.hpp"
#include "writes.hpp"

namespace larder_python {
namespace {

int open_handle(Handle* self, PyObject* args, PyObject* /*keywords*/) try {
  const char* socket = nullptr;
  const char* name = nullptr;
  int database = 0, lazy = 0, fail_fast = 0, heeds_gevent = 0;
  long long timeout_ms = 0;
  PyObject* loads = nullptr;
  if (!PyArg_ParseTuple(args, "ziLzOppp", &socket, &database, &timeout_ms, &name, &loads, &lazy,
                        &fail_fast, &heeds_gevent)) {
    return -1;
  }
  larder_options* options = larder_options_new();
  if (options == nullptr) {
    PyErr_NoMemory();
    return -1;
  }
  larder_options_set_database(options, database);
  larder_options_set_timeout(options, timeout_ms);
  larder_options_set_name(options, name);
  larder_options_set_lazy_connect(options, lazy);
  larder_options_set_fail_fast(options, fail_fast);
  larder_client* client = nullptr;
  PyThreadState* thread = PyEval_SaveThread();
  const larder_status status = larder_open(socket, options, &client);
  PyEval_RestoreThread(thread);
  larder_options_free(options);
  if (status != LARDER_OK) {
    raise_error(status);
    return -1;
  }
  SharedClient owner(client, larder_close);
  if (!check_unopened(self)) return -1;
  self->owner = new SharedClient(std::move(owner));
  self->client = client;
  self->heeds_gevent = heeds_gevent != 0;
  self->open = true;
  Py_XSETREF(self->loads, loads != Py_None ? Py_NewRef(loads) : nullptr);
  return 0;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory(), -1;
}

int open_front(Handle* self, PyObject* args, PyObject* /*keywords*/) {
  PyObject* connection = nullptr;
  int fails_open = 0;
  if (!PyArg_ParseTuple(args, "O!p", handle_type, &connection, &fails_open)) return -1;
  if (!check_unopened(self)) return -1;
  self->connection = reinterpret_cast<Handle*>(Py_NewRef(connection));
  self->fails_open = fails_open != 0;
  return 0;
}

PyObject* close_handle(Handle* self, PyObject* /*unused*/) {
  self->open = false;
  free_if_done(self);
  Py_RETURN_NONE;
}

int traverse(Handle* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(self->loads);
  Py_VISIT(self->connection);
  return 0;
}

void destroy(Handle* self) {
  PyObject_GC_UnTrack(self);
  self->open = false;
  self->waiting = 0;
  free_if_done(self);
  Py_XDECREF(self->loads);
  Py_XDECREF(self->connection);
  free_object(&self->base);
}

PyObject* socket_path(Handle* self, PyObject* /*unused*/) {
  return self->open ? PyUnicode_DecodeFSDefault(larder_socket(self->client)) : raise_error(kClosed);
}

PyObject* is_down(Handle* self, PyObject* /*unused*/) {
  return self->open ? PyBool_FromLong(larder_is_down(self->client)) : raise_error(kClosed);
}

template <auto kFunction>
PyObject* command(Handle* self, PyObject* /*unused*/) {
  const larder_status status = call(self, kFunction);
  return status == LARDER_OK ? Py_NewRef(Py_None) : raise_error(status);
}

PyObject* count_keys(Handle* self, PyObject* /*unused*/) {
  uint64_t keys = 0;
  const larder_status status = call(self, larder_size, &keys);
  return status == LARDER_OK ? PyLong_FromUnsignedLongLong(keys) : raise_error(status);
}

PyObject* config_set(Handle* self, PyObject* args) {
  const char* name = nullptr;
  const char* value = nullptr;
  if (!PyArg_ParseTuple(args, "ss", &name, &value)) return nullptr;
  return outcome(call(self, larder_config_set, name, value));
}

// For the posts that were made before gevent came in, or in other threads.
PyObject* sync_threads(Handle* self, PyObject* /*unused*/) {
  if (!self->open) return raise_error(kClosed);
  return outcome(without_gil(self, larder_sync));
}

// ---- The types ----

template <class Function>
PyMethodDef method(const char* name, Function* function, int flags, const char* doc = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), flags, doc};
}

template <Name kName, auto kFunction, int kFlags = METH_VARARGS>
PyMethodDef may_wait(const char* doc = nullptr) {
  return method(kName.text.data(), run_method<kName, kFunction, kFlags>, kFlags, doc);
}

template <class Pointee>
PyType_Slot slot(int number, Pointee* pointer) {
  return {number, reinterpret_cast<void*>(pointer)};
}

constexpr int kFast = METH_FASTCALL | METH_KEYWORDS;
constexpr const char* kGetDoc =
    "get($self, key, /, default=None)\n--\n\nThe key's value, or `default`.";
constexpr const char* kHgetDoc =
    "hget($self, key, name, /, default=None)\n--\n\nA hash's field, or `default`.";

PyMethodDef handle_methods[] = {
    method("get", run_fast_method<"get", get, 1>, kFast, kGetDoc),
    method("hget", run_fast_method<"hget", hget, 2>, kFast, kHgetDoc),
    may_wait<"hgetall", hgetall, METH_O>("One version of a hash; empty if the key is absent."),
    may_wait<"smembers", smembers, METH_O>("One version of a set; empty if the key is absent."),
    may_wait<"sismember", sismember>("Whether a set has this member."),
    may_wait<"zscore", zscore>("The score of a sorted set's member, or None."),
    may_wait<"ping", command<larder_ping>, METH_NOARGS>("Raises unless the daemon answers."),
    may_wait<"sync", command<larder_sync>, METH_NOARGS>("Waits for posts; raises if one failed."),
    may_wait<"save", command<larder_save>, METH_NOARGS>("Returns once a new snapshot is on disk."),
    may_wait<"size", count_keys, METH_NOARGS>("The number of keys in the database."),
    may_wait<"_get_many", get_many>(),
    may_wait<"_time_left", time_left, METH_O>(),
    may_wait<"_getdel", getdel, METH_O>(),
    may_wait<"_getex", getex>(),
    may_wait<"_set", set>(),
    may_wait<"_set_many", set_many>(),
    may_wait<"_delete", del>(),
    may_wait<"_delete_matching", del_matching>(),
    may_wait<"_incr", incr>(),
    may_wait<"_expire", expire>(),
    may_wait<"_clear", clear>(),
    may_wait<"_compute", compute>(),
    may_wait<"_hmget", hmget>(),
    may_wait<"_hset", edit<hset_in_turn>>(),
    may_wait<"_hdel", edit<larder_hdel>>(),
    may_wait<"_sadd", edit<larder_sadd>>(),
    may_wait<"_srem", edit<larder_srem>>(),
    may_wait<"_command", run_words>(),
    may_wait<"_eval", eval>(),
    may_wait<"_scan", scan>(),
    may_wait<"_info", ask<larder_info>>(),
    may_wait<"_config_get", ask<larder_config_get>>(),
    may_wait<"_config_set", config_set>(),
    method("close", close_handle, METH_NOARGS, "Calls under way finish; later ones raise Closed."),
    method("_get_if_fresh", get_if_fresh, METH_FASTCALL),
    method("_is_down", is_down, METH_NOARGS),
    method("_socket", socket_path, METH_NOARGS),
    method("_sync_threads", sync_threads, METH_NOARGS),
    {}};
PyType_Slot handle_slots[] = {slot(Py_tp_init, open_handle),
                              slot(Py_tp_traverse, traverse),
                              slot(Py_tp_dealloc, destroy),
                              slot(Py_tp_methods, handle_methods),
                              {}};

PyType_Slot front_slots[] = {
    slot(Py_tp_init, open_front), slot(Py_tp_traverse, traverse), slot(Py_tp_dealloc, destroy), {}};

PyMethodDef session_methods[] = {may_wait<"_get_many", get_all>(),
                                 may_wait<"_get_or_lease", get_or_lease>(),
                                 may_wait<"_fulfil", fulfil>(),
                                 method("_release", release, METH_VARARGS),
                                 method("_next", next_completion, METH_NOARGS),
                                 method("_spin", spin, METH_NOARGS),
                                 method("fileno", descriptor, METH_NOARGS),
                                 {}};
PyType_Slot session_slots[] = {slot(Py_tp_init, open_session),
                               slot(Py_tp_traverse, traverse),
                               slot(Py_tp_dealloc, destroy),
                               slot(Py_tp_methods, session_methods),
                               {}};

PyMethodDef async_methods[] = {
    method("get", look_up<1>, kFast, kGetDoc), method("hget", look_up<2>, kFast, kHgetDoc), {}};
PyType_Slot async_slots[] = {slot(Py_tp_init, init_async_reads),
                             slot(Py_tp_traverse, traverse_async_reads),
                             slot(Py_tp_dealloc, destroy_async_reads),
                             slot(Py_tp_methods, async_methods),
                             {}};

// With these it is a collections.abc.Coroutine, which asyncio makes a task of.
PyMethodDef lookup_methods[] = {method("send", send_to_lookup, METH_O),
                                method("throw", throw_into_lookup, METH_VARARGS),
                                method("close", close_lookup, METH_NOARGS),
                                {}};
PyType_Slot lookup_slots[] = {
    slot(Py_am_await, PyObject_SelfIter),  slot(Py_am_send, resume),
    slot(Py_tp_iter, PyObject_SelfIter),   slot(Py_tp_iternext, next_of_lookup),
    slot(Py_tp_traverse, traverse_lookup), slot(Py_tp_dealloc, destroy_lookup),
    slot(Py_tp_methods, lookup_methods),   {}};

// Null if it, or an earlier step, has raised.
PyTypeObject* make_type(const char* name, int size, PyType_Slot* slots,
                        unsigned flags = Py_TPFLAGS_BASETYPE, PyTypeObject* base = nullptr) {
  if (PyErr_Occurred() != nullptr) return nullptr;
  PyType_Spec spec{name, size, 0, unsigned(Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | flags), slots};
  return reinterpret_cast<PyTypeObject*>(
      PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(base)));
}

PyObject* make_contents() {
  gevent_name = PyUnicode_InternFromString("gevent");
  pending_type = PyObject_CallFunction(reinterpret_cast<PyObject*>(&PyType_Type), "s(O){s()}",
                                       "Pending", &PyTuple_Type, "__slots__");
  handle_type = make_type("larder._core.Handle", sizeof(Handle), handle_slots);
  lookup_type = make_type("larder._core.Lookup", sizeof(Lookup), lookup_slots,
                          Py_TPFLAGS_DISALLOW_INSTANTIATION);
  PyTypeObject* session_type = make_type("larder._core.Session", sizeof(Handle), session_slots,
                                         Py_TPFLAGS_BASETYPE, handle_type);
  PyTypeObject* front_type = make_type("larder._core.Front", sizeof(Handle), front_slots,
                                       Py_TPFLAGS_BASETYPE, handle_type);
  PyTypeObject* async_type = make_type("larder._core.AsyncReads", sizeof(AsyncReads), async_slots);
  return Py_BuildValue("{sOsNsNsNsOsssLsLsisisisisisi}", "Handle", handle_type, "Front", front_type,
                       "Session", session_type, "AsyncReads", async_type, "Pending", pending_type,
                       "VERSION", larder_version(), "NO_TTL", static_cast<long long>(LARDER_NO_TTL),
                       "DEFAULT_LEASE_MS", static_cast<long long>(LARDER_DEFAULT_LEASE_MS), "POST",
                       LARDER_POST, "DEADLINE", LARDER_DEADLINE, "KEEP_TTL", LARDER_KEEP_TTL,
                       "IF_ABSENT", LARDER_IF_ABSENT, "IF_PRESENT", LARDER_IF_PRESENT, "IF_EQUAL",
                       LARDER_IF_EQUAL);
}

PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                          "larder._core",
                          nullptr,
                          -1,
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr};

}  // namespace
}  // namespace larder_python

PyMODINIT_FUNC PyInit__core() {
  PyObject* module = PyModule_Create(&larder_python::definition);
  if (module == nullptr) return nullptr;
  PyObject* contents = larder_python::make_contents();
  if (contents == nullptr || PyDict_Update(PyModule_GetDict(module), contents) != 0) {
    Py_CLEAR(module);
  }
  Py_XDECREF(contents);
  return module;
}
