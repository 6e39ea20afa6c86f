#include "cli/client/sorted_attempts.h"

#include <algorithm>

#include "cli/client/job_source.h"
#include "common/base/units.h"
#include "common/model/records.h"
#include "common/wire/codec.h"

namespace formic::cli {

void SortedAttempts::add(Key key, const AttemptRecord& attempt) {
  const std::string bytes = wire::encode(Record(attempt));
  const auto length = static_cast<std::uint32_t>(bytes.size());
  places_.push_back({key, spooled_bytes_ + unspooled_.size()});
  unspooled_.append(reinterpret_cast<const char*>(&length), sizeof length).append(bytes);
  if (unspooled_.size() < kMiB) return;
  if (!spool_) spool_ = tasklog::open_spool(spool_folder());
  spool_->write(unspooled_);
  spooled_bytes_ += unspooled_.size();
  unspooled_.clear();
}

void SortedAttempts::sort() { std::ranges::sort(places_); }

std::string SortedAttempts::read(std::uint64_t offset, std::size_t most_bytes) const {
  if (!spool_ || offset >= spooled_bytes_) return unspooled_.substr(offset - spooled_bytes_, most_bytes);
  std::string bytes(most_bytes, '\0');
  bytes.resize(spool_->read_at(offset, bytes));
  return bytes;
}

AttemptRecord SortedAttempts::at(std::size_t index) const {
  std::uint32_t length = 0;
  const std::uint64_t offset = places_[index].offset;
  read(offset, sizeof length).copy(reinterpret_cast<char*>(&length), sizeof length);
  return std::get<AttemptRecord>(wire::decode<Record>(read(offset + sizeof length, length)));
}

}  // namespace formic::cli
