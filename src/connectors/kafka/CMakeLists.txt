tailrace_library(kafka PUBLIC tailrace_events PRIVATE tailrace_storage tailrace::rdkafka tailrace::xxhash tailrace::lz4)
