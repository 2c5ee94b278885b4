#pragma once

#include <memory>

#include "log/local_log.h"
#include "log/mark.h"
#include "log/segment.h"

namespace tailrace::local_log {

// Takes the write lock and recovers, as Log::open_writer() describes. `segments` and `mark` outlive the writer.
std::unique_ptr<LogWriter> recover_and_open_writer(const Segments& segments, DurableMark& mark,
                                                   const LocalLogOptions& options);

}  // namespace tailrace::local_log
