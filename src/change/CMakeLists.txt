tailrace_library(change PUBLIC tailrace_base PRIVATE Arrow::arrow_shared)
