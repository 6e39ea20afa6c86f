formic_library(s3 PUBLIC formic_base PRIVATE EXPAT::EXPAT fmt::fmt)
