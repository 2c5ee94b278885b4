cmake_minimum_required(VERSION 3.29)
project(tailrace VERSION 0.1.0 LANGUAGES CXX)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)

# Each folder of src/connectors makes the library tailrace_<folder>.
file(GLOB connector_folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/connectors/*/CMakeLists.txt)
list(TRANSFORM connector_folders REPLACE "/CMakeLists.txt" "")
list(TRANSFORM connector_folders REPLACE "connectors/" "tailrace_" OUTPUT_VARIABLE connector_libraries)

foreach(folder base change log state query formats records storage pipeline archive registry events topics views
        ${connector_folders}
        control cluster migrations deploy fleet server cli)
    add_subdirectory(src/${folder})
endforeach()

add_subdirectory(python)
add_subdirectory(bench EXCLUDE_FROM_ALL)
add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
add_subdirectory(tests/brokered EXCLUDE_FROM_ALL)
add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)

include(cmake/unity.cmake)
