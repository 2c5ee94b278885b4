tailrace_library(query PUBLIC tailrace_change
    PRIVATE nlohmann_json::nlohmann_json tailrace::duckdb)
