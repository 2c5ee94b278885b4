# libFuzzer's targets, which link only in the build of ./dev fuzz. The other builds know them for the linter's sake.

add_library(fuzz_masks STATIC
    ${PROJECT_SOURCE_DIR}/src/pipeline/concealment.cc ${PROJECT_SOURCE_DIR}/src/pipeline/table_filter.cc)
target_link_libraries(fuzz_masks PUBLIC tailrace_change fmt::fmt
    PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto re2::re2 tailrace::xxhash)
set_target_properties(fuzz_masks PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Of the connector, only what runs without a server.
set(decoders pgoutput value_binary value_input value_output)
list(TRANSFORM decoders REPLACE ".+" ${PROJECT_SOURCE_DIR}/src/connectors/postgres/\\0.cc)
add_library(fuzz_decoders STATIC ${decoders})
target_link_libraries(fuzz_decoders PUBLIC fuzz_masks)
set_target_properties(fuzz_decoders PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(fuzz_entry OBJECT entry.cc)
target_link_libraries(fuzz_entry PUBLIC tailrace_change tailrace_warnings)
target_link_options(fuzz_entry INTERFACE -fsanitize=fuzzer)

add_executable(pgoutput_fuzz pgoutput_fuzz.cc)
target_link_libraries(pgoutput_fuzz PRIVATE fuzz_entry fuzz_decoders)

add_executable(segment_fuzz segment_fuzz.cc)
target_link_libraries(segment_fuzz PRIVATE fuzz_entry tailrace_pipeline tailrace::lz4)

# Their own libraries would bring in DuckDB and S3.
set(indexes archive/manifest topics/digest topics/row_key)
list(TRANSFORM indexes REPLACE ".+" ${PROJECT_SOURCE_DIR}/src/\\0.cc)
add_library(fuzz_indexes STATIC ${indexes})
target_link_libraries(fuzz_indexes PUBLIC tailrace_change tailrace_log PRIVATE fmt::fmt re2::re2 tailrace::xxhash)
set_target_properties(fuzz_indexes PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(index_fuzz index_fuzz.cc)
target_link_libraries(index_fuzz PRIVATE fuzz_entry fuzz_indexes)

set(binlog binlog_event binlog_groups binlog_json binlog_rows binlog_store binlog_table_map binlog_values charsets ddl
    ddl_alter fetch layout position tokens types)
list(TRANSFORM binlog REPLACE ".+" ${PROJECT_SOURCE_DIR}/src/connectors/mysql/\\0.cc)
add_library(fuzz_binlog STATIC ${binlog})
target_link_libraries(fuzz_binlog PUBLIC tailrace_change fmt::fmt PRIVATE tailrace::zstd ZLIB::ZLIB)
set_target_properties(fuzz_binlog PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(binlog_fuzz binlog_fuzz.cc)
target_link_libraries(binlog_fuzz PRIVATE fuzz_entry fuzz_binlog)
target_compile_definitions(binlog_fuzz PRIVATE TAILRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

set(commitlog layout mutation ordering row row_format segment types values)
list(TRANSFORM commitlog REPLACE ".+" ${PROJECT_SOURCE_DIR}/src/connectors/cassandra/\\0.cc)
add_library(fuzz_commitlog STATIC ${commitlog})
target_link_libraries(fuzz_commitlog PUBLIC fuzz_masks ZLIB::ZLIB
    PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto re2::re2 tailrace::lz4 tailrace::xxhash tailrace::zstd)
set_target_properties(fuzz_commitlog PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(commitlog_fuzz commitlog_fuzz.cc)
target_link_libraries(commitlog_fuzz PRIVATE fuzz_entry fuzz_commitlog)
target_compile_definitions(commitlog_fuzz PRIVATE TAILRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
