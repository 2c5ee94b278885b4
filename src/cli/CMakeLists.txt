# All but main.cc is a library, which the Python module uses too.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(tailrace_cli STATIC ${sources})
target_link_libraries(tailrace_cli PUBLIC tailrace_control
    PRIVATE ${connector_libraries} tailrace_deploy tailrace_migrations tailrace_formats
    tailrace_server tailrace_storage tailrace_warnings nlohmann_json::nlohmann_json)

add_executable(tailrace main.cc)
target_link_libraries(tailrace PRIVATE tailrace_cli tailrace_warnings CLI11::CLI11)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS TAILRACE_VERSION="${PROJECT_VERSION}")
