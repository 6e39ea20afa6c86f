formic_library(config PUBLIC formic_model PRIVATE formic_net tomlplusplus::tomlplusplus)
