tailrace_library(control PUBLIC tailrace_pipeline tailrace_topics PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
