tailrace_library(postgres PUBLIC tailrace_pipeline PostgreSQL::PostgreSQL PRIVATE tailrace::xxhash)
