# Each folder here becomes one program, <folder>_test, linked to the library tailrace_<folder>.

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# A part of the pipeline, apart because the thread sanitizer cannot see into DuckDB and RocksDB.
add_library(tailrace_shapes ALIAS tailrace_pipeline)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cc)
list(TRANSFORM tests REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

foreach(folder ${folders})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
    add_executable(${folder}_test ${sources})
    target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${folder}_test PRIVATE
        tailrace_${folder} tailrace_warnings GTest::gmock GTest::gmock_main rapidcheck)
endforeach()
target_link_libraries(query_test PRIVATE tailrace::duckdb)
target_link_libraries(state_test PRIVATE tailrace::rocksdb)
target_link_libraries(topics_test PRIVATE tailrace_archive)
foreach(folder cassandra mysql)
    target_compile_definitions(${folder}_test PRIVATE TAILRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
    target_include_directories(${folder}_test PRIVATE ../fuzz)
endforeach()
