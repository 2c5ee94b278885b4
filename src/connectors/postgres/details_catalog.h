#pragma once

#include <span>
#include <string>
#include <vector>

#include "change/mark.h"
#include "connectors/postgres/sql.h"

// A definition names no table, since a target may call it otherwise. It has up to three parts, with a NUL between them.
// Logs store them, so a part may be added but never changed.
//
//   kind            name               first part               second part             third part
//   sequence        quoted, in full    its options              the column that owns it
//   column_default  the column         the expression
//   identity        the column         the sequence's options
//   not_null        the column
//   check           the constraint     CHECK ..
//   index           the index          USING ..                 UNIQUE, if it is
//   unique          the constraint     UNIQUE .. or EXCLUDE ..  a primary key's columns
//   foreign_key     the constraint     FOREIGN KEY (..)         the parent's TableId    all after the parent's name
namespace tailrace::postgres {

class Connection;

// Empty if there is no such part.
std::string_view part_of(const TableDetail& detail, std::size_t index);

// In the order in which they can be made. Takes each table's weakest lock for a moment.
std::vector<TableDetail> query_details(Connection& connection, std::span<const Oid> tables);

}  // namespace tailrace::postgres
