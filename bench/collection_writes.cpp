// Writes to collections, from 50 Redis clients on a Unix socket.
//
// Each client adds a member that is not there and then removes one that is, chosen at random, or
// pushes at one end of a list and pops at the other. So every command changes its collection, and
// the size stays put. redis-benchmark cannot do that, since it repeats a single command.
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <numeric>
#include <stdexcept>

#include "bench/collections.hpp"
#include "bench/cpu.hpp"
#include "bench/rows.hpp"
#include "shm/fd.hpp"
#include "tests/support/interrupt.hpp"
#include "tests/support/wait.hpp"

namespace larder::bench {
namespace {

constexpr size_t kWriters = 50;
constexpr size_t kWrittenSize = 16;
constexpr std::string_view kPoppedHeader = "$16";
constexpr size_t kMostWriteRounds = 5;

// What one client sends in a turn, a pipeline at a time. It is made before the clock starts, so
// that the clients take as little of the machine as they can.
using Pipelines = std::vector<std::string>;

void append_request(std::string& bytes, const Words& words) {
  bytes += fmt::format("*{}\r\n", words.size());
  for (const std::string& word : words) bytes += fmt::format("${}\r\n{}\r\n", word.size(), word);
}

// Makes the requests. Each client has its own share of the members, so any order
// of arrival will do.
class Churn {
 public:
  explicit Churn(const Collections& collections)
      : keys_(collections.keys), present_(collections.keys * collections.members) {
    std::iota(present_.begin(), present_.end(), 0);
    next_ = present_.size();
  }

  // `count` times `depth` is even.
  Pipelines make(const CollectionType& type, size_t client, size_t count, size_t depth) {
    const std::string key(text_of(key_of(client % keys_)));
    const size_t share = present_.size() / kWriters;
    Pipelines pipelines(count);
    for (size_t request = 0; request < count * depth; request += 2) {
      uint32_t& member = present_[client * share + random_() % share];
      Words addition = {std::string(type.add), key};
      Words removal = {std::string(type.remove), key};
      type.append_name(removal, member, kWrittenSize);
      member = next_++;
      type.append_member(addition, member, kWrittenSize);
      append_request(pipelines[request / depth], addition);
      append_request(pipelines[(request + 1) / depth], removal);
    }
    return pipelines;
  }

 private:
  size_t keys_;
  std::vector<uint32_t> present_;
  uint32_t next_;
  std::mt19937_64 random_;
};

// One client's turn. It sends its next pipeline when it has every reply to the last.
class WriterTurn {
 public:
  WriterTurn(int socket, const Pipelines& pipelines, size_t depth, bool is_list)
      : socket_(socket), unsent_(pipelines), depth_(depth), is_list_(is_list) {}

  void send_next() {
    const std::string& bytes = unsent_.front();
    if (send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
      throw std::runtime_error("a server stopped reading");
    }
    unsent_ = unsent_.subspan(1);
    awaited_ = depth_;
  }

  // Takes what has arrived. True if that ends the turn.
  bool receive() {
    std::array<char, 4096> buffer;
    const ssize_t size = recv(socket_, buffer.data(), buffer.size(), 0);
    if (size <= 0) throw std::runtime_error("a server hung up");
    input_.append(buffer.data(), size);
    size_t start = 0;
    for (size_t end = 0; (end = input_.find('\n', start)) != std::string::npos; start = end + 1) {
      take_line(std::string_view(input_).substr(start, end - 1 - start));
    }
    input_.erase(0, start);
    if (awaited_ != 0) return false;
    if (unsent_.empty()) return true;
    send_next();
    return false;
  }

 private:
  void take_line(std::string_view line) {
    if (line == kPoppedHeader) return;
    // A push gives the list's length and a pop its element. The rest give how many members changed.
    const bool is_right =
        is_list_ ? line.starts_with(':') || (line.size() == kWrittenSize && line.ends_with('x'))
                 : line == ":1";
    if (!is_right) throw std::runtime_error(fmt::format("a write got the reply {}", line));
    --awaited_;
  }

  int socket_;
  std::span<const std::string> unsent_;
  size_t depth_;
  bool is_list_;
  size_t awaited_ = 0;
  std::string input_;
};

void run_writers(const std::vector<RedisConnection>& clients, const std::vector<Pipelines>& traffic,
                 size_t depth, bool is_list) {
  const shm::Fd poller(epoll_create1(EPOLL_CLOEXEC));
  std::vector<WriterTurn> turns;
  for (size_t client = 0; client < kWriters; ++client) {
    epoll_event event{EPOLLIN, {.u64 = client}};
    epoll_ctl(poller.get(), EPOLL_CTL_ADD, clients[client].descriptor(), &event);
    turns.emplace_back(clients[client].descriptor(), traffic[client], depth, is_list).send_next();
  }
  std::array<epoll_event, kWriters> events;
  for (size_t finished = 0; finished < kWriters;) {
    const int count = epoll_wait(poller.get(), events.data(), kWriters, test::kPatience.count());
    test::throw_if_interrupted();
    if (count <= 0) throw std::runtime_error("a server did not answer");
    for (int i = 0; i < count; ++i) finished += turns[events[i].data.u64].receive() ? 1 : 0;
  }
}

// Both servers, with the same collections and a set of clients each.
class WriteContest {
 public:
  WriteContest(const Options& options, const Collections& collections)
      : options_(options),
        collections_(collections),
        servers_(options, collections),
        churn_(collections) {
    for (size_t index = 0; index < clients_.size(); ++index) {
      while (clients_[index].size() < kWriters) clients_[index].push_back(servers_.connect(index));
    }
  }

  // Prints one line.
  void compare(const CollectionType& type, size_t depth) {
    const size_t wanted = options_.reads / (depth == 1 ? 160 : 25);
    const size_t count = (wanted / kWriters / depth / 2 + 1) * 2;
    const auto requests = static_cast<double>(kWriters * count * depth);
    std::vector<Pipelines> traffic(kWriters);
    size_t turns = 0;
    const auto turn = [&](size_t index) -> Figures {
      if (turns++ % clients_.size() == 0) {
        for (size_t i = 0; i < kWriters; ++i) traffic[i] = churn_.make(type, i, count, depth);
      }
      double elapsed = 0;
      const double cpu = cpu_nanoseconds_for(servers_.server(index).pid(), [&] {
        const auto start = Clock::now();
        run_writers(clients_[index], traffic, depth, type.shape == CollectionType::kElement);
        elapsed = nanoseconds_since(start);
      });
      collections_.check(clients_[index].front());
      return {elapsed / requests, cpu / requests};
    };
    const auto tables =
        measure_in_turns(clients_.size(), std::min(options_.rounds, kMostWriteRounds), turn);
    print_line(fmt::format("{}, {}", type.add, type.remove), depth, tables[0], tables[1]);
  }

  static constexpr std::string_view kColumns = "  {:<13}{:>8}{:>7}{:>9}{:>9}{:>24}{:>13}\n";

 private:
  void print_line(std::string_view name, size_t depth, const std::vector<Samples>& time,
                  const std::vector<Samples>& cpu) const {
    fmt::print(kColumns, name, collections_.members, depth, fmt::format("{:.0f}", median(time[0])),
               fmt::format("{:.0f}", median(time[1])), ratio_of_medians(time[1], time[0]),
               fmt::format("{:.2f}", median(cpu[1]) / median(cpu[0])));
    std::fflush(stdout);
  }

  const Options& options_;
  Collections collections_;
  CollectionServers servers_;
  Churn churn_;
  std::array<std::vector<RedisConnection>, CollectionServers::kCount> clients_;
};

void compare_writes(const Options& options, bool is_busy) {
  fmt::print(
      "  Each client adds a new member of {} bytes and removes an old one, in turn. A small\n"
      "  collection has one client, and the large one all {}. The median ns a command, and the\n"
      "  ratio of the medians (with the rounds' range); the rival is {}.\n",
      kWrittenSize, kWriters, options.servers().back());
  fmt::print(WriteContest::kColumns, "", "members", "depth", "Larder", "rival", "rival / Larder",
             "in CPU time");
  for (const CollectionType& type : kCollectionTypes) {
    std::vector<CollectionType> ways = {type};
    if (type.shape == CollectionType::kElement) {
      ways.push_back({type.name, type.shape, "LPUSH", "RPOP", type.count});
    }
    for (const Collections& collections :
         {Collections{type, kWriters, kSmallCollection, kWrittenSize},
          Collections{type, 1, std::max(options.keys, kWriters), kWrittenSize}}) {
      WriteContest contest(options, collections);
      const auto busy = is_busy ? start_busy_processes() : std::vector<test::Process>();
      for (const CollectionType& way : ways) {
        for (const size_t depth : {1, 32}) contest.compare(way, depth);
      }
    }
  }
}

}  // namespace

void rows::collections_write(Bench& bench) { compare_writes(bench.options(), /*is_busy=*/false); }
void rows::collections_busy(Bench& bench) { compare_writes(bench.options(), /*is_busy=*/true); }

}  // namespace larder::bench
