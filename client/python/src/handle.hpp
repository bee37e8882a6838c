// The object behind a client, its connection and its sessions, and how their methods
// call the C API.
//
// A method that would have had to wait returns null with no exception set. dispatch() then turns
// that into a Pending for a session, and otherwise into a call that lets other greenlets run.
//
// At exit, Python ends a daemon thread where it next asks for the GIL, by unwinding its stack. So
// no destructor here takes the GIL or touches a Python object.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <larder/session.h>

#include <memory>
#include <string_view>
#include <utility>

namespace larder_python {

// A session keeps the C client open, but must not keep its Python object alive.
using SharedClient = std::shared_ptr<larder_client>;

// Every field is guarded by the GIL.
struct Handle {
  PyObject base;
  larder_client* client;
  SharedClient* owner;
  PyObject* loads;  // what get() passes a value through, or null
  size_t waiting;   // calls under way without the GIL
  bool open;
  bool heeds_gevent;

  // A Front has only these two fields. Its methods run on `connection`, or with `fails_open` go
  // through that connection's call().
  Handle* connection;
  bool fails_open;

  larder_session* session;  // or null; the next two are for it
  uint64_t last_tag;
  uint64_t last_lease;
};

inline PyTypeObject* handle_type = nullptr;
inline PyObject* gevent_name = nullptr;

// This is not a status of the C API. larder.errors knows the number.
inline constexpr auto kClosed = static_cast<larder_status>(15);

inline bool is_failure(larder_status status) {
  return status != LARDER_OK && status != LARDER_MISS && status != LARDER_CONDITION_FAILED;
}

// The exception for a status, not yet raised.
inline PyObject* make_error(larder_status status, std::string_view message) {
  PyObject* errors = PyImport_ImportModule("larder.errors");
  if (errors == nullptr) return nullptr;
  PyObject* error = PyObject_CallMethod(errors, "_make", "iy#", status, message.data(),
                                        Py_ssize_t(message.size()));
  Py_DECREF(errors);
  return error;
}

inline PyObject* raise_error(larder_status status) {
  if (status == LARDER_PENDING) return nullptr;
  if (PyObject* error = make_error(status, larder_last_error())) {
    PyErr_SetObject(PyExceptionInstance_Class(error), error);
    Py_DECREF(error);
  }
  return nullptr;
}

inline bool check_unopened(const Handle* self) {
  if (self->owner == nullptr && self->connection == nullptr) return true;
  PyErr_SetString(PyExc_TypeError, "this client is already open; make a new one");
  return false;
}

// The last call to leave a closed handle frees it.
inline void free_if_done(Handle* self) {
  if (self->open || self->waiting != 0) return;
  self->client = nullptr;
  larder_session_close(std::exchange(self->session, nullptr));
  delete std::exchange(self->owner, nullptr);
}

inline void free_object(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

// Asked at each call, since a server may import gevent after the client was made. It is also true
// if the check itself has raised an exception.
inline bool must_let_greenlets_run(Handle* self) {
  if (!self->heeds_gevent) return false;
  PyObject* gevent = PyDict_GetItem(PyImport_GetModuleDict(), gevent_name);
  if (gevent == nullptr || gevent == Py_None) return false;
  PyObject* answer = PyObject_CallMethod(&self->base, "is_among_greenlets", nullptr);
  const bool must = answer != Py_False;
  Py_XDECREF(answer);
  return must;
}

template <class Function, class... Arguments>
larder_status without_gil(Handle* self, Function function, Arguments... arguments) {
  ++self->waiting;
  PyThreadState* thread = PyEval_SaveThread();
  const larder_status status = function(self->client, arguments...);
  PyEval_RestoreThread(thread);
  --self->waiting;
  free_if_done(self);
  return status;
}

// Calls a C function that may wait. For a session the function never waits; otherwise it
// runs without the GIL.
template <class Function, class... Arguments>
larder_status call(Handle* self, Function function, Arguments... arguments) {
  if (must_let_greenlets_run(self)) return LARDER_PENDING;
  if (!self->open) return kClosed;
  if (self->session != nullptr) {
    return function(larder_session_client(self->session, ++self->last_tag), arguments...);
  }
  return without_gil(self, function, arguments...);
}

// True if it was done, False for a miss or a failed condition.
inline PyObject* outcome(larder_status status) {
  return is_failure(status) ? raise_error(status) : PyBool_FromLong(status == LARDER_OK);
}

// An "O&" converter to a string_view. Only immutable types, which stay put without the GIL.
inline int to_view(PyObject* object, void* view) {
  Py_ssize_t size = 0;
  const char* data = nullptr;
  if (PyUnicode_Check(object)) {
    data = PyUnicode_AsUTF8AndSize(object, &size);
  } else if (PyBytes_Check(object)) {
    data = PyBytes_AS_STRING(object);
    size = PyBytes_GET_SIZE(object);
  } else {
    PyErr_Format(PyExc_TypeError, "expected str or bytes, not %.100s", Py_TYPE(object)->tp_name);
  }
  if (data == nullptr) return 0;
  *static_cast<std::string_view*>(view) = {data, static_cast<size_t>(size)};
  return 1;
}

}  // namespace larder_python
