# Tests that need a Kafka broker. tests/e2e/test_kafka_log.py starts one, and runs them.

find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(brokered_test ${sources})
target_include_directories(brokered_test PRIVATE ../unit)
target_link_libraries(brokered_test PRIVATE
    tailrace_kafka tailrace::rdkafka tailrace::lz4 tailrace_warnings GTest::gmock_main)
