file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(tailrace ${sources})
target_link_libraries(tailrace PRIVATE tailrace_control tailrace_postgres tailrace_warnings CLI11::CLI11)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS TAILRACE_VERSION="${PROJECT_VERSION}")
