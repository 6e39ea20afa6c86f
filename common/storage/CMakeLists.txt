formic_library(storage
  PUBLIC formic_base formic_model
  PRIVATE formic_s3 BZip2::BZip2 ZLIB::ZLIB PkgConfig::xxhash PkgConfig::zstd fmt::fmt)
