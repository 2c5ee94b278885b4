#pragma once

#include "query/sql.h"
#include "topics/captured_feed.h"

namespace tailrace::captured {

// The rows that the table had at the moment. They have note columns only if some cell is absent or text.
Relation current_rows(const TableMoment& moment, const std::stop_token& stop);

}  // namespace tailrace::captured
