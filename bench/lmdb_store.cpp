// LMDB on tmpfs, with the deadline stored ahead of each value.
#include <lmdb.h>

#include <filesystem>
#include <stdexcept>

#include "bench/store.hpp"
#include "tests/support/scratch.hpp"

namespace larder::bench {
namespace {

struct Record {
  int64_t deadline_ms;
  Value value;
};

using Environment = std::unique_ptr<MDB_env, decltype(&mdb_env_close)>;
using Transaction = std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)>;

void check_lmdb(int code) {
  if (code != 0) throw std::runtime_error(std::string("LMDB in /dev/shm: ") + mdb_strerror(code));
}

MDB_val as_val(const Key& key) { return {key.size(), const_cast<char*>(key.data())}; }

class LmdbStore final : public Store {
 public:
  explicit LmdbStore(std::span<const Key> keys) {
    MDB_env* environment = nullptr;
    check_lmdb(mdb_env_create(&environment));
    environment_.reset(environment);
    check_lmdb(mdb_env_set_mapsize(environment, (keys.size() / 2048 + 16) << 20));
    check_lmdb(mdb_env_open(environment, folder_.path().c_str(), MDB_NOSYNC, 0600));

    Transaction writer = begin(0);
    check_lmdb(mdb_dbi_open(writer.get(), nullptr, 0, &table_));
    const int64_t deadline_ms = coarse_now_ms() + kTtl.count();
    for (const Key& key : keys) {
      Record record{deadline_ms, value_of(key)};
      MDB_val name = as_val(key);
      MDB_val data{sizeof record, &record};
      check_lmdb(mdb_put(writer.get(), table_, &name, &data, 0));
    }
    check_lmdb(mdb_txn_commit(writer.release()));
    reader_ = begin(MDB_RDONLY);
  }

  std::string name() const override { return "LMDB " + version(); }

  size_t memory() override { return std::filesystem::file_size(folder_ / "data.mdb"); }

  size_t get_each(std::span<const Key> keys) override {
    size_t hits = 0;
    for (const Key& key : keys) {
      // LMDB's cheapest way to see what other processes have written since the last read.
      mdb_txn_reset(reader_.get());
      check_lmdb(mdb_txn_renew(reader_.get()));
      MDB_val name = as_val(key);
      MDB_val data{};
      if (mdb_get(reader_.get(), table_, &name, &data) != 0) continue;
      int64_t deadline_ms = 0;
      std::memcpy(&deadline_ms, data.mv_data, sizeof deadline_ms);
      if (has_expired(deadline_ms)) continue;
      const char* value = static_cast<const char*>(data.mv_data) + sizeof deadline_ms;
      if (copy_and_check(key, value, data.mv_size - sizeof deadline_ms)) ++hits;
    }
    return hits;
  }

 private:
  static std::string version() {
    return std::to_string(MDB_VERSION_MAJOR) + '.' + std::to_string(MDB_VERSION_MINOR) + '.' +
           std::to_string(MDB_VERSION_PATCH);
  }

  Transaction begin(unsigned flags) {
    MDB_txn* transaction = nullptr;
    check_lmdb(mdb_txn_begin(environment_.get(), nullptr, flags, &transaction));
    return {transaction, mdb_txn_abort};
  }

  test::Scratch folder_ = test::Scratch::in_memory();
  Environment environment_{nullptr, mdb_env_close};
  Transaction reader_{nullptr, mdb_txn_abort};
  MDB_dbi table_ = 0;
};

}  // namespace

std::unique_ptr<Store> load_lmdb(std::span<const Key> keys) {
  return std::make_unique<LmdbStore>(keys);
}

}  // namespace larder::bench
