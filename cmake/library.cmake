# tailrace_library(NAME [PUBLIC dependency..] [PRIVATE dependency..])
# Makes the static library tailrace_NAME from the current folder's *.cc.
function(tailrace_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
    file(GLOB sources CONFIGURE_DEPENDS *.cc)
    add_library(tailrace_${name} STATIC ${sources})
    target_include_directories(tailrace_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(tailrace_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} tailrace_warnings)
endfunction()
