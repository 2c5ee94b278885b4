cmake_minimum_required(VERSION 3.29)
project(tailrace VERSION 0.0.1 LANGUAGES CXX)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)

foreach(folder base change log state query formats records pipeline storage archive registry events topics views
        connectors/postgres connectors/mysql connectors/sqlite connectors/cassandra connectors/dynamodb
        connectors/duckdb connectors/iceberg connectors/parquet connectors/kafka connectors/nats connectors/webhook
        control cluster migrations deploy fleet server cli)
    add_subdirectory(src/${folder})
endforeach()

add_subdirectory(python)
add_subdirectory(bench EXCLUDE_FROM_ALL)
add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
add_subdirectory(tests/brokered EXCLUDE_FROM_ALL)
add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)

include(cmake/unity.cmake)
