#include <fmt/core.h>
#include <sys/stat.h>

#include "base/text.hpp"
#include "client/cli/json_lines.hpp"
#include "client/cli/replacement.hpp"
#include "client/cli/transfer.hpp"

namespace larder::cli {
namespace {

class Exporter {
 public:
  // `name` is the destination's, for messages.
  Exporter(const Options& options, Databases databases, std::string name)
      : options_(options), databases_(databases), name_(std::move(name)) {}

  Outcome write_to(std::FILE* file) {
    for (int database = 0; database < LARDER_DATABASES; ++database) {
      if (!databases_[database]) continue;
      if (Outcome outcome = write_database(database, file); !outcome) return outcome;
    }
    return std::fflush(file) == 0 ? Outcome() : cannot_write(name_);
  }

  uint64_t keys() const { return keys_; }

 private:
  Outcome write_database(int database, std::FILE* file) {
    constexpr size_t kStep = 1000;
    const Answer<Client> client = options_.connect(database, kTransferTimeout);
    if (!client) return client;
    Outcome outcome;
    uint64_t cursor = 0;
    do {
      const auto next = client->scan_step(cursor, "*", kStep, [&](std::string_view key) {
        if (outcome) outcome = write_key(*client, database, key, file);
      });
      if (!next) return next;
      cursor = *next;
    } while (outcome && cursor != 0);
    return outcome;
  }

  // One read gives the value and the deadline, so that they belong together.
  Outcome write_key(const Client& client, int database, std::string_view key, std::FILE* file) {
    larder_read read{};
    do {
      if (read.len > buffer_.size()) buffer_.resize(std::max(read.len, 2 * buffer_.size()));
      read = {key.data(), key.size(), buffer_.data(), buffer_.size(), 0, 0, {}};
      if (const Status status = client.get_many(std::span(&read, 1)); !status) return status;
    } while (read.status == LARDER_BUFFER_TOO_SMALL);
    if (read.status == LARDER_MISS) return {};  // gone since the scan saw it
    if (read.status != LARDER_OK) return Status(read.status);

    const std::string line =
        format_line(database, key, {buffer_.data(), read.len}, read.deadline_ms);
    if (std::fwrite(line.data(), 1, line.size(), file) != line.size()) return cannot_write(name_);
    ++keys_;
    return {};
  }

  const Options& options_;
  Databases databases_;
  std::string name_;
  std::string buffer_;
  uint64_t keys_ = 0;
};

Outcome export_databases(const Context& context, const std::string& path, Databases databases) {
  if (path == "-") return Exporter(context.options, databases, "standard output").write_to(stdout);
  Exporter exporter(context.options, databases, quote(path));

  // A pipe or a device is written to, never replaced.
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    std::FILE* file = std::fopen(path.c_str(), "we");
    if (file == nullptr) return cannot_write(quote(path));
    Outcome outcome = exporter.write_to(file);
    std::fclose(file);
    return outcome;
  }

  Outcome outcome = replace_file(path, [&](std::FILE* file) { return exporter.write_to(file); });
  if (outcome) context.out.line("exported " + count_keys(exporter.keys()));
  return outcome;
}

}  // namespace

Outcome export_keys(const Context& context, const std::string& path, const Upstreams& upstreams) {
  if (const std::optional<int> named = context.options.database)
    return export_databases(context, path, Databases().set(*named));
  Outcome outcome = export_databases(context, path, ~upstreams.any);
  if (!outcome || upstreams.any.none()) return outcome;
  std::string left_out;
  for (int database = 0; database < LARDER_DATABASES; ++database) {
    if (upstreams.any[database])
      left_out += fmt::format("{}{}", left_out.empty() ? "" : ", ", database);
  }
  return {
      kDone,
      fmt::format(
          "left out each database that has an upstream ({}); name one with -n to export its copies",
          left_out)};
}

}  // namespace larder::cli
