#pragma once

#include "connectors/postgres/sink_ddl.h"
#include "connectors/postgres/sink_layout.h"

namespace tailrace::postgres {

struct Evolution {
    TableName table;
    Layout layout;
    const TableSchema* before = nullptr;  // Null if there is no record of it.
    const TableSchema* after = nullptr;
    bool stale = false;    // Every row is about to be copied again, so values need not survive.
    bool created = false;  // By us, with its primary key.
};

// Brings a table's columns to `after`, and drops a primary key that the source no longer has. The types must exist.
// What the user has done already is not done again. Returns the new layout.
Layout evolve(Connection& connection, Definer& definer, const Evolution& evolution);

}  // namespace tailrace::postgres
