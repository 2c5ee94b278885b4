# Compiles several files as one, in the groups that ./dev has written for this build (see tools/dev/unity.py).

set(groups_file ${PROJECT_BINARY_DIR}/unity_groups.cmake)
if(NOT EXISTS ${groups_file})
    return()
endif()

get_directory_property(folders SUBDIRECTORIES)
foreach(folder IN LISTS folders)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    # Relocatable, so that clones share the compiler's cache.
    set_target_properties(${targets} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
endforeach()
# GCC takes an included source file for a header.
target_compile_options(tailrace_warnings INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

function(tailrace_unity_group name)
    set_source_files_properties(${ARGN} DIRECTORY ${folders} PROPERTIES UNITY_GROUP ${name})
endfunction()

include(${groups_file})
