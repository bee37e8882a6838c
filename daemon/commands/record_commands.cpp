// RECORD, by which `larder-cli record` starts a recording and collects it:
//
//   RECORD START one-in [database]   gives the maxmemory and the policy in force there,
//                                    and a bit for each database that has a limit of its own
//   RECORD POLL                      gives a Recording::Batch, field by field
//   RECORD STOP                      polls then go on until one says that it is the last
#include "config/database.hpp"
#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

void describe_limit(Call& call, std::optional<int> database) {
  const store::Keyspace& keyspace = call.keyspace();
  const store::Partitions& partitions = keyspace.partitions();
  const config::Settings& settings = call.commands.settings();
  const config::Policy policy =
      database ? config::policy_of(settings, *database) : settings.maxmemory_policy;
  store::Databases limited;
  for (const config::DatabaseLimit& each : settings.databases) limited.add(each.number);
  call.out.array(3);
  call.out.count(database ? partitions.limit(partitions.of(*database)) : keyspace.maxmemory());
  call.out.bulk(config::name_of(policy));
  call.out.count(limited.bits);
}

void start_recording(Call& call) {
  if (call.client.has_connection()) return call.error("RECORD is for larder-cli; run its `record`");
  if (call.size() > 4) return call.syntax_error();
  constexpr std::string_view kBadSample = "a sample is one key in 1 to 1000000";
  const auto one_in = call.at_least(1, 2, kBadSample);
  if (!one_in) return;
  if (*one_in > shm::KeySample::kMaxOneIn) return call.error(kBadSample);
  std::optional<int> database;
  if (call.size() == 4) {
    database = call.database(3);
    if (!database) return;
  }
  const auto databases = database ? store::Databases::only(*database) : store::kAllDatabases;
  if (!call.operations.recording().start(call.client, *one_in, databases)) {
    return call.error("another record, hotkeys or advise --live is running; wait for it to end");
  }
  describe_limit(call, database);
}

// Null if the client has none, and has been told so.
Recording* own_recording(Call& call) {
  Recording& recording = call.operations.recording();
  if (recording.belongs_to(call.client)) return &recording;
  call.error("the recording is over: larderd has restarted, or heard nothing from here for 3 s");
  return nullptr;
}

void poll_recording(Call& call) {
  Recording* recording = own_recording(call);
  if (recording == nullptr) return;
  const Recording::Batch batch = recording->poll();
  const Recording::Totals& totals = batch.totals;
  call.out.array(13);
  call.out.boolean(batch.is_last);
  call.out.integer(batch.elapsed_us);
  call.out.integer(batch.settled_us);
  for (const uint64_t count :
       {totals.reads, totals.misses, totals.lost, totals.old_clients, totals.unreported_reads,
        totals.garbled_clients, totals.refused_clients, totals.hit_bytes, totals.used_memory}) {
    call.out.count(count);
  }
  call.out.bulk({reinterpret_cast<const char*>(batch.reports.data()),
                 batch.reports.size() * sizeof(uint64_t)});
}

void stop_recording(Call& call) {
  if (Recording* recording = own_recording(call)) {
    recording->stop();
    call.out.ok();
  }
}

constexpr Command kRecordCommands[] = {
    {"record", -2, nullptr},
    {"record|help", 2, list_subcommands},
    {"record|poll", 2, poll_recording},
    {"record|start", -3, start_recording},
    {"record|stop", 2, stop_recording},
};

}  // namespace

Family record_commands() { return kRecordCommands; }

}  // namespace larder::commands
