tailrace_library(change PUBLIC tailrace_base Arrow::arrow_shared PRIVATE ArrowCompute::arrow_compute_shared)
