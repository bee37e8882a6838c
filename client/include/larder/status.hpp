// A part of larder.hpp: how a call ended.
#ifndef LARDER_STATUS_HPP
#define LARDER_STATUS_HPP

#include <larder/larder.h>

#include <string>
#include <utility>

namespace larder {

// How a call ended: done, declined (a miss, an unmet condition, a short buffer) or failed.
// Only a failure allocates.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(larder_status code, std::string message) : code_(code), message_(std::move(message)) {}
  // From the C call that this thread has just made.
  Status(larder_status code) : code_(code) {
    if (failed()) message_ = larder_last_error();
  }

  larder_status code() const { return code_; }
  bool ok() const { return code_ == LARDER_OK; }
  explicit operator bool() const { return ok(); }
  bool miss() const { return code_ == LARDER_MISS; }
  bool failed() const {
    return !ok() && !miss() && code_ != LARDER_CONDITION_FAILED &&
           code_ != LARDER_BUFFER_TOO_SMALL && code_ != LARDER_PENDING;
  }
  // For a failure, the cause and the remedy. Valid as long as this object.
  const char* message() const {
    return message_.empty() ? larder_strerror(code_) : message_.c_str();
  }

 private:
  larder_status code_ = LARDER_OK;
  std::string message_;
};

// A status with a value. Unless the status is ok, the value is T(), or what the call says it is.
template <class T>
class [[nodiscard]] Answer : public Status {
 public:
  Answer(Status status, T value = T()) : Status(std::move(status)), value_(std::move(value)) {}

  T& operator*() & { return value_; }
  const T& operator*() const& { return value_; }
  T operator*() && { return std::move(value_); }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }
  T value_or(T otherwise) const& { return ok() ? value_ : std::move(otherwise); }
  T value_or(T otherwise) && { return ok() ? std::move(value_) : std::move(otherwise); }

 private:
  T value_;
};

}  // namespace larder

#endif  // LARDER_STATUS_HPP
