tailrace_library(control PUBLIC tailrace_pipeline tailrace_topics
    PRIVATE tailrace_formats SQLite::SQLite3 tailrace::xxhash nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
