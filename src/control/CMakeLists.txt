tailrace_library(control PUBLIC tailrace_pipeline PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
