// The object behind larder.Client, and how its methods call the C API.
//
// At exit, Python ends a daemon thread where it next asks for the GIL, by unwinding its stack. So
// no destructor here takes the GIL or touches a Python object.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <larder/larder.h>

#include <string_view>
#include <utility>

namespace larder_python {

// Every field is guarded by the GIL.
struct Handle {
  PyObject base;
  larder_client* client;
  PyObject* loads;  // what get() passes a value through, or null
  size_t waiting;   // calls under way without the GIL
  bool open;
};

// No status of the C API. larder.errors knows the number.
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
  if (PyObject* error = make_error(status, larder_last_error())) {
    PyErr_SetObject(PyExceptionInstance_Class(error), error);
    Py_DECREF(error);
  }
  return nullptr;
}

// The last call to leave a closed handle frees it.
inline void free_if_done(Handle* self) {
  if (!self->open && self->waiting == 0) larder_close(std::exchange(self->client, nullptr));
}

template <class Function, class... Arguments>
larder_status without_gil(Handle* self, Function function, Arguments... arguments) {
  if (!self->open) return kClosed;
  ++self->waiting;
  PyThreadState* thread = PyEval_SaveThread();
  const larder_status status = function(self->client, arguments...);
  PyEval_RestoreThread(thread);
  --self->waiting;
  free_if_done(self);
  return status;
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
