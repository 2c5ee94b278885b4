#pragma once

#include <filesystem>
#include <memory>
#include <set>

#include "change/schema.h"
#include "log/log.h"
#include "pipeline/capture_state.h"

namespace tailrace {

// Stands before `writer`, which has just opened, and found the log in `state`. For the tables whose rows are kept (see
// mark::RowsKept), it fills in absent cells and old images from a row store in `folder` before a frame is appended.
// `kept` gets the tables that the store has at first.
std::unique_ptr<LogWriter> open_filling_writer(const Log& log, std::unique_ptr<LogWriter> writer,
                                               const CaptureState& state, const std::filesystem::path& folder,
                                               std::set<TableId>& kept, const std::stop_token& stop);

}  // namespace tailrace
