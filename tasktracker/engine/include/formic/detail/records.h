#pragma once

#include <span>
#include <string_view>

// Everything in formic::detail serves the public templates, and may change in any release.
namespace formic::detail {

/// An encoded key and value. Records sort by the unsigned bytes of their keys, a prefix first.
struct Record {
  std::string_view key;
  std::string_view value;
};

/// A stream of records that arrive in batches, so that the virtual call is rare.
class RecordSource {
 public:
  RecordSource() = default;
  RecordSource(const RecordSource&) = delete;
  RecordSource& operator=(const RecordSource&) = delete;
  virtual ~RecordSource() = default;

  /// Empty at the end. The records are valid until the next call. Use either this or `next`, not both.
  virtual std::span<const Record> next_batch() = 0;

  /// Null at the end. The record is valid until the next call.
  [[gnu::always_inline]] const Record* next() {
    if (rest_.empty()) rest_ = next_batch();
    if (rest_.empty()) return nullptr;
    const Record* record = rest_.data();
    rest_ = rest_.subspan(1);
    return record;
  }

 private:
  std::span<const Record> rest_;
};

}  // namespace formic::detail
