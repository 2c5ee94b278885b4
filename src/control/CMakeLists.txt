tailrace_library(control PUBLIC tailrace_pipeline tailrace_topics
    PRIVATE SQLite::SQLite3 tailrace::xxhash nlohmann_json::nlohmann_json)
