// larder._core: the type that larder.Client derives from. _core.pyi lists its methods.
#include "callbacks.hpp"
#include "collections.hpp"
#include "commands.hpp"
#include "reads.hpp"
#include "writes.hpp"

namespace larder_python {
namespace {

int open_handle(Handle* self, PyObject* args, PyObject* /*keywords*/) {
  const char* socket = nullptr;
  const char* name = nullptr;
  int database = 0, lazy = 0;
  long long timeout_ms = 0;
  PyObject* loads = nullptr;
  if (!PyArg_ParseTuple(args, "ziLzpO", &socket, &database, &timeout_ms, &name, &lazy, &loads)) {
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
  larder_client* client = nullptr;
  PyThreadState* thread = PyEval_SaveThread();
  const larder_status status = larder_open(socket, options, &client);
  PyEval_RestoreThread(thread);
  larder_options_free(options);
  if (status != LARDER_OK) {
    raise_error(status);
    return -1;
  }
  if (self->client != nullptr) {
    larder_close(client);
    PyErr_SetString(PyExc_TypeError, "this client is already open; make a new one");
    return -1;
  }
  self->client = client;
  self->open = true;
  Py_XSETREF(self->loads, loads != Py_None ? Py_NewRef(loads) : nullptr);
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
  return 0;
}

void destroy(Handle* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  larder_close(self->client);
  Py_XDECREF(self->loads);
  type->tp_free(self);
  Py_DECREF(type);
}

template <auto kFunction>
PyObject* command(Handle* self, PyObject* /*unused*/) {
  const larder_status status = without_gil(self, kFunction);
  return status == LARDER_OK ? Py_NewRef(Py_None) : raise_error(status);
}

PyObject* count_keys(Handle* self, PyObject* /*unused*/) {
  uint64_t keys = 0;
  const larder_status status = without_gil(self, larder_size, &keys);
  return status == LARDER_OK ? PyLong_FromUnsignedLongLong(keys) : raise_error(status);
}

PyObject* config_set(Handle* self, PyObject* args) {
  const char* name = nullptr;
  const char* value = nullptr;
  if (!PyArg_ParseTuple(args, "ss", &name, &value)) return nullptr;
  return outcome(without_gil(self, larder_config_set, name, value));
}

template <class Function>
PyMethodDef method(const char* name, Function* function, int flags, const char* doc = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), flags, doc};
}

PyMethodDef methods[] = {
    method("get", get, METH_FASTCALL | METH_KEYWORDS,
           "get($self, key, /, default=None)\n--\n\nThe key's value, or `default`."),
    method("hget", hget, METH_FASTCALL | METH_KEYWORDS,
           "hget($self, key, name, /, default=None)\n--\n\nA hash's field, or `default`."),
    method("hgetall", hgetall, METH_O, "One version of a hash; empty if the key is absent."),
    method("smembers", smembers, METH_O, "One version of a set; empty if the key is absent."),
    method("sismember", sismember, METH_VARARGS, "Whether a set has this member."),
    method("zscore", zscore, METH_VARARGS, "The score of a sorted set's member, or None."),
    method("close", close_handle, METH_NOARGS, "Calls under way finish; later ones raise Closed."),
    method("ping", command<larder_ping>, METH_NOARGS, "Raises unless the daemon answers."),
    method("sync", command<larder_sync>, METH_NOARGS, "Waits for posts; raises if one failed."),
    method("save", command<larder_save>, METH_NOARGS, "Returns once a new snapshot is on disk."),
    method("size", count_keys, METH_NOARGS, "The number of keys in the database."),
    method("_get_many", get_many, METH_VARARGS),
    method("_get_with_deadline", get_with_deadline, METH_O),
    method("_time_left", time_left, METH_O),
    method("_getdel", getdel, METH_O),
    method("_getex", getex, METH_VARARGS),
    method("_set", set, METH_VARARGS),
    method("_set_many", set_many, METH_VARARGS),
    method("_delete", del, METH_VARARGS),
    method("_incr", incr, METH_VARARGS),
    method("_expire", expire, METH_VARARGS),
    method("_clear", clear, METH_VARARGS),
    method("_compute", compute, METH_VARARGS),
    method("_hmget", hmget, METH_VARARGS),
    method("_hset", edit<hset_in_turn>, METH_VARARGS),
    method("_hdel", edit<larder_hdel>, METH_VARARGS),
    method("_sadd", edit<larder_sadd>, METH_VARARGS),
    method("_srem", edit<larder_srem>, METH_VARARGS),
    method("_command", run_words, METH_VARARGS),
    method("_eval", eval, METH_VARARGS),
    method("_scan", scan, METH_VARARGS),
    method("_info", ask<larder_info>, METH_VARARGS),
    method("_config_get", ask<larder_config_get>, METH_VARARGS),
    method("_config_set", config_set, METH_VARARGS),
    {}};

PyType_Slot slots[] = {{Py_tp_init, reinterpret_cast<void*>(open_handle)},
                       {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                       {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                       {Py_tp_methods, methods},
                       {}};

PyType_Spec handle_spec = {"larder._core.Handle", sizeof(Handle), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};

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
  PyObject* type = PyType_FromSpec(&larder_python::handle_spec);
  PyObject* constants =
      Py_BuildValue("{sNsssLsLsisisisisisi}", "Handle", type, "VERSION", larder_version(), "NO_TTL",
                    static_cast<long long>(LARDER_NO_TTL), "DEFAULT_LEASE_MS",
                    static_cast<long long>(LARDER_DEFAULT_LEASE_MS), "POST", LARDER_POST,
                    "DEADLINE", LARDER_DEADLINE, "KEEP_TTL", LARDER_KEEP_TTL, "IF_ABSENT",
                    LARDER_IF_ABSENT, "IF_PRESENT", LARDER_IF_PRESENT, "IF_EQUAL", LARDER_IF_EQUAL);
  if (constants == nullptr || PyDict_Update(PyModule_GetDict(module), constants) != 0) {
    Py_CLEAR(module);
  }
  Py_XDECREF(constants);
  return module;
}
