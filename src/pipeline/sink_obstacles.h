#pragma once

#include <fmt/format.h>

#include "change/schema.h"
#include "pipeline/problem.h"

// Why a sink may not take a table at its target.
namespace tailrace {

// Under --schema none.
inline Problem target_lacks_table(const TableName& table) {
    return {fmt::format("the target has no table {}", table.display()), "Make it there, or leave out --schema none."};
}

inline Problem written_from_another_source(const TableName& table) {
    return {fmt::format("target table {} is written from another source, by this or another data directory",
                        table.display()),
            "Leave it out here with --exclude, or give each source its own `owns`. Only if that other sync is gone for "
            "good, drop the table at the target."};
}

// Of the same source.
inline Problem written_by_another_log(const TableName& table) {
    return {fmt::format("target table {} is written by another log, from another data directory", table.display()),
            "Use that directory with --data. If it is gone for good, run `tailrace snapshot --sink NAME`."};
}

inline Problem holds_foreign_rows(const TableName& table) {
    return {fmt::format("target table {} is not empty: it holds rows that this sync did not write", table.display()),
            "If they can go, drop the table at the target; otherwise leave it out with --exclude."};
}

}  // namespace tailrace
