#pragma once

#include "daemon/reply/writer.hpp"

namespace larder::commands {

// A command that goes on over several turns of the loop, and keeps its place between them.
class Job {
 public:
  virtual ~Job() = default;
  // Does a slice of the work, or writes a slice of the reply. True once the reply is whole.
  virtual bool step(reply::Writer& out) = 0;
  virtual size_t memory() const { return 0; }
  // Whether part of the reply has been written, so that nothing else may be until the rest is.
  virtual bool is_replying() const { return false; }
};

}  // namespace larder::commands
