// The methods that run a command or a script, and how a reply becomes Python's values.
#pragma once

#include <new>
#include <vector>

#include "handle.hpp"

namespace larder_python {

// False, with an exception set, unless every item of the tuple is str or bytes.
inline bool view_items(PyObject* tuple, std::vector<larder_bytes>& views) {
  views.reserve(PyTuple_GET_SIZE(tuple));
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(tuple); ++index) {
    std::string_view view;
    if (!to_view(PyTuple_GET_ITEM(tuple, index), &view)) return false;
    views.push_back({view.data(), view.size()});
  }
  return true;
}

// An array gives a list whose items are yet to be set.
inline PyObject* value_of(const larder_reply* reply) {
  size_t size = 0;
  const char* bytes = larder_reply_bytes(reply, &size);
  switch (larder_reply_type_of(reply)) {
    case LARDER_REPLY_NULL: break;
    case LARDER_REPLY_INTEGER: return PyLong_FromLongLong(larder_reply_integer(reply));
    case LARDER_REPLY_STRING:
    case LARDER_REPLY_STATUS: return PyBytes_FromStringAndSize(bytes, Py_ssize_t(size));
    case LARDER_REPLY_ERROR: return make_error(LARDER_COMMAND_FAILED, {bytes, size});
    case LARDER_REPLY_ARRAY: return PyList_New(Py_ssize_t(larder_reply_count(reply)));
  }
  Py_RETURN_NONE;
}

// Arrays may nest more deeply than a thread's stack would allow, so this does not recurse.
inline bool fill_lists(const larder_reply* reply, PyObject* outermost) try {
  std::vector<std::pair<const larder_reply*, PyObject*>> unfilled = {{reply, outermost}};
  while (!unfilled.empty()) {
    const auto [array, list] = unfilled.back();
    unfilled.pop_back();
    for (size_t index = 0; index < larder_reply_count(array); ++index) {
      const larder_reply* element = larder_reply_element(array, index);
      PyObject* item = value_of(element);
      if (item == nullptr) return false;
      PyList_SET_ITEM(list, Py_ssize_t(index), item);
      if (larder_reply_count(element) != 0) unfilled.emplace_back(element, item);
    }
  }
  return true;
} catch (const std::bad_alloc&) {
  PyErr_NoMemory();
  return false;
}

inline PyObject* values_of(const larder_reply* reply) {
  PyObject* value = value_of(reply);
  if (value != nullptr && !fill_lists(reply, value)) Py_CLEAR(value);
  return value;
}

inline PyObject* take_reply(larder_status status, larder_reply* reply) {
  if (status != LARDER_OK) return raise_error(status);
  PyObject* value = values_of(reply);
  larder_reply_free(reply);
  return value;
}

// Takes the words as a tuple, which no other thread can change meanwhile.
inline PyObject* run_words(Handle* self, PyObject* word_tuple) try {
  std::vector<larder_bytes> words;
  if (!view_items(word_tuple, words)) return nullptr;
  larder_reply* reply = nullptr;
  const larder_status status = call(self, larder_command, words.data(), words.size(), &reply);
  return take_reply(status, reply);
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

// Takes the keys and the arguments as tuples, which no other thread can change meanwhile.
inline PyObject* eval(Handle* self, PyObject* args) try {
  std::string_view script;
  PyObject* key_tuple = nullptr;
  PyObject* argument_tuple = nullptr;
  std::vector<larder_bytes> keys, arguments;
  if (!PyArg_ParseTuple(args, "O&O!O!", to_view, &script, &PyTuple_Type, &key_tuple, &PyTuple_Type,
                        &argument_tuple) ||
      !view_items(key_tuple, keys) || !view_items(argument_tuple, arguments)) {
    return nullptr;
  }
  larder_reply* reply = nullptr;
  const larder_status status = call(self, larder_eval, script.data(), script.size(), keys.data(),
                                    keys.size(), arguments.data(), arguments.size(), &reply);
  return take_reply(status, reply);
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

}  // namespace larder_python
