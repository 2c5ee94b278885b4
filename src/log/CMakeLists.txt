tailrace_library(log PUBLIC tailrace_base PRIVATE tailrace::lz4 tailrace::crc32c fmt::fmt)
