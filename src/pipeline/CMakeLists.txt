tailrace_library(pipeline PUBLIC tailrace_change tailrace_log tailrace_state PRIVATE tailrace_query tailrace_storage nlohmann_json::nlohmann_json re2::re2
    tailrace::xxhash OpenSSL::Crypto)
