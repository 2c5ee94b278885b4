#pragma once

#include "connectors/postgres/sink_statements.h"

// A table that is copied again in chunks keeps its rows meanwhile. The keys that are written go into a table of their
// own, in the same transactions, and the rows whose keys it lacks at the end are no longer at the source.
namespace tailrace::postgres {

// These take a destination whose `written_keys` names that table.
void make_written_keys(Connection& connection, const Destination& to);
// After the key's columns may have been given other types.
void retype_written_keys(Connection& connection, const Destination& to);
void delete_leftovers(Connection& connection, const Destination& to);

// Leaves one row for each key, and none without one. The old rows need not be unique in a key that is new.
void delete_duplicates(Connection& connection, const Destination& to);

}  // namespace tailrace::postgres
