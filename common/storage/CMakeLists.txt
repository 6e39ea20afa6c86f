# To add a store, see store.h; a compression format, codec/codec.h; a record format, format/line_reader.h.
formic_library(storage
  PUBLIC formic_base formic_model
  PRIVATE formic_loaded_later formic_process BZip2::BZip2 EXPAT::EXPAT ZLIB::ZLIB PkgConfig::xxhash PkgConfig::zstd
    PkgConfig::archive PkgConfig::hwy PkgConfig::isal PkgConfig::lz4 PkgConfig::lzma formic_iconv fmt::fmt nlohmann_json::nlohmann_json
  TEST fmt::fmt PkgConfig::archive
  APART format/scanners.cpp)
