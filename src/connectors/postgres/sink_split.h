#pragma once

#include "connectors/postgres/sink_ledger.h"

// What a target's table asks of a part of a split sink. See pipeline/split.h.
namespace tailrace::postgres {

// The constraints that would hold one part's rows against another's. None for a sink that is not a part.
Problems check_split(Connection& connection, const Definer& definer, const TargetTable& table,
                     const TableSchema& schema);

// Why the part that `feed` is for cannot write to the table beside `other`, if that is another's claim on it.
std::optional<Problem> conflict_with_claim(const Feed& feed, const TableSchema& schema, const Claim& other);

// For a share of a table by key: gives its rows the backfill of the columns that are new since `before`.
void backfill_share(Connection& connection, Definer& definer, const TableSchema& schema, const TableSchema& before);

}  // namespace tailrace::postgres
