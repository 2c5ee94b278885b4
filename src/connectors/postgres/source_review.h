#pragma once

#include <map>
#include <string>
#include <vector>

#include "connectors/postgres/source_drift.h"
#include "pipeline/capture_state.h"
#include "pipeline/problem.h"
#include "pipeline/source_options.h"

// Decides, from the catalog, the log's state and the user's options, which tables are captured and what must change for
// that. No I/O: `check` prints a Review, and capture acts on one.
namespace tailrace::postgres {

struct Review {
    Problems stops;  // Of tables in the log, or of the publication. Capture does not start with any.
    std::map<TableId, Problem> suspended;  // Those of them that a running capture can do without.
    std::optional<Error> halt;             // One that it cannot.
    Problems refusals;                     // Of other tables, which are left out.
    Problems warnings;
    // Tables that have lost their identity, with what unpublishes them so that the application's statements work again.
    std::map<TableId, std::string> unsafe;
    std::map<TableId, Drift> drift;  // What has happened to tables in the log.
    std::vector<TableId> dropped;
    std::vector<TableId> removals;        // Tables that are no longer selected.
    std::vector<std::string> statements;  // What to run at the source, in order.
    std::vector<Mark> admissions;         // New tables. Valid only once no statement is left.
    std::vector<SchemaPtr> tables;        // All that will be captured.
    Oid signal_table = 0;
};

// Which relations a review needs read.
bool is_of_interest(const ListedRelation& relation, const CaptureState& state, const SourceOptions& options);

Review review(const Catalog& catalog, const CaptureState& state, const SourceOptions& options);
// Only what has happened to one table that is in the log.
Review review_table(const Catalog& catalog, const CapturedTable& known);

}  // namespace tailrace::postgres
