formic_library(streaming
  PUBLIC formic_process formic_runtime
  PRIVATE BZip2::BZip2 EXPAT::EXPAT PkgConfig::zstd ZLIB::ZLIB)
