#include "client/src/daemon_reads.hpp"

#include "client/src/commands.hpp"

namespace larder::client {
namespace {

bool is_unread(const larder_read& read) { return read.status == LARDER_UNAVAILABLE; }

void take_answers(std::string_view reply, std::span<larder_read* const> asked) {
  for (shm::FoundEntry entry{}; reply.size() >= sizeof entry;) {
    reply.remove_prefix(reply.copy(reinterpret_cast<char*>(&entry), sizeof entry));
    if (entry.index >= asked.size()) return;
    larder_read& read = *asked[entry.index];
    read.len = entry.size;
    read.deadline_ms = entry.deadline;
    read.status = static_cast<larder_status>(entry.status);
    if (entry.status != Status::kOk) continue;
    reply.remove_prefix(reply.copy(static_cast<char*>(read.buf), std::min(read.len, read.cap)));
  }
}

// Asks for as many of the unanswered reads as fit in one request. The daemon answers at least one.
Status ask_together(ThreadState& thread, std::span<larder_read> reads) {
  std::string wanted;
  std::vector<larder_read*> asked;
  int64_t room = 0;
  for (larder_read& read : reads) {
    if (!is_unread(read)) continue;
    const shm::WantedEntry entry{static_cast<uint32_t>(read.key_len),
                                 static_cast<uint32_t>(room_in(read.cap))};
    if (asked.size() == shm::kMaxWantedKeys ||
        wanted.size() + sizeof entry + read.key_len > shm::kMaxWantedBytes)
      break;
    wanted.append(bytes_at(&entry, sizeof entry)).append(bytes_at(read.key, read.key_len));
    asked.push_back(&read);
    room += entry.room;
  }
  std::string reply;
  Answer answer{.text = &reply};
  shm::Record record{.op = shm::Op::kGetMany, .amount = room};
  if (thread.is_rereading()) record.time = shm::kReread;
  const Status status = thread.call({record, {}, wanted}, answer);
  if (status == Status::kOk) take_answers(reply, asked);
  return status;
}

}  // namespace

Status read_through_daemon(larder_client* client, Purpose purpose, larder_read& read) {
  Answer answer{.buffer = {static_cast<char*>(read.buf), read.cap}};
  const shm::Op op = purpose == Purpose::kValue ? shm::Op::kGet : shm::Op::kPeek;
  const Status status =
      submit(client, Status::kOk,
             {{.op = op, .amount = room_in(read.cap)}, bytes_at(read.key, read.key_len)}, answer);
  read.len = answer.size;
  read.deadline_ms = answer.deadline;
  return status;
}

// It takes the whole value: a near cache has to fetch that anyway, and the other cases are rare.
Status read_range_through_daemon(larder_client* client, larder_read& read, size_t offset) {
  Call call{.record = {.op = shm::Op::kGet, .amount = shm::kShortValueRoom},
            .key = bytes_at(read.key, read.key_len),
            .excerpt = {.range = {offset, read.cap}}};
  std::string value;
  Answer answer{.text = &value};
  Status status = Status::kOk;
  while ((status = submit(client, Status::kOk, call, answer)) == Status::kBufferTooSmall) {
    // Doubling bounds the tries, even if a writer keeps lengthening the value.
    call.record.amount = std::max(room_in(answer.size), 2 * call.record.amount);
  }
  call.excerpt.range.of(value).copy(static_cast<char*>(read.buf), read.cap);
  read.len = value.size();
  return status;
}

Status start_reading_all(larder_client* client, std::span<larder_read> reads) {
  WordList words{"mget"};
  words.add_each(reads.data(), reads.size(),
                 [&](const larder_read& read) { words.add(read.key, read.key_len); });
  const Status status =
      run_command(client, words, {.needs = shm::kCommands, .only_reads = true}, nullptr);
  for (larder_read& read : reads) read.status = static_cast<larder_status>(status);
  return status;
}

Status read_rest_through_daemon(ThreadState& thread, std::span<larder_read> reads) {
  Status failure = Status::kOk;
  for (size_t i = 0; i < reads.size(); ++i) {
    while (is_unread(reads[i]) && failure == Status::kOk)
      failure = ask_together(thread, reads.subspan(i));
    if (is_unread(reads[i])) reads[i].status = static_cast<larder_status>(failure);
  }
  return failure;
}

}  // namespace larder::client
