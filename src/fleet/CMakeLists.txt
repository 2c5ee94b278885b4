tailrace_library(fleet PUBLIC tailrace_control tailrace_cluster PRIVATE tailrace_events tailrace::xxhash nlohmann_json::nlohmann_json)
