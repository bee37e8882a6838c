// Who answers a method that may wait: the C API, or the connection's code in Python.
#pragma once

#include "reads.hpp"

namespace larder_python {

// A request that a session has started: its tag and its lease, in a subclass of tuple.
inline PyObject* pending_type = nullptr;

// Calls handle.hook(name, *args).
inline PyObject* pass_to(Handle* handle, const char* hook, const char* name,
                         std::span<PyObject* const> args) {
  PyObject* all = PyTuple_New(std::ssize(args) + 1);
  PyObject* first = all != nullptr ? PyUnicode_FromString(name) : nullptr;
  PyObject* result = nullptr;
  if (first != nullptr) {
    PyTuple_SET_ITEM(all, 0, first);
    Py_ssize_t index = 0;
    for (PyObject* each : args) PyTuple_SET_ITEM(all, ++index, Py_NewRef(each));
    result = PyObject_CallMethod(&handle->base, hook, "O", all);
  }
  Py_XDECREF(all);
  return result;
}

template <class Run>
PyObject* dispatch(Handle* self, const char* name, std::span<PyObject* const> args, Run run) {
  if (self->fails_open) return pass_to(self->connection, "call", name, args);
  if (self->connection != nullptr) self = self->connection;
  PyObject* result = run(self);
  if (result != nullptr || PyErr_Occurred() != nullptr) return result;
  if (self->session == nullptr) return pass_to(self, "call_among_greenlets", name, args);
  // Taken now: once Python code runs, a finalizer or a signal handler may start another request.
  return PyObject_CallFunction(pending_type, "((KK))",
                               static_cast<unsigned long long>(self->last_tag),
                               static_cast<unsigned long long>(self->last_lease));
}

template <size_t N>
struct Name {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): that is what a string literal is
  constexpr Name(const char (&literal)[N]) { std::copy_n(literal, N, text.begin()); }
  std::array<char, N> text{};
};

template <Name kName, auto kFunction, int kFlags>
PyObject* run_method(Handle* self, PyObject* arg) {
  std::span<PyObject* const> args(&arg, kFlags == METH_O ? 1 : 0);
  if (kFlags == METH_VARARGS) args = {&PyTuple_GET_ITEM(arg, 0), size_t(PyTuple_GET_SIZE(arg))};
  return dispatch(self, kName.text.data(), args,
                  [&](Handle* handle) { return kFunction(handle, arg); });
}

// For get() and hget(), whose one keyword is their last argument.
template <Name kName, auto kFunction, Py_ssize_t kRequired>
PyObject* run_fast_method(Handle* self, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  PyObject* otherwise = default_after<kRequired>(args, count, names);
  if (otherwise == nullptr) return nullptr;
  const size_t total = count + (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
  return dispatch(self, kName.text.data(), {args, total},
                  [&](Handle* handle) { return kFunction(handle, args, otherwise); });
}

}  // namespace larder_python
