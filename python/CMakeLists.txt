# The Python package, importable from this folder's counterpart in the build tree.
#
# nanobind's own CMake functions build for one Python, and the wheel holds modules for several. So nanobind is compiled
# here as one more source file, as its nb_combined.cpp describes.

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
set(nanobind_dir ${Python_SITELIB}/nanobind)
set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/tailrace)
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)

# Makes tailrace._native, as the file _native.TAG.so, for the Python whose headers are in `include_dir`.
function(tailrace_python_module target tag include_dir)
    add_library(${target}_nanobind OBJECT EXCLUDE_FROM_ALL ${nanobind_dir}/src/nb_combined.cpp)
    target_include_directories(${target}_nanobind SYSTEM
        PUBLIC ${include_dir} ${nanobind_dir}/include PRIVATE ${nanobind_dir}/ext/robin_map/include)
    # The domain keeps our types and exceptions apart from those of other nanobind modules, with their own C++ runtime.
    target_compile_definitions(${target}_nanobind PUBLIC NB_DOMAIN=tailrace ${ARGN} PRIVATE NB_COMPACT_ASSERTIONS)
    target_compile_options(${target}_nanobind PRIVATE -fno-strict-aliasing)

    add_library(${target} MODULE EXCLUDE_FROM_ALL ${sources})
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_definitions(${target} PRIVATE TAILRACE_VERSION="${PROJECT_VERSION}")
    target_link_libraries(${target} PRIVATE ${target}_nanobind tailrace_cli tailrace_warnings)
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
    set_target_properties(${target} PROPERTIES
        PREFIX "" OUTPUT_NAME _native SUFFIX .${tag}.so LIBRARY_OUTPUT_DIRECTORY ${package_dir}
        LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endfunction()

tailrace_python_module(python_module abi3 ${Python_INCLUDE_DIRS} Py_LIMITED_API=0x030C0000)

# nanobind's stable ABI starts at Python 3.12, so each older one needs a module of its own.
set(TAILRACE_OLDER_PYTHONS "" CACHE STRING "Header folders, such as PREFIX/include/python3.11; set by ./dev package")
foreach(include_dir IN LISTS TAILRACE_OLDER_PYTHONS)
    string(REGEX REPLACE ".*python3\\." "3" version ${include_dir})
    tailrace_python_module(python_module_${version} cpython-${version}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu ${include_dir})
    # clang-tidy would check a file once for each of its entries.
    set_target_properties(python_module_${version} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()

# Links and not copies, so that an edit shows without a build.
file(GLOB stale LIST_DIRECTORIES true ${package_dir}/*)
list(FILTER stale EXCLUDE REGEX "\\.so$")
file(REMOVE_RECURSE ${stale} ${package_dir}/bin)
file(MAKE_DIRECTORY ${package_dir})
file(GLOB members CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tailrace tailrace/*)
list(REMOVE_ITEM members __pycache__)
foreach(member IN LISTS members)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tailrace/${member} ${package_dir}/${member} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package_dir}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/_tailrace_command.py ${package_dir}/../_tailrace_command.py SYMBOLIC)
