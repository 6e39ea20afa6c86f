formic_library(access PUBLIC formic_config formic_net)
