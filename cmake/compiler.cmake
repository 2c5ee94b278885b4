# How everything is compiled and linked.

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The libraries also go into the Python module, which shares a process with other copies of Arrow and DuckDB.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
set(CMAKE_LINKER_TYPE MOLD)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Programs find the environment's libraries with nothing activated, whatever LD_LIBRARY_PATH says.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /lib OUTPUT_VARIABLE CMAKE_BUILD_RPATH)
add_link_options(LINKER:--disable-new-dtags LINKER:--as-needed)

# Line tables only: enough for profiles and stack traces, and much quicker to compile than full debug information.
add_compile_options(-g1 -fno-omit-frame-pointer)

set(TAILRACE_SANITIZE "" CACHE STRING "address (which includes undefined), thread, fuzz, or empty for the optimised build")
if(TAILRACE_SANITIZE STREQUAL "address")
    # -Og compiles as quickly as -O0, but misleads one warning, which the optimised build still has.
    add_compile_options(-Og -Wno-maybe-uninitialized -fsanitize=address,undefined -fno-sanitize-recover=all)
    # The same checks as calls, which compile in three quarters of the time.
    add_compile_options(--param=asan-instrumentation-with-call-threshold=0)
    add_compile_definitions(_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=address,undefined)
elseif(TAILRACE_SANITIZE STREQUAL "thread")
    add_compile_options(-O0 -fsanitize=thread)
    add_link_options(-fsanitize=thread)
elseif(TAILRACE_SANITIZE STREQUAL "fuzz")
    # This one is clang's. Warnings are GCC's job, and clang reads its flags differently.
    add_compile_options(-O1 -w -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
    add_compile_definitions(_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=address,undefined -resource-dir=${TAILRACE_CLANG_RUNTIME})
elseif(TAILRACE_SANITIZE STREQUAL "")
    add_compile_options(-O2)
    add_compile_definitions(NDEBUG)
else()
    message(FATAL_ERROR "TAILRACE_SANITIZE is '${TAILRACE_SANITIZE}'; choose address, thread or fuzz")
endif()

add_library(tailrace_warnings INTERFACE)
target_compile_options(tailrace_warnings INTERFACE
    -Werror -Wall -Wextra -Wpedantic -Wshadow -Wconversion
    -Wimplicit-fallthrough -Wnon-virtual-dtor -Woverloaded-virtual -Wformat=2 -Wduplicated-cond -Wlogical-op
    -Wno-missing-field-initializers)

# Under these three checks GCC cannot compile Abseil's hash tables. The address sanitizer still stops at a null pointer.
# NDEBUG_SANITIZER keeps its headers from laying a table out otherwise than its library does.
set(TAILRACE_ABSEIL_OPTIONS "")
if(TAILRACE_SANITIZE STREQUAL "address")
    set(TAILRACE_ABSEIL_OPTIONS -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute -DNDEBUG_SANITIZER)
endif()
