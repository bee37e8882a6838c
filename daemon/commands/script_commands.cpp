// EVAL and SCRIPT. A script is a transaction, and its commands come through the usual entrance.
#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

using Origin = lua::Interpreter::Origin;

lua::Limits limits_for(const Call& call) {
  const config::Settings& settings = call.commands.settings();
  return {std::chrono::microseconds(settings.script_time_limit).count(),
          settings.script_memory_limit};
}

class ScriptHost final : public lua::Host {
 public:
  ScriptHost(const Call& eval, const Transaction& transaction, bool read_only)
      : eval_(eval),
        transaction_(transaction),
        memory_before_(transaction.memory()),
        read_only_(read_only) {}

  void call(Words words, reply::Writer& out) override {
    // An error counts even if the script catches it.
    out.on_error = [this](std::string_view error) { eval_.out.on_error(error); };
    if (transaction_.is_too_large()) {
      // The transaction will be refused, and may hold an incomplete copy that no command must read.
      out.error(Transaction::kTooLarge);
    } else {
      eval_.commands.run_for_script(eval_.client, words, read_only_, out);
    }
    out.on_error = nullptr;
  }
  size_t memory() const override { return transaction_.memory() - memory_before_; }

 private:
  const Call& eval_;
  const Transaction& transaction_;
  const size_t memory_before_;
  const bool read_only_;
};

void run_script(Call& call, const lua::Script& script, size_t keys, bool read_only) {
  if (read_only && script.declares_writes) {
    return call.error("Can not execute a script with write flag using *_ro command.");
  }
  Commands& commands = call.commands;
  const lua::Limits limits = limits_for(call);
  const size_t start = call.client.out().position();
  const int database = call.client.database;
  const Commands::Abort abort = commands.transact([&](Transaction& transaction) {
    const auto outer_time = std::exchange(commands.time_for_reads,
                                          store::Budget(commands.engine().clock(), limits.time_us));
    ScriptHost host(call, transaction, read_only || script.no_writes);
    Commands::Abort stop = commands.lua().run(script, call.words.subspan(3, keys),
                                              call.words.subspan(3 + keys), host, limits, call.out);
    commands.time_for_reads = outer_time;
    return stop;
  });
  // A SELECT inside a script does not outlast the script.
  call.client.database = database;
  if (!abort) return;
  call.client.out().rewind(start);
  call.out.error(*abort);
}

// Replies with the error if it returns null.
const lua::Script* load_script(Call& call, std::string_view source, Origin origin) {
  const auto script = call.commands.lua().load(source, origin, limits_for(call));
  if (!script) call.out.error(script.error().message);
  return script ? *script : nullptr;
}

template <bool kBySha, bool kReadOnly>
void eval(Call& call) {
  constexpr std::string_view kNoScript = "NOSCRIPT No matching script. Please use EVAL.";
  constexpr size_t kShaSize = 40;
  if (kBySha && call[1].size() != kShaSize) return call.out.error(kNoScript);
  const auto keys = call.integer(2);
  if (!keys) return;
  if (*keys > std::ssize(call.words) - 3) {
    return call.error("Number of keys can't be greater than number of args");
  }
  if (*keys < 0) return call.error("Number of keys can't be negative");
  const lua::Script* script =
      kBySha ? call.commands.lua().find(call[1]) : load_script(call, call[1], Origin::kEval);
  if (script != nullptr) return run_script(call, *script, *keys, kReadOnly);
  if (kBySha) call.out.error(kNoScript);
}

void script_load(Call& call) {
  if (const auto* script = load_script(call, call[2], Origin::kLoad)) call.out.bulk(script->sha);
}

void script_exists(Call& call) {
  call.out.array(call.size() - 2);
  for (const std::string_view sha : call.words.subspan(2)) {
    call.out.integer(call.commands.lua().find(sha) != nullptr ? 1 : 0);
  }
}

void script_flush(Call& call) {
  if (!call.ends_with_flush_mode(2))
    return call.error("SCRIPT FLUSH only support SYNC|ASYNC option");
  call.commands.lua().flush();
  call.out.ok();
}

// No other request is served while a script runs. It is script-time-limit that stops one.
void script_kill(Call& call) { call.out.error("NOTBUSY No scripts in execution right now."); }

using enum Command::Flag;
constexpr Command::Keys kCountedKeys{.counted_by = 2};
constexpr Route kRefused = Route::kRefuseTransaction;

constexpr Command kScriptCommands[] = {
    {"eval", -3, eval<false, false>, kNotInScripts, kCountedKeys, kRefused},
    {"evalsha", -3, eval<true, false>, kNotInScripts, kCountedKeys, kRefused},
    {"eval_ro", -3, eval<false, true>, kNotInScripts, kCountedKeys, kRefused},
    {"evalsha_ro", -3, eval<true, true>, kNotInScripts, kCountedKeys, kRefused},
    {"script", -2, nullptr},
    {"script|exists", -3, script_exists, kNotInScripts},
    {"script|flush", -2, script_flush, kNotInScripts},
    {"script|help", 2, list_subcommands},
    {"script|kill", 2, script_kill, kNotInScripts},
    {"script|load", 3, script_load, kNotInScripts},
};

}  // namespace

Family script_commands() { return kScriptCommands; }

}  // namespace larder::commands
