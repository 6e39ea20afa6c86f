#include "common/storage/read_ahead.h"

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/blocked_signals.h"
#include "common/base/units.h"

namespace formic::storage {
namespace {

class ReadAhead final : public ByteSource {
 public:
  explicit ReadAhead(std::unique_ptr<ByteSource> slow)
      : slow_(std::move(slow)), is_unpacked_(slow_->is_unpacked()), stored_offset_(slow_->stored_offset()) {}

  std::size_t read(std::span<char> buffer) override {
    if (direct_bytes_ >= kDirectBytes && !has_ended_ && !reader_.joinable()) start_reader();
    if (!reader_.joinable()) {
      const std::size_t count = slow_->read(buffer);
      direct_bytes_ += count;
      has_ended_ |= count < buffer.size();
      stored_offset_ = slow_->stored_offset();
      return count;
    }
    std::size_t filled = 0;
    while (filled < buffer.size() && (!unread_.empty() || take_piece())) {
      const std::size_t count = unread_.copy(buffer.data() + filled, buffer.size() - filled);
      unread_.remove_prefix(count);
      filled += count;
    }
    return filled;
  }

  [[nodiscard]] std::uint64_t stored_offset() const override { return stored_offset_; }
  [[nodiscard]] bool is_unpacked() const override { return is_unpacked_; }
  void pass_listed_end() override {
    const std::lock_guard lock(slow_mutex_);
    slow_->pass_listed_end();
  }
  void require_unchanged() const override {
    const std::lock_guard lock(slow_mutex_);
    slow_->require_unchanged();
  }

 private:
  /// Small files and samples are not worth a thread.
  static constexpr std::uint64_t kDirectBytes = 4 * kMiB;
  static constexpr std::size_t kPieceBytes = 128 * kKiB;
  static constexpr std::size_t kPieces = 8;

  struct Piece {
    std::vector<char> bytes;  ///< The last piece has fewer than kPieceBytes.
    std::uint64_t stored_offset = 0;
    std::exception_ptr error;
  };

  void start_reader() {
    const BlockedSignals blocked;
    reader_ = std::jthread([this](const std::stop_token& stop) { fill_pieces(stop); });
  }

  void fill_pieces(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    for (bool has_more = true; has_more;) {
      // A full ring is left until it is half empty, which saves wake-ups.
      if (filled_ - freed_ == kPieces)
        changed_.wait(lock, stop, [this] { return filled_ - freed_ <= kPieces / 2; });
      if (stop.stop_requested()) return;
      Piece& piece = pieces_.at(filled_ % kPieces);
      lock.unlock();
      fill(piece);
      has_more = piece.bytes.size() == kPieceBytes;
      lock.lock();
      ++filled_;
      changed_.notify_all();
    }
  }

  void fill(Piece& piece) {
    const std::lock_guard lock(slow_mutex_);
    try {
      piece.bytes.resize(kPieceBytes);
      piece.bytes.resize(slow_->read(piece.bytes));
      piece.stored_offset = slow_->stored_offset();
    } catch (...) {
      piece.bytes.clear();
      piece.error = std::current_exception();
    }
  }

  /// False after the last piece. Reads are then direct again, since the file may be read past its listed end.
  bool take_piece() {
    if (has_ended_) {
      reader_.join();
      return false;
    }
    std::unique_lock lock(mutex_);
    freed_ = taken_;
    if (filled_ - freed_ <= kPieces / 2) changed_.notify_all();
    changed_.wait(lock, [this] { return filled_ > taken_; });
    const Piece& piece = pieces_.at(taken_ % kPieces);
    if (piece.error) std::rethrow_exception(piece.error);
    ++taken_;
    unread_ = {piece.bytes.data(), piece.bytes.size()};
    stored_offset_ = piece.stored_offset;
    has_ended_ = unread_.size() < kPieceBytes;
    return true;
  }

  std::unique_ptr<ByteSource> slow_;
  mutable std::mutex slow_mutex_;
  bool is_unpacked_;
  std::uint64_t stored_offset_;
  std::uint64_t direct_bytes_ = 0;
  bool has_ended_ = false;  ///< `slow_` has no more than `unread_`.
  std::string_view unread_;

  std::mutex mutex_;  ///< Guards the three counts of pieces.
  std::condition_variable_any changed_;
  std::uint64_t filled_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t freed_ = 0;
  std::array<Piece, kPieces> pieces_;
  std::jthread reader_;  ///< Last, so that it stops first.
};

}  // namespace

std::unique_ptr<ByteSource> read_ahead(std::unique_ptr<ByteSource> slow) {
  return std::make_unique<ReadAhead>(std::move(slow));
}

}  // namespace formic::storage
