#include <nanobind/nanobind.h>

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's macro declares the parameter.
NB_MODULE(_native, module) { module.attr("__version__") = TAILRACE_VERSION; }
