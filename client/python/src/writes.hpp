// The methods that change keys. larder/client.py has already turned options into flags.
#pragma once

#include "handle.hpp"

namespace larder_python {

inline PyObject* set(Handle* self, PyObject* args) {
  std::string_view key, value, expected;
  long long ttl_ms = 0;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "O&O&LIO&", to_view, &key, to_view, &value, &ttl_ms, &flags, to_view,
                        &expected)) {
    return nullptr;
  }
  const larder_write write{key.data(), key.size(), value.data(), value.size(), ttl_ms};
  return outcome(call(self, larder_set_with, &write, flags, expected.data(), expected.size()));
}

// Takes a tuple of (key, value) tuples, which no other thread can change meanwhile.
inline PyObject* set_many(Handle* self, PyObject* args) {
  PyObject* pairs = nullptr;
  long long ttl_ms = 0;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "O!LI", &PyTuple_Type, &pairs, &ttl_ms, &flags)) return nullptr;
  const Py_ssize_t count = PyTuple_GET_SIZE(pairs);
  larder_write* writes = PyMem_New(larder_write, count);
  if (writes == nullptr) return PyErr_NoMemory();
  Py_ssize_t done = 0;
  for (std::string_view key, value; done < count; ++done) {
    if (!PyArg_ParseTuple(PyTuple_GET_ITEM(pairs, done), "O&O&", to_view, &key, to_view, &value)) {
      break;
    }
    writes[done] = {key.data(), key.size(), value.data(), value.size(), ttl_ms};
  }
  PyObject* result =
      done == count ? outcome(call(self, larder_set_many, writes, count, flags)) : nullptr;
  PyMem_Free(writes);
  return result;
}

inline PyObject* del(Handle* self, PyObject* args) {
  std::string_view key, expected;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "O&IO&", to_view, &key, &flags, to_view, &expected)) return nullptr;
  return outcome(
      call(self, larder_del_with, key.data(), key.size(), flags, expected.data(), expected.size()));
}

inline PyObject* del_matching(Handle* self, PyObject* args) {
  std::string_view pattern;
  if (!PyArg_ParseTuple(args, "O&", to_view, &pattern)) return nullptr;
  uint64_t deleted = 0;
  const larder_status status =
      call(self, larder_del_matching, pattern.data(), pattern.size(), nullptr, 0, &deleted);
  return status == LARDER_OK ? PyLong_FromUnsignedLongLong(deleted) : raise_error(status);
}

inline PyObject* incr(Handle* self, PyObject* args) {
  std::string_view key;
  long long by = 0, ttl_ms = 0;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "O&LLI", to_view, &key, &by, &ttl_ms, &flags)) return nullptr;
  int64_t sum = 0;
  const larder_status status =
      call(self, larder_incr_with, key.data(), key.size(), by, ttl_ms, flags, &sum, nullptr);
  if (status == LARDER_MISS) Py_RETURN_NONE;
  return status == LARDER_OK ? PyLong_FromLongLong(sum) : raise_error(status);
}

inline PyObject* expire(Handle* self, PyObject* args) {
  std::string_view key;
  long long ttl_ms = 0;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "O&LI", to_view, &key, &ttl_ms, &flags)) return nullptr;
  if (ttl_ms != LARDER_NO_TTL) {
    return outcome(call(self, larder_expire, key.data(), key.size(), ttl_ms, flags));
  }
  const larder_status status = call(self, larder_persist, key.data(), key.size(), flags);
  return outcome(status == LARDER_CONDITION_FAILED ? LARDER_OK : status);
}

inline PyObject* clear(Handle* self, PyObject* args) {
  int all = 0;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "pI", &all, &flags)) return nullptr;
  return outcome(call(self, all ? larder_clear_all : larder_clear, flags));
}

}  // namespace larder_python
