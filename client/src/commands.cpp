#include "client/src/commands.hpp"

namespace larder::client {
namespace {

Status too_many_words() {
  return fail(Status::kTooLarge, {"a command may have 1,048,576 words and 128 MiB; split the work "
                                  "over several calls"});
}

}  // namespace

WordList::WordList(std::initializer_list<std::string_view> first_words) {
  constexpr size_t kUsualSize = 256;
  bytes_.reserve(kUsualSize);
  for (const std::string_view word : first_words) add(word.data(), word.size());
}

Status WordList::check_array(const void* elements, size_t count) const {
  if (is_null(elements, count)) return null_argument();
  return count > shm::kMaxCommandWords - count_ ? too_many_words() : Status::kOk;
}

void WordList::add(const void* word, size_t size) {
  if (status_ != Status::kOk) return;
  if (size > shm::kMaxValueSize) {
    status_ = fail(Status::kTooLarge,
                   {"a value, a script or an argument is longer than 64 MiB; split it"});
  } else if (is_null(word, size)) {
    status_ = null_argument();
  } else if (++count_ > shm::kMaxCommandWords ||
             bytes_.size() + sizeof(shm::ListedSize) + size > shm::kMaxBatchBytes) {
    status_ = too_many_words();
  } else {
    const auto listed = static_cast<shm::ListedSize>(size);
    bytes_.append(bytes_at(&listed, sizeof listed)).append(bytes_at(word, size));
  }
}

Status run_command(larder_client* client, const WordList& words, CommandTerms terms,
                   std::unique_ptr<WholeReply>* reply) {
  const Call call{.record = {.op = shm::Op::kCommand, .flags = terms.flags},
                  .value = words.bytes(),
                  .needs = terms.needs,
                  .only_reads = terms.only_reads};
  std::string data;
  Answer answer{.text = &data};
  try {
    const Status status = submit(client, words.status(), call, answer);
    if (status != Status::kOk || reply == nullptr) return status;
    *reply = WholeReply::decode(std::move(data));
  } catch (const std::bad_alloc&) {
    if (answer.size == 0 || terms.only_reads) throw;
    return fail(Status::kOutcomeUnknown, {kNoMemoryForReply});
  }
  return *reply != nullptr ? Status::kOk : fail(Status::kOutcomeUnknown, {kUnreadableReply});
}

}  // namespace larder::client
