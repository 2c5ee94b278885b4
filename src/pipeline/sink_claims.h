#pragma once

#include <string>

#include "change/schema.h"
#include "pipeline/problem.h"

// What the bookkeeping of every table-like sink has in common.
namespace tailrace {

// What a claim on the table is filed under. One on a share of its rows goes by its predicate too, so a table can have
// several, and two writers with the same predicate meet as two writers of one table do.
TableName claim_name(const TableName& table, const Tenure& tenure);
// What the names of all claims on shares of the table start with.
std::string share_prefix(const TableName& table);

// For a table that is claimed whole and in shares at once.
Problem whole_and_shared(const TableName& table);
Problem table_has_gone(const TableName& table);
Problem share_is_not_empty(const TableName& table);

// Thrown by a session that has taken back its transaction on purpose. The next opens at once, and nothing is reported.
Error start_again();
bool asks_to_start_again(const Error& error);

Problem kept_table_warning(const TableName& table, std::string drop_statement);
Problem kept_column_warning(const TableName& table, std::string_view quoted_column, std::string drop_statement);
// `which` is "table X was", or its plural.
Problem adopted_warning(std::string_view which);

}  // namespace tailrace
