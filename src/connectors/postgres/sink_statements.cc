#include "connectors/postgres/sink_statements.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/postgres/sink_input.h"
#include "pipeline/parking.h"

namespace tailrace::postgres {
namespace {

// Rows without a key are compared as text: json has no equality, and elsewhere it is too loose (1.0 and 1.00).
struct Images {
    std::string stored;
    std::string wanted;
    std::string quick_column;  // A column, and its wanted value, whose plain equality rules out most rows cheaply.
    std::string quick_value;
};

Images images_of(const Destination& to, Input& input, std::span<const Row> rows) {
    Images images;
    for (std::uint32_t index = 0; index < to.columns.size(); ++index) {
        if (to.columns[index].name.empty()) continue;
        const std::string column = "t." + quote(to.columns[index].name);
        const std::string value = input.add(index, [&](std::size_t i) { return rows[i]; });
        append_item(images.stored, column);
        append_item(images.wanted, value);
        const ValueKind kind = to.schema->columns[index].type.kind;
        const bool quick = kind == ValueKind::int32 || kind == ValueKind::int64 || kind == ValueKind::uuid ||
                           kind == ValueKind::timestamp || kind == ValueKind::timestamptz;
        if (quick && images.quick_column.empty()) {
            images.quick_column = column;
            images.quick_value = value;
        }
    }
    for (std::string* list : {&images.stored, &images.wanted})
        *list = fmt::format("ROW({})::text COLLATE \"C\"", *list);
    return images;
}

// Finds exactly one of the rows that equal `row`. The caller has `u` in its FROM.
std::string match_one_copy(const Destination& to, Input& input, const Row& row) {
    std::string match = match_key(to, input, 1, [&](std::size_t) { return row; });
    const Images images = images_of(to, input, {&row, 1});
    if (!images.quick_column.empty()) {
        append_item(match, fmt::format("({0} = {1} OR {0} IS NULL)", images.quick_column, images.quick_value), " AND ");
    }
    append_item(match, images.stored + " = " + images.wanted + and_owned(to.schema->tenure), " AND ");
    return fmt::format("(t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM {} t, {} WHERE {} LIMIT 1)",
                       to.table.only(), input.relation(), match);
}

std::string match_origins(const Destination& to, Input& input, std::span<const RowUpdate> updates) {
    if (to.schema->key_kind != KeyKind::strict) {
        check(updates.size() == 1, "rows without a strict key were updated together");
        return match_one_copy(to, input, updates[0].origin);
    }
    return match_key(to, input, updates.size(), [&](std::size_t i) { return updates[i].origin; });
}

// Deletes as many copies of each row as `rows` has, in one scan.
Statement delete_copies(const Destination& to, std::span<const Row> rows, std::size_t taken) {
    Input input{to, rows.size(), taken};
    const Images images = images_of(to, input, rows);
    const std::string quick = images.quick_column.empty() ? "true"
                                                          : fmt::format("{0} IN (SELECT {1} FROM u) OR {0} IS NULL",
                                                                        images.quick_column, images.quick_value);
    return input.finish(fmt::format(
        "DELETE FROM {0} WHERE {1} (WITH u AS (SELECT * FROM {2}), "
        "wanted AS (SELECT {3} AS image, count(*) AS copies FROM u GROUP BY 1) "
        "SELECT {6} FROM (SELECT t.tableoid, t.ctid, w.copies, row_number() OVER (PARTITION BY w.image) AS copy "
        "FROM {0} t JOIN wanted w ON {4} = w.image WHERE {5}) found WHERE copy <= copies){7}",
        to.table.only(), to.table.kind == 'p' ? "(tableoid, ctid) IN" : "ctid = ANY(ARRAY", input.relation(),
        images.wanted, images.stored, "(" + quick + ")" + and_owned(to.schema->tenure),
        to.table.kind == 'p' ? "tableoid, ctid" : "ctid", to.table.kind == 'p' ? "" : ")"));
}

bool is_unchanged(const Destination& to, const RowUpdate& update, std::uint32_t column) {
    const bool same_key = to.schema->key_kind == KeyKind::strict && !update.key_changed;
    return update.row[column].state == CellState::absent || (same_key && std::ranges::contains(to.schema->key, column));
}

void append_copy_escaped(Buffer& out, std::string_view text) {
    char* end = out.room(text.size() * 2);
    for (const char byte : text) {
        if (byte != '\\' && byte != '\t' && byte != '\n' && byte != '\r') [[likely]] {
            *end++ = byte;
            continue;
        }
        *end++ = '\\';
        *end++ = "\\tnr"[std::string_view{"\\\t\n\r"}.find(byte)];
    }
    out.end_at(end);
}

}  // namespace

Destination::Destination(SchemaPtr table_schema, TargetTable target, std::span<const std::string> names)
    : schema(std::move(table_schema)), table(std::move(target)) {
    for (const std::string& name : names) {
        const TargetColumn* found = table.find(name);
        check(found != nullptr || name.empty(), "a destination lacks a column");
        if (found != nullptr && !found->generated) written.push_back(static_cast<std::uint32_t>(columns.size()));
        columns.push_back(found != nullptr ? *found : TargetColumn{});
    }
}

std::string Destination::describe(const Row& row) const {
    return fmt::format("table {}, {} {}", schema->name.display(), schema->key.empty() ? "row" : "key",
                       key_in_words(*schema, row));
}

std::string written_names(const Destination& to) {
    std::string names;
    for (const std::uint32_t column : to.written) append_item(names, quote(to.columns[column].name));
    return names;
}

Statement insert_rows(const Destination& to, std::span<const Row> rows, std::size_t taken) {
    Input input{to, rows.size(), taken};
    std::string values;
    for (const std::uint32_t column : to.written)
        append_item(values, input.add(column, [&](std::size_t i) { return rows[i]; }));
    const std::string into = to.written.empty() ? "" : fmt::format("({}) OVERRIDING SYSTEM VALUE", written_names(to));
    return input.finish(
        fmt::format("INSERT INTO {} {} SELECT {} FROM {}", quote(to.table.name), into, values, input.relation()));
}

Statement delete_rows(const Destination& to, std::span<const Row> rows, std::size_t taken) {
    const bool strict = to.schema->key_kind == KeyKind::strict;
    if (!strict && rows.size() > 1) return delete_copies(to, rows, taken);
    Input input{to, rows.size(), taken};
    if (!strict)
        return input.finish(
            fmt::format("DELETE FROM {} t WHERE {}", to.table.only(), match_one_copy(to, input, rows[0])));
    const std::string match = match_key(to, input, rows.size(), [&](std::size_t i) { return rows[i]; });
    return input.finish(fmt::format("DELETE FROM {} t USING {} WHERE {}", to.table.only(), input.relation(), match));
}

Statement update_rows(const Destination& to, std::span<const RowUpdate> updates, std::size_t taken) {
    Input input{to, updates.size(), taken};
    return update_matching(to, updates, input, match_origins(to, input, updates));
}

Statement update_matching(const Destination& to, std::span<const RowUpdate> updates, Input& input, std::string match) {
    std::string assignments;
    std::string settable;
    for (const std::uint32_t index : to.written) {
        const TargetColumn& column = to.columns[index];
        if (!column.identity_always) settable = quote(column.name);
        if (is_unchanged(to, updates[0], index)) continue;
        const std::string value = input.add(index, [&](std::size_t i) { return updates[i].row; });
        if (column.identity_always) {
            match += fmt::format(" AND t.{} = {}", quote(column.name), value);
        } else {
            append_item(assignments, quote(column.name) + " = " + value);
        }
    }
    // With nothing to set, the row must still be there.
    if (settable.empty())
        return input.finish(fmt::format("SELECT FROM {} t, {} WHERE {}", to.table.only(), input.relation(), match));
    if (assignments.empty()) assignments = fmt::format("{0} = t.{0}", settable);
    return input.finish(
        fmt::format("UPDATE {} t SET {} FROM {} WHERE {}", to.table.only(), assignments, input.relation(), match));
}

Statement replace_row(const Destination& to, const RowUpdate& update) {
    Input input{to, 1, 0};
    const std::string match = match_origins(to, input, {&update, 1});
    std::string names;
    std::string values;
    for (const TargetColumn& column : to.table.columns) {
        if (column.generated) continue;
        const auto index = static_cast<std::uint32_t>(std::ranges::find(to.columns, column.name, &TargetColumn::name) -
                                                      to.columns.begin());
        const bool kept = index == to.columns.size() || is_unchanged(to, update, index);
        append_item(names, quote(column.name));
        append_item(values,
                    kept ? "gone." + quote(column.name) : input.add(index, [&](std::size_t) { return update.row; }));
    }
    return input.finish(
        fmt::format("WITH gone AS (DELETE FROM {0} t USING {1} WHERE {2} RETURNING t.*) "
                    "INSERT INTO {3} ({4}) OVERRIDING SYSTEM VALUE SELECT {5} FROM gone, {1}",
                    to.table.only(), input.relation(), match, quote(to.table.name), names, values));
}

std::vector<std::vector<RowUpdate>> group_by_shape(const Destination& to, std::span<const RowUpdate> updates) {
    std::map<std::string, std::vector<RowUpdate>> groups;
    std::string shape(to.written.size() + 1, '\0');
    for (const RowUpdate& update : updates) {
        for (std::size_t i = 0; i < to.written.size(); ++i)
            shape[i] = update.row[to.written[i]].state == CellState::absent ? 'a' : 'v';
        shape.back() = update.key_changed ? 'k' : 'v';
        groups[shape].push_back(update);
    }
    std::vector<std::vector<RowUpdate>> lists;
    lists.reserve(groups.size());
    for (auto& [each, list] : groups) lists.push_back(std::move(list));
    return lists;
}

bool takes_binary(const Destination& to, std::uint32_t column) {
    const ValueKind kind = to.schema->columns[column].type.kind;
    const TargetColumn& target = to.columns[column];
    if (target.base_type == native_type(kind).oid) return true;
    return kind == ValueKind::string && (target.is_enum || is_sent_as_its_text(target.base_type));
}

void write_binary_copy_row(Buffer& out, const Destination& to, const Row& row) {
    out.put_big_endian(static_cast<std::uint16_t>(to.written.size()));
    for (const std::uint32_t column : to.written) {
        const Cell cell = row[column];
        if (cell.state == CellState::null) {
            out.put(std::int32_t{-1});
            continue;
        }
        if (cell.state != CellState::value) missing_value(to, row, column);
        put_sized(out, [&] {
            if (to.columns[column].base_type == jsonb_oid) out.put('\1');  // Its format's version, before the text.
            write_binary(out, to.schema->columns[column].type, cell);
        });
    }
}

void write_text_copy_row(Buffer& out, Buffer& scratch, const Destination& to, const Row& row) {
    for (const std::uint32_t column : to.written) {
        const Cell cell = row[column];
        if (cell.state == CellState::absent) missing_value(to, row, column);
        if (column != to.written.front()) out.put('\t');
        if (cell.state == CellState::null) {
            out.append("\\N");
            continue;
        }
        scratch.clear();
        write_text(scratch, to.schema->columns[column].type, cell);
        append_copy_escaped(out, scratch.view());
    }
    out.put('\n');
}

}  // namespace tailrace::postgres
