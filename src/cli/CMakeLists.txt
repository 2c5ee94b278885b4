# All but main.cc is a library, which the Python module uses too.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(tailrace_cli STATIC ${sources})
target_link_libraries(tailrace_cli PUBLIC tailrace_control
    PRIVATE ${connector_libraries} tailrace_deploy tailrace_migrations tailrace_formats
    tailrace_server tailrace_storage tailrace_warnings nlohmann_json::nlohmann_json)

add_executable(tailrace main.cc)
target_link_libraries(tailrace PRIVATE tailrace_cli tailrace_warnings CLI11::CLI11)
# The loader looks for each symbol in every library before the one that has it. With those that have the most in front,
# the program starts in two thirds of the time.
set(front $<TARGET_FILE:tailrace::duckdb> $<TARGET_FILE:tailrace::rocksdb> -lstdc++ $<TARGET_FILE:Arrow::arrow_shared>)
# These are Arrow's, and would be loaded anyway.
foreach(name protobuf orc aws-cpp-sdk-core aws-cpp-sdk-s3 crypto aws-c-common thrift)
    find_library(${name}_LIBRARY ${name} NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_SYSTEM_PATH)
    if(${name}_LIBRARY)
        list(APPEND front ${${name}_LIBRARY})
    endif()
endforeach()
list(JOIN front " " front)
target_link_options(tailrace PRIVATE "SHELL:-Wl,--push-state,--no-as-needed ${front} -Wl,--pop-state")
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS TAILRACE_VERSION="${PROJECT_VERSION}")
