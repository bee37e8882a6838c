// The work that one client's request has done in earlier turns of the loop.
//
// A request that would hold the loop, to make room or to copy a long value, does a slice of that
// and answers kUnfinished. It has then changed nothing, and its front runs it again from the start
// on a later turn. So it takes effect all at once, in its last run, on the keys as they are then.
#pragma once

#include <optional>
#include <string>

#include "base/buffers.hpp"
#include "base/long_bytes.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/commands/job.hpp"
#include "daemon/commands/throttle.hpp"

namespace larder::commands {

class Progress final : private store::Listener {
 public:
  explicit Progress(Engine& engine)
      : keyspace_(engine.keyspace()), reservation_(keyspace_, engine.clock()) {}
  ~Progress() override { forget_source(); }

  // ---- For the front ----

  // Whether a request has begun and is unfinished. Its bytes must stay as they are meanwhile.
  bool under_way() const { return under_way_; }
  // The string that the next request's bytes lie in, so that a long value need not be copied.
  void set_input(SharedString input) { input_ = std::move(input); }
  size_t memory() const {
    return (input_ ? bytes_held(*input_) : 0) + (value_ ? bytes_held(*value_) : 0) +
           (job ? job->memory() : 0);
  }
  bool is_replying() const { return job && job->is_replying(); }

  // ---- For the commands ----

  // If set, each turn steps this instead of running the request again.
  std::unique_ptr<Job> job;
  int64_t spent_us = 0;  // in the earlier turns

  // Called before each further run. False if making room has used up this turn.
  bool resume();
  void end_run(bool finished) {
    if (finished && (under_way_ || input_ || watching_ || reservation_.needs_reset()))
        [[unlikely]] {
      reset();
    }
    under_way_ = !finished;
  }

  store::Reservation& reservation() { return reservation_; }
  Throttle& throttle() { return throttle_; }
  const Throttle& throttle() const { return throttle_; }
  // Null unless the bytes lie in the request's input, or in the value that it has built.
  SharedString owner_of(std::string_view bytes) const;

  // Builds the next slice of a value of `size` bytes, and returns the value once it is complete.
  // The value must depend only on the request and on what `source` holds. extend(out, end) must
  // append to `out` until it holds the value's first `end` bytes.
  template <class Extend>
  std::optional<std::string_view> build_value(const store::Key& source, size_t size,
                                              Extend extend) {
    if (!value_) {
      watch(source);
      reserve_whole(*(value_ = std::make_shared<std::string>()), size);
    }
    extend(*value_, end_of_slice(value_->size(), size));
    return value_->size() == size ? std::optional<std::string_view>(*value_) : std::nullopt;
  }
  // Compares a slice of `item`, which `source` holds, with a value of the same size. Nothing until
  // the answer is known.
  std::optional<bool> compare(const store::Key& source, const shm::ItemView& item,
                              std::string_view value);

 private:
  size_t end_of_slice(size_t done, size_t size) const {
    return reservation_.is_out_of_restarts() ? size : std::min(size, done + kLongBytes);
  }
  void watch(const store::Key& source);
  void on_commit(std::span<const store::Change> batch) override;
  void forget_source();
  void reset();

  store::Keyspace& keyspace_;
  store::Reservation reservation_;
  Throttle throttle_;
  bool under_way_ = false;
  SharedString input_;

  // What has been worked out from one key, and stands only while that key is unchanged.
  std::shared_ptr<std::string> value_;
  size_t compared_ = 0;
  bool watching_ = false;
  std::string source_bytes_;
  store::Key source_;
  bool source_changed_ = false;
};

}  // namespace larder::commands
