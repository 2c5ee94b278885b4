tailrace_library(base PUBLIC Threads::Threads fmt::fmt)
