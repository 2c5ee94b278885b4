#pragma once

#include <map>
#include <string>
#include <vector>

#include "connectors/postgres/source_catalog.h"
#include "pipeline/capture_state.h"
#include "pipeline/problem.h"
#include "pipeline/source_options.h"

// Decides, from the catalog, the log's state and the user's options, which tables are captured and what must change for
// that. No I/O: `check` prints a Review, and capture acts on one.
namespace tailrace::postgres {

struct Review {
    Problems stops;     // Of tables in the log. Capture cannot go on.
    Problems refusals;  // Of other tables, which are left out.
    Problems warnings;
    // Tables that have lost their identity, with what unpublishes them so that the application's statements work again.
    std::map<TableId, std::string> unsafe;
    std::vector<Mark> drift;              // What has happened to tables in the log.
    std::vector<TableId> removals;        // Tables that are no longer selected.
    std::vector<std::string> statements;  // What to run at the source, in order.
    std::vector<Mark> admissions;         // New tables. Valid only once no statement is left.
    std::vector<SchemaPtr> tables;        // All that will be captured.
};

// Which relations a review needs read.
bool is_of_interest(const ListedRelation& relation, const CaptureState& state, const SourceOptions& options);

Review review(const Catalog& catalog, const CaptureState& state, const SourceOptions& options);
// Only `stops` and `drift`, for one table that is in the log.
Review review_table(const Catalog& catalog, const CapturedTable& known);

}  // namespace tailrace::postgres
