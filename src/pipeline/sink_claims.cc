#include "pipeline/sink_claims.h"

#include <fmt/format.h>

namespace tailrace {
namespace {

constexpr const char* if_it_can_go = "--allow-drops would have dropped it. If it can go, run at the target:";

constexpr const char* start_again_code = "start_again";

}  // namespace

Error start_again() { return {ErrorKind::passing, "a transaction was taken back", {}, start_again_code}; }
bool asks_to_start_again(const Error& error) { return error.code() == start_again_code; }

std::string share_prefix(const TableName& table) { return table.table + " WHERE "; }

TableName claim_name(const TableName& table, const Tenure& tenure) {
    return tenure.owns.empty() ? table : TableName{table.schema, share_prefix(table) + tenure.owns};
}

Problem whole_and_shared(const TableName& table) {
    return {fmt::format("target table {} is written by another sync too, and only one of the two has `owns`",
                        table.display()),
            "Give each its own rows with `owns`. The one that has the table now must be run with that first."};
}

Problem table_has_gone(const TableName& table) {
    return {
        fmt::format("table {} has gone from the target", table.display()),
        "Create it again with its columns and key, and run `tailrace snapshot TABLE --sink SINK` with its name at the "
        "source; for a shared table, do so for each writer. Or, if the source has no other target, run once with "
        "--exclude TABLE, and then without."};
}

Problem share_is_not_empty(const TableName& table) {
    return {fmt::format("target table {} has rows inside `owns` that this sync did not write", table.display()),
            "If they can go, delete them at the target; otherwise narrow `owns`."};
}

Problem kept_table_warning(const TableName& table, std::string drop_statement) {
    return Problem::warning(
        fmt::format("target table {} was dropped at the source; it is kept, and no longer written", table.display()),
        if_it_can_go, std::move(drop_statement));
}

Problem kept_column_warning(const TableName& table, std::string_view quoted_column, std::string drop_statement) {
    return Problem::warning(
        fmt::format(
            "column {} of target table {} was dropped at the source, or is left out; it is kept, and no longer written",
            quoted_column, table.display()),
        if_it_can_go, std::move(drop_statement));
}

Problem adopted_warning(std::string_view which) {
    return Problem::warning(fmt::format("{} taken without a copy, so rows may be missing or differ unnoticed", which),
                            "`tailrace verify` compares the rows, and `tailrace snapshot` copies them.");
}

}  // namespace tailrace
