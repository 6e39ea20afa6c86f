formic_library(alloc
  PUBLIC formic_config formic_logging formic_net
  PRIVATE formic_access formic_link formic_printable formic_process)
