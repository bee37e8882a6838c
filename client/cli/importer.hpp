#pragma once

#include "client/cli/staged_collection.hpp"
#include "client/cli/transfer.hpp"

namespace larder::cli {

// Writes entries in order, in batches that apply whole or not at all. So whatever goes wrong, what
// has been imported is the input up to some line.
class Importer {
 public:
  // For an entry that does not come from a file.
  static constexpr uint64_t kNoLine = 0;

  Importer(const Options& options, const Upstreams& upstreams)
      : options_(options), upstreams_(upstreams) {}

  // A collection's parts must come together and in order. kLeftOut says that this collection did
  // not fit; the caller may then go on with the next key.
  Outcome add(Entry entry, uint64_t line);
  // Writes what is still waiting, and drops a collection whose last part has not come.
  Outcome finish();

  std::string counts() const;
  // What was stored before a failure.
  std::string progress() const;

 private:
  struct Batch {
    int database = 0;
    std::vector<Entry> entries;
    size_t bytes = 0;
    uint64_t expired = 0;
    uint64_t last_line = 0;
  };

  Outcome stage(const Entry& entry, int database);
  Outcome flush();
  Outcome write(const Batch& batch);
  Outcome connect(int database);
  Outcome not_stored(Outcome cause, uint64_t last_line) const;

  const Options& options_;
  Upstreams upstreams_;
  std::array<Client, LARDER_DATABASES> clients_;
  Batch batch_;
  std::optional<StagedCollection> staged_;
  uint64_t imported_ = 0;
  uint64_t expired_ = 0;
  uint64_t done_line_ = 0;
};

}  // namespace larder::cli
