tailrace_library(registry PUBLIC tailrace_records PRIVATE tailrace_log tailrace_storage tailrace::zstd SQLite::SQLite3 nlohmann_json::nlohmann_json)
