cmake_minimum_required(VERSION 3.29)
project(tailrace VERSION 0.0.1 LANGUAGES CXX)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)

foreach(folder base change log pipeline connectors/postgres control cli)
    file(GLOB listed CONFIGURE_DEPENDS src/${folder}/CMakeLists.txt)
    if(listed)
        add_subdirectory(src/${folder})
    endif()
endforeach()

add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
