#include "connectors/postgres/sink_tenure.h"

#include <fmt/format.h>

#include <algorithm>

#include "change/value_parser.h"
#include "connectors/postgres/sink_input.h"
#include "connectors/postgres/sink_leftovers.h"
#include "connectors/postgres/sink_lenient.h"

namespace tailrace::postgres {
namespace {

constexpr ValueType zoned{ValueKind::timestamptz};

std::string time_literal(std::int64_t micros) {
    Buffer text;
    write_text(text, zoned, {CellState::value, {reinterpret_cast<const char*>(&micros), sizeof micros}});
    return literal(text.view()) + "::timestamptz";
}

std::string name_at(const Destination& to, ColumnId column) {
    return quote(to.columns[to.schema->index_of(column).value()].name);
}

// `places` are those of `rows` to ask for. Each answer is a place among them from 1, a time, and whether it is the
// same.
Statement find_versions(const Destination& to, std::span<const Row> rows, std::span<const std::size_t> places,
                        bool compares) {
    Input input{to, places.size(), 0};
    const auto row_at = [&](std::size_t i) { return rows[places[i]]; };
    const std::string match = match_key(to, input, places.size(), row_at);
    std::string stored;
    std::string wanted;
    for (const std::uint32_t index : compares ? std::span{to.written} : std::span<const std::uint32_t>{}) {
        if (to.schema->columns[index].id == to.schema->tenure.since) continue;
        append_item(stored, "t." + quote(to.columns[index].name));
        append_item(wanted, input.add(index, row_at));
    }
    return input.finish(fmt::format(
        "SELECT u.place, found.* FROM (SELECT row_number() OVER () AS place, u.* FROM {}) u, "
        "LATERAL (SELECT t.{}, {} FROM {} t WHERE {} LIMIT 1) found",
        input.relation(), name_at(to, *to.schema->tenure.since),
        compares ? fmt::format("record_image_eq(ROW({}), ROW({}))", stored, wanted) : "false", to.table.only(), match));
}

}  // namespace

std::string is_live(const Tenure& tenure, const std::string& until) {
    return tenure.since ? fmt::format("{} = {}", until, time_literal(end_of_time)) : until + " IS NULL";
}

void retire_rows(Connection& connection, const Destination& to, Timestamp at, Retiring which) {
    if (which == Retiring::leftovers && !to.written_keys) return;
    const Tenure& tenure = to.schema->tenure;
    const std::string until = name_at(to, *tenure.until);
    const std::string time = time_literal(at.time_since_epoch().count());
    std::string chosen = is_live(tenure, "t." + until) + and_owned(tenure);
    if (which == Retiring::leftovers) chosen += " AND " + is_unwritten(to);
    const std::string since = tenure.since ? "t." + name_at(to, *tenure.since) : "NULL::timestamptz";
    std::string sql = fmt::format("UPDATE {} t SET {} = greatest({}, {} + interval '1 microsecond') WHERE {}",
                                  to.table.only(), until, time, since, chosen);
    if (tenure.since)
        sql.insert(0, fmt::format("DELETE FROM {} t WHERE {} AND {} = {}; ", to.table.only(), chosen, since, time));
    write_by_scan(connection, to, sql);
}

std::vector<std::optional<LiveVersion>> look_up_versions(Connection& connection, const Destination& to,
                                                         std::span<const Row> rows) {
    std::vector<std::optional<LiveVersion>> versions(rows.size());
    Buffer room;
    for (const bool whole : {true, false}) {
        std::vector<std::size_t> places;
        for (std::size_t place = 0; place < rows.size(); ++place) {
            if (has_absent_cell(*to.schema, rows[place]) != whole) places.push_back(place);
        }
        in_statements(places, [&](std::span<const std::size_t> some) {
            const Statement statement = find_versions(to, rows, some, whole);
            for (Fields found : connection.fetch(statement.sql, statement.parameters)) {
                std::optional<LiveVersion>& version = versions[some[found.number<std::size_t>() - 1]];
                const Cell since = parse_cell(room, zoned, found.text());
                version = {since.state == CellState::value ? since.as<Timestamp>() : Timestamp::min(), found.flag()};
            }
        });
    }
    return versions;
}

std::optional<std::vector<std::string>> writable_columns(Connection& connection, const TableName& table) {
    const std::optional<TargetTable> found = inspect(connection, table);
    if (!found) return std::nullopt;
    std::vector<std::string> names;
    for (const TargetColumn& column : found->columns) {
        if (!column.generated) names.push_back(column.name);
    }
    return names;
}

}  // namespace tailrace::postgres
