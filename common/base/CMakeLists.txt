# A job's program does not log.
formic_library(base PUBLIC fmt::fmt PRIVATE Boost::headers PkgConfig::xxhash
  APART printable.cpp rows.cpp EXCLUDE "/logger\\.cpp$")
if(FORMIC_PROGRAM)
  target_sources(formic_base PRIVATE logger.cpp)
  target_link_libraries(formic_base PRIVATE spdlog::spdlog)
endif()
