tailrace_library(query PUBLIC tailrace_change
    PRIVATE ArrowCompute::arrow_compute_shared nlohmann_json::nlohmann_json tailrace::duckdb)
