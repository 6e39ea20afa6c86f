#include "common/storage/codec/codec.h"

#include <bzlib.h>
#include <fmt/format.h>
#include <isa-l/igzip_lib.h>
#include <lz4frame.h>
#include <lzma.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <type_traits>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace formic::storage {
namespace {

using namespace std::string_view_literals;

/// Reads both gzip and deflate. ISA-L takes over after a gzip header, since it is three times as fast. It
/// gets no header, which it misreads if that comes in pieces, and no deflate stream, past whose end it reads.
class ZlibDecompressor final : public Decompressor {
 public:
  ZlibDecompressor() {
    constexpr int kGzipOrZlibHeader = 32;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipOrZlibHeader) != Z_OK) throw std::bad_alloc();
    inflateGetHeader(&stream_, &header_);
  }
  ~ZlibDecompressor() override { inflateEnd(&stream_); }

  Step run(std::span<const char>& in, std::span<char>& out) override {
    if (body_) return run_on_body(in, out);
    stream_.next_in = reinterpret_cast<const Bytef*>(in.data());
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int code =
        inflate(&stream_, header_.done == 0 ? Z_BLOCK : Z_NO_FLUSH);  // Z_BLOCK stops after a header.
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    if (code == Z_STREAM_END) return Step::member_ended;
    if (code != Z_OK && code != Z_BUF_ERROR) return Step::damaged;
    if (header_.done == 1) {
      body_ = std::make_unique_for_overwrite<inflate_state>();
      isal_inflate_init(body_.get());
      body_->crc_flag = ISAL_GZIP_NO_HDR_VER;
    }
    return Step::more;
  }

 private:
  Step run_on_body(std::span<const char>& in, std::span<char>& out) {
    body_->next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(in.data()));
    body_->avail_in = static_cast<std::uint32_t>(in.size());
    body_->next_out = reinterpret_cast<std::uint8_t*>(out.data());
    body_->avail_out = static_cast<std::uint32_t>(out.size());
    if (isal_inflate(body_.get()) != ISAL_DECOMP_OK) return Step::damaged;
    in = in.last(body_->avail_in);
    out = out.last(body_->avail_out);
    return body_->block_state == ISAL_BLOCK_FINISH ? Step::member_ended : Step::more;
  }

  z_stream stream_{};
  gz_header header_{};  ///< Its `done` turns 1 after a gzip header, and -1 after another.
  std::unique_ptr<inflate_state> body_;
};

class Bzip2Decompressor final : public Decompressor {
 public:
  Bzip2Decompressor() {
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }
  ~Bzip2Decompressor() override { BZ2_bzDecompressEnd(&stream_); }

  Step run(std::span<const char>& in, std::span<char>& out) override {
    stream_.next_in = const_cast<char*>(in.data());
    stream_.avail_in = static_cast<unsigned>(in.size());
    stream_.next_out = out.data();
    stream_.avail_out = static_cast<unsigned>(out.size());
    const int code = BZ2_bzDecompress(&stream_);
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    if (code == BZ_STREAM_END) return Step::member_ended;
    return code == BZ_OK ? Step::more : Step::damaged;
  }

 private:
  bz_stream stream_{};
};

class ZstdDecompressor final : public Decompressor {
 public:
  explicit ZstdDecompressor(std::uint64_t max_window_bytes) : stream_(ZSTD_createDStream()) {
    if (stream_ == nullptr) throw std::bad_alloc();
    const ZSTD_bounds bounds = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax);
    const int window_log = static_cast<int>(std::bit_width(max_window_bytes)) - 1;
    ZSTD_DCtx_setParameter(stream_, ZSTD_d_windowLogMax,
                           std::clamp(window_log, bounds.lowerBound, bounds.upperBound));
  }
  ~ZstdDecompressor() override { ZSTD_freeDStream(stream_); }

  Step run(std::span<const char>& in, std::span<char>& out) override {
    ZSTD_inBuffer source{in.data(), in.size(), 0};
    ZSTD_outBuffer target{out.data(), out.size(), 0};
    const std::size_t code = ZSTD_decompressStream(stream_, &target, &source);
    in = in.subspan(source.pos);
    out = out.subspan(target.pos);
    if (ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge) return Step::window_too_large;
    if (ZSTD_getErrorCode(code) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_isError(code) != 0) return Step::damaged;
    return code == 0 ? Step::member_ended : Step::more;
  }

 private:
  ZSTD_DStream* stream_;
};

class XzDecompressor final : public Decompressor {
 public:
  explicit XzDecompressor(std::uint64_t max_window_bytes) {
    constexpr std::uint64_t kStateBytes = kMiB;
    if (lzma_stream_decoder(&stream_, max_window_bytes + kStateBytes, 0) != LZMA_OK) throw std::bad_alloc();
  }
  ~XzDecompressor() override { lzma_end(&stream_); }

  Step run(std::span<const char>& in, std::span<char>& out) override {
    stream_.next_in = reinterpret_cast<const std::uint8_t*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<std::uint8_t*>(out.data());
    stream_.avail_out = out.size();
    const lzma_ret code = lzma_code(&stream_, LZMA_RUN);
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    if (code == LZMA_STREAM_END) return Step::member_ended;
    if (code == LZMA_MEMLIMIT_ERROR) return Step::window_too_large;
    if (code == LZMA_MEM_ERROR) throw std::bad_alloc();
    return code == LZMA_OK || code == LZMA_BUF_ERROR ? Step::more : Step::damaged;
  }

 private:
  lzma_stream stream_{};
};

class Lz4Decompressor final : public Decompressor {
 public:
  Lz4Decompressor() {
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context_, LZ4F_VERSION)) != 0) throw std::bad_alloc();
  }
  ~Lz4Decompressor() override { LZ4F_freeDecompressionContext(context_); }

  Step run(std::span<const char>& in, std::span<char>& out) override {
    std::size_t in_bytes = in.size();
    std::size_t out_bytes = out.size();
    const std::size_t code = LZ4F_decompress(context_, out.data(), &out_bytes, in.data(), &in_bytes, nullptr);
    if (LZ4F_isError(code) != 0) return Step::damaged;
    in = in.subspan(in_bytes);
    out = out.subspan(out_bytes);
    return code == 0 ? Step::member_ended : Step::more;
  }

 private:
  LZ4F_dctx* context_ = nullptr;
};

using Piece = std::array<char, 64 * kKiB>;

void require(bool succeeded, std::string_view library) {
  if (!succeeded) throw Error(fmt::format("{} could not compress the output", library));
}

class PlainCompressor final : public Compressor {
 public:
  void write(std::string_view bytes, bool /*is_last*/, const Sink& sink) override { sink(bytes); }
};

class ZlibCompressor final : public Compressor {
 public:
  explicit ZlibCompressor(bool as_gzip) {
    constexpr int kGzipHeader = 16;
    constexpr int kMemoryLevel = 8;
    require(deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + (as_gzip ? kGzipHeader : 0),
                         kMemoryLevel, Z_DEFAULT_STRATEGY) == Z_OK,
            "zlib");
  }
  ~ZlibCompressor() override { deflateEnd(&stream_); }

  void write(std::string_view bytes, bool is_last, const Sink& sink) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(piece_.data());
      stream_.avail_out = static_cast<uInt>(piece_.size());
      require(deflate(&stream_, is_last ? Z_FINISH : Z_NO_FLUSH) != Z_STREAM_ERROR, "zlib");
      sink({piece_.data(), piece_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

 private:
  z_stream stream_{};
  Piece piece_{};
};

class Bzip2Compressor final : public Compressor {
 public:
  Bzip2Compressor() { require(BZ2_bzCompressInit(&stream_, /*blockSize100k=*/9, 0, 0) == BZ_OK, "bzip2"); }
  ~Bzip2Compressor() override { BZ2_bzCompressEnd(&stream_); }

  void write(std::string_view bytes, bool is_last, const Sink& sink) override {
    stream_.next_in = const_cast<char*>(bytes.data());
    stream_.avail_in = static_cast<unsigned>(bytes.size());
    for (int state = BZ_OK; is_last ? state != BZ_STREAM_END : stream_.avail_in > 0;) {
      stream_.next_out = piece_.data();
      stream_.avail_out = static_cast<unsigned>(piece_.size());
      state = BZ2_bzCompress(&stream_, is_last ? BZ_FINISH : BZ_RUN);
      require(state >= 0, "bzip2");
      sink({piece_.data(), piece_.size() - stream_.avail_out});
    }
  }

 private:
  bz_stream stream_{};
  Piece piece_{};
};

class ZstdCompressor final : public Compressor {
 public:
  ZstdCompressor() { require(context_ != nullptr, "zstd"); }

  void write(std::string_view bytes, bool is_last, const Sink& sink) override {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    for (std::size_t unflushed = 1; is_last ? unflushed > 0 : input.pos < input.size;) {
      ZSTD_outBuffer output{piece_.data(), piece_.size(), 0};
      unflushed =
          ZSTD_compressStream2(context_.get(), &output, &input, is_last ? ZSTD_e_end : ZSTD_e_continue);
      require(ZSTD_isError(unflushed) == 0, "zstd");
      sink({piece_.data(), output.pos});
    }
  }

 private:
  std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  Piece piece_{};
};

template <class Kind>
std::unique_ptr<Decompressor> new_decompressor([[maybe_unused]] std::uint64_t max_window_bytes) {
  if constexpr (std::is_default_constructible_v<Kind>) {
    return std::make_unique<Kind>();
  } else {
    return std::make_unique<Kind>(max_window_bytes);
  }
}

template <class Kind, auto... arguments>
std::unique_ptr<Compressor> new_compressor() {
  return std::make_unique<Kind>(arguments...);
}

struct Format {
  std::string_view name;
  std::string_view suffix;
  std::string_view signature;
  std::unique_ptr<Decompressor> (*decompressor)(std::uint64_t max_window_bytes) = nullptr;
  std::unique_ptr<Compressor> (*compressor)() = nullptr;
};

/// In the order of Codec.
constexpr std::array kFormats{
    Format{"plain", "", "", nullptr, new_compressor<PlainCompressor>},
    Format{"zlib", ".deflate", "", new_decompressor<ZlibDecompressor>,
           new_compressor<ZlibCompressor, /*as_gzip=*/false>},
    Format{"gzip", ".gz", "\x1F\x8B\x08", new_decompressor<ZlibDecompressor>,
           new_compressor<ZlibCompressor, /*as_gzip=*/true>},
    Format{"bzip2", ".bz2", "BZh", new_decompressor<Bzip2Decompressor>, new_compressor<Bzip2Compressor>},
    Format{"zstd", ".zst", "\x28\xB5\x2F\xFD", new_decompressor<ZstdDecompressor>,
           new_compressor<ZstdCompressor>},
    Format{"xz", "", "\xFD\x37zXZ\0"sv, new_decompressor<XzDecompressor>},
    Format{"lz4", "", "\x04\x22\x4D\x18", new_decompressor<Lz4Decompressor>}};

const Format& format_of(Codec codec) { return kFormats.at(static_cast<std::size_t>(codec)); }

template <class Predicate>
Codec find_codec(const Predicate& matches) {
  const auto found = std::ranges::find_if(kFormats, matches);
  return found == kFormats.end() ? Codec::none : static_cast<Codec>(found - kFormats.begin());
}

/// A frame that zstd and LZ4 skip. pzstd starts its files with one.
bool is_skippable_frame(std::string_view start) {
  return start.size() >= 8 && (start[0] & 0xF0) == 0x50 && start.substr(1).starts_with("\x2A\x4D\x18");
}

/// Whether data with bzip2's signature really is bzip2, since text can start with "BZh" too. Real data goes
/// on with the end mark, or with a block mark, a checksum and a small position within the block.
bool is_bzip2_start(std::string_view start) {
  constexpr std::size_t kMarkAt = 4;
  constexpr std::size_t kPositionAt = 14;
  if (start.size() <= kMarkAt) return false;
  if (start.substr(kMarkAt).starts_with("\x17\x72\x45\x38\x50\x90")) return true;  // It is empty.
  return start.substr(kMarkAt).starts_with("1AY&SY") && start.size() > kPositionAt &&
         (start[kPositionAt] & 0x78) == 0;
}

}  // namespace

std::string_view name_of(Codec codec) { return format_of(codec).name; }

std::string_view suffix_of(Codec codec) { return format_of(codec).suffix; }

std::string_view signature_of(Codec codec) { return format_of(codec).signature; }

Codec codec_of_path(std::string_view path) {
  const std::string suffix = to_lower(path.substr(std::min(path.rfind('.'), path.size())));
  return find_codec([&](const Format& format) { return format.suffix == suffix; });
}

Codec codec_of_content(std::string_view start) {
  if (is_skippable_frame(start)) return Codec::zstd;
  const Codec codec = find_codec(
      [&](const Format& format) { return !format.signature.empty() && start.starts_with(format.signature); });
  return codec == Codec::bzip2 && !is_bzip2_start(start) ? Codec::none : codec;
}

std::unique_ptr<Decompressor> make_decompressor(Codec codec, std::uint64_t max_window_bytes) {
  return format_of(codec).decompressor(max_window_bytes);
}

Codec output_codec_named(std::string_view name) {
  if (name.empty()) return Codec::none;
  for (const Codec codec : kOutputCodecs) {
    if (name_of(codec) == name) return codec;
  }
  throw InputError(fmt::format("this program cannot compress with {}; build it again", name));
}

std::unique_ptr<Compressor> make_compressor(Codec codec) { return format_of(codec).compressor(); }

}  // namespace formic::storage
