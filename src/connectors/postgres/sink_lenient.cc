#include "connectors/postgres/sink_lenient.h"

#include <algorithm>
#include <unordered_map>

#include "connectors/postgres/sink_input.h"
#include "pipeline/parking.h"

namespace tailrace::postgres {
namespace {

Row carry_over(const TableSchema& schema, const Row& earlier, const Row& later, LastRows& last) {
    if (!has_absent_cell(schema, later)) return later;
    std::vector<Cell>& cells = last.merged.emplace_back(schema.columns.size());
    for (std::size_t column = 0; column < cells.size(); ++column)
        cells[column] = later[column].state == CellState::absent ? earlier[column] : later[column];
    return Row{cells.data()};
}

std::string match_row(const Destination& to, Input& input, const Row& row) {
    return match_key(to, input, 1, [&](std::size_t) { return row; });
}

// The rows as a relation `v`, cast once, with a column `v<index>` for each that is written or part of the key.
std::string typed_rows(const Destination& to, Input& input, std::span<const Row> rows) {
    std::string values;
    for (std::uint32_t index = 0; index < to.columns.size(); ++index) {
        if (!std::ranges::contains(to.written, index) && !std::ranges::contains(to.schema->key, index)) continue;
        append_item(values, fmt::format("{} AS v{}", input.add(index, [&](std::size_t i) { return rows[i]; }), index));
    }
    return fmt::format("v AS MATERIALIZED (SELECT {} FROM {})", values, input.relation());
}

}  // namespace

LastRows last_rows(std::span<const Change> changes) {
    struct Last {
        Row row;
        bool gone;
    };
    const TableSchema& schema = changes.front().schema();
    LastRows result;
    std::vector<Last> rows;
    std::unordered_map<std::string, std::size_t> by_key;
    by_key.reserve(changes.size());
    for (const Change& change : changes) {
        const Last next{change.row(), change.op() == Op::erase};
        const auto [found, is_new] = by_key.try_emplace(key_bytes(schema, next.row), rows.size());
        if (is_new) {
            rows.push_back(next);
        } else if (Last& last = rows[found->second]; !next.gone && !last.gone) {
            last.row = carry_over(schema, last.row, next.row, result);
        } else if (next.gone || !has_absent_cell(schema, next.row)) {
            last = next;
        }
    }
    for (const Last& last : rows) {
        if (last.gone) {
            result.gone.push_back(last.row);
        } else if (!has_absent_cell(schema, last.row)) {
            result.whole.push_back(last.row);
        } else {
            result.partial.push_back({last.row, last.row});
        }
    }
    return result;
}

// The key is set too, since an equal one may be spelt differently. OFFSET keeps the planner to one probe for each row.
Statement upsert_rows(const Destination& to, std::span<const Row> rows) {
    Input input{to, rows.size(), 0};
    std::string with = typed_rows(to, input, rows);
    std::string match;
    for (const std::uint32_t index : to.schema->key)
        append_item(match, match_column(to.columns[index], fmt::format("v.v{}", index), rows.size()), " AND ");
    match += and_owned(to.schema->tenure);
    std::string values;
    std::string assignments;
    std::string stored;
    std::string wanted;
    for (const std::uint32_t index : to.written) {
        const std::string name = quote(to.columns[index].name);
        const std::string value = fmt::format("v.v{}", index);
        append_item(values, value);
        if (to.columns[index].identity_always) {
            if (!std::ranges::contains(to.schema->key, index)) match += fmt::format(" AND t.{} = {}", name, value);
            continue;
        }
        append_item(assignments, name + " = " + value);
        append_item(stored, "t." + name);
        append_item(wanted, value);
    }
    if (!assignments.empty()) {
        with += fmt::format(", changed AS (UPDATE {} t SET {} FROM v WHERE {} AND record_image_ne(ROW({}), ROW({})))",
                            to.table.only(), assignments, match, stored, wanted);
    }
    return input.finish(
        fmt::format("WITH {} INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM v "
                    "WHERE NOT EXISTS (SELECT FROM {} t WHERE {} OFFSET 0)",
                    with, quote(to.table.name), written_names(to), values, to.table.only(), match));
}

Statement delete_other_identities(const Destination& to, std::span<const Row> rows) {
    Input input{to, rows.size(), 0};
    const auto row_at = [&](std::size_t i) { return rows[i]; };
    const std::string match = match_key(to, input, rows.size(), row_at);
    std::string differs;
    for (const std::uint32_t index : to.written) {
        if (!to.columns[index].identity_always) continue;
        append_item(differs, fmt::format("t.{} <> {}", quote(to.columns[index].name), input.add(index, row_at)),
                    " OR ");
    }
    return input.finish(
        fmt::format("DELETE FROM {} t USING {} WHERE {} AND ({})", to.table.only(), input.relation(), match, differs));
}

// The two keys may be equal to the target, as 1.0 and 1.00 are.
Statement delete_row_in_the_way(const Destination& to, const RowUpdate& move) {
    Input input{to, 1, 0};
    const std::string at_new = match_row(to, input, move.row);
    const std::string at_old = match_row(to, input, move.origin);
    return input.finish(
        fmt::format("DELETE FROM {0} t USING {1} WHERE {2} AND NOT ({3}) AND EXISTS (SELECT FROM {0} t WHERE {3})",
                    to.table.only(), input.relation(), at_new, at_old));
}

Statement find_unmoved_row(const Destination& to, const RowUpdate& move) {
    Input input{to, 1, 0};
    const std::string at_new = match_row(to, input, move.row);
    const std::string at_old = match_row(to, input, move.origin);
    return input.finish(
        fmt::format("SELECT FROM {} t, {} WHERE {} AND NOT ({})", to.table.only(), input.relation(), at_old, at_new));
}

Statement record_keys(const Destination& to, std::span<const Row> rows) {
    Input input{to, rows.size(), 0};
    std::string values;
    for (const std::uint32_t index : to.schema->key)
        append_item(values, input.add(index, [&](std::size_t i) { return rows[i]; }));
    return input.finish(fmt::format("INSERT INTO {} SELECT {} FROM {} ON CONFLICT DO NOTHING", quote(*to.written_keys),
                                    values, input.relation()));
}

std::string is_unwritten(const Destination& to) {
    std::string match;
    for (std::size_t part = 0; const std::uint32_t index : to.schema->key)
        append_item(match, match_column(to.columns[index], fmt::format("w.k{}", ++part), 1), " AND ");
    return fmt::format("NOT EXISTS (SELECT FROM {} w WHERE {}){}", quote(*to.written_keys), match,
                       and_owned(to.schema->tenure));
}

// The index's expressions name bare columns, so they are worked out for the new row over a relation of the same names.
Statement delete_outdated_holder(const Destination& to, const UniqueIndex& index, const Change& change,
                                 std::span<const Row> rewritten_later) {
    Input input{to, 1, 0};
    std::string row;
    for (const TargetColumn& column : to.table.columns) {
        const auto at = static_cast<std::uint32_t>(std::ranges::find(to.columns, column.name, &TargetColumn::name) -
                                                   to.columns.begin());
        const bool known = at < to.columns.size() && change.row()[at].state != CellState::absent;
        append_item(row, fmt::format("{} AS {}",
                                     known ? input.add(at, [&](std::size_t) { return change.row(); })
                                           : fmt::format("(NULL::{}).{}", quote(to.table.name), quote(column.name)),
                                     quote(column.name)));
    }
    const std::string at_new = match_row(to, input, change.row());
    const std::string at_old = match_row(to, input, change.origin());
    const std::string relation = input.relation();
    Statement statement = input.finish({});

    std::string outdated = to.written_keys ? is_unwritten(to) : "false";
    if (!rewritten_later.empty()) {
        Input later{to, rewritten_later.size(), statement.parameters.size()};
        const std::string match = match_key(to, later, 1, [&](std::size_t i) { return rewritten_later[i]; });
        outdated += fmt::format(" OR EXISTS (SELECT FROM {} WHERE {})", later.relation(), match);
        Statement keys = later.finish({});
        std::ranges::move(keys.parameters, std::back_inserter(statement.parameters));
    }
    statement.sql = fmt::format(
        "DELETE FROM {0} t WHERE ({1}) = (SELECT {1} FROM (SELECT {3} FROM {4}) n WHERE {2}) AND {2} "
        "AND NOT EXISTS (SELECT FROM {4} WHERE {5} OR {6}) AND ({7}){8}",
        to.table.only(), index.parts, index.condition, row, relation, at_new, at_old, outdated,
        and_owned(to.schema->tenure));
    return statement;
}

}  // namespace tailrace::postgres
