#pragma once

#include "connectors/postgres/pgoutput.h"

namespace tailrace::postgres {

class Connection;

// A schema for rows that the stream sends in a shape which the table had only between two looks at the catalog. Columns
// keep their ids where `known` has their names; the others get ids that no real column has. Only its batches carry it.
SchemaPtr passing_schema(Connection& connection, const TableSchema& known, const RelationMessage& message);

}  // namespace tailrace::postgres
