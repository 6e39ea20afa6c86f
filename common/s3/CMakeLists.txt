formic_library(s3 PUBLIC formic_base PRIVATE EXPAT::EXPAT fmt::fmt formic_loaded_later TEST fmt::fmt)
