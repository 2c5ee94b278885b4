// The fast way is each table's net effect, as a few set operations. That reorders rows, so there are ways to fall back
// on, each tried under a savepoint:
//
//   merged -> singly           A second unique index may refuse the net effect (two rows swap a value), and a row that
//                              is refused, or not found, has to be named. Source order settles both.
//   runs -> singly -> as one   For tables whose triggers or foreign keys are in force, which only ever get source
//                              order. A foreign key is checked at the end of a statement, and the stream does not show
//                              where the source's statements ended. So if a transaction fails row by row, all of it
//                              goes into one statement, whose end is a state that the source had.
#include "connectors/postgres/sink_apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "connectors/postgres/errors.h"
#include "connectors/postgres/sink_bulk_update.h"
#include "connectors/postgres/sink_lenient.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

// Up to here a savepoint and set operations cost more than they save.
constexpr std::size_t most_applied_singly = 8;
// COPY costs two round trips, where a statement is sent ahead.
constexpr std::size_t fewest_for_copy = 200;
constexpr std::size_t copy_chunk_bytes = std::size_t{128} << 10U;

std::vector<Row> rows_of(std::span<const Change> changes) {
    std::vector<Row> rows;
    rows.reserve(changes.size());
    for (const Change& change : changes) rows.push_back(change.row());
    return rows;
}

// Takes from the front of `changes` for as long as they go together with the first.
template <typename Together>
std::span<const Change> take_run(std::span<const Change>& changes, Together together) {
    std::size_t length = 1;
    while (length < changes.size() && together(changes[0], changes[length])) ++length;
    const auto run = changes.first(length);
    changes = changes.subspan(length);
    return run;
}

bool are_truncates(const Change& first, const Change& next) {
    return first.op() == Op::truncate && next.op() == Op::truncate;
}

std::string subject_of(const Destination& to, const std::optional<Row>& row) {
    return row ? to.describe(*row) : "table " + to.schema->name.display();
}

// UPDATE cannot set an identity column that is GENERATED ALWAYS. Deleting the row instead would set off the target's
// triggers and cascades.
bool must_replace(const Destination& to, bool key_changed) {
    const bool may_set_identity = std::ranges::any_of(to.written, [&](std::uint32_t column) {
        return to.columns[column].identity_always && (key_changed || !std::ranges::contains(to.schema->key, column));
    });
    return may_set_identity && !to.table.has_triggers && !to.table.has_children;
}

}  // namespace

void Applier::apply(const Piece& piece) {
    all_lenient_ = false;
    apply_tables(piece.by_table(), piece.size(), [&] { return piece.in_source_order(); });
}

void Applier::apply(std::span<const Change> changes, bool lenient) {
    all_lenient_ = lenient;
    apply_tables(group_by_table(changes), changes.size(), [&] { return std::vector(changes.begin(), changes.end()); });
}

void Applier::apply_net_effect(std::span<const Change> changes, bool lenient) {
    all_lenient_ = lenient;
    connection_.send(users_search_path);
    constraints_deferred_ = must_defer_again_ = true;  // Some are deferred from the start.
    apply_merged(changes);
    connection_.send(our_search_path);
}

void Applier::apply_tables(std::vector<std::vector<Change>> tables, std::size_t size,
                           const std::function<std::vector<Change>()>& in_source_order) {
    std::set<TableId> ordered;
    bool has_triggers = false;
    for (const std::vector<Change>& changes : tables) {
        const Destination& to = destination(changes[0]);
        if (to.table.has_deferrable && (!constraints_deferred_ || must_defer_again_)) {
            connection_.send("SET CONSTRAINTS ALL DEFERRED");
            constraints_deferred_ = true;
            must_defer_again_ = false;
        }
        if (to.table.notices_order() && (changes[0].op() != Op::read || is_lenient(to))) ordered.insert(to.schema->id);
        has_triggers |= to.table.has_triggers;
    }
    if (has_triggers) connection_.send(users_search_path);
    const auto is_ordered = [&](const Change& change) { return ordered.contains(change.schema().id); };

    std::erase_if(tables, [&](const std::vector<Change>& changes) { return is_ordered(changes[0]); });
    const auto merge_all = [&] {
        for (const std::vector<Change>& changes : tables) apply_merged(changes);
    };
    if (!tables.empty() && (size <= most_applied_singly || attempt(merge_all))) {
        for (const std::vector<Change>& changes : tables) apply_singly(changes);
    }
    if (!ordered.empty()) {
        std::vector<Change> changes = in_source_order();
        std::erase_if(changes, std::not_fn(is_ordered));
        apply_ordered(changes);
    }
    if (has_triggers) connection_.send(our_search_path);
}

void Applier::check_deferred() {
    if (std::exchange(constraints_deferred_, false)) connection_.execute("SET CONSTRAINTS ALL IMMEDIATE");
}

std::optional<Error> Applier::attempt(const std::function<void()>& work) {
    // An error of what was sent before is not the attempt's, and no savepoint would take it back.
    connection_.send("SAVEPOINT attempt");
    connection_.settle();
    try {
        work();
        // A wrong count is no error to the server, which would go on to release the savepoint.
        if (connection_.has_unchecked_counts()) connection_.settle();
        connection_.send("RELEASE attempt");
        connection_.settle();
        return std::nullopt;
    } catch (const Error& error) {
        if (!is_about_rows(error)) throw;
        connection_.execute("ROLLBACK TO attempt; RELEASE attempt");
        return error;
    }
}

void Applier::apply_merged(std::span<const Change> changes) {
    const Destination& to = destination(changes[0]);
    if (to.schema->key_kind != KeyKind::strict) {
        apply_multiset(to, changes);
        return;
    }
    if (is_lenient(to)) {
        apply_leniently(to, changes);
        return;
    }
    const NetEffect effect = reduce(changes);
    if (effect.chains_keys || !effect.upserts.empty()) {
        apply_singly(changes);
        return;
    }
    if (effect.truncated) connection_.send("DELETE FROM " + to.table.only() + where_owned(to.schema->tenure));
    in_statements(effect.deletes, [&](std::span<const Row> rows) { send(to, delete_rows(to, rows)); });
    for (std::vector<RowUpdate>& updates : group_by_shape(to, effect.updates)) {
        if (!suits_bulk_update(to, updates)) {
            in_statements(updates, [&](std::span<const RowUpdate> some) { send(to, update_rows(to, some)); });
            continue;
        }
        sort_by_key(to, updates);
        connection_.send("SET LOCAL enable_nestloop = off");
        in_statements(updates, [&](std::span<const RowUpdate> some) { send(to, update_in_bulk(to, some)); });
        connection_.send("SET LOCAL enable_nestloop = on");
    }
    insert(to, effect.inserts);
}

// Equal rows cannot be told apart, so it makes no difference to add all the new ones first, then take out the old.
void Applier::apply_multiset(const Destination& to, std::span<const Change> changes) {
    const bool is_plain = std::ranges::all_of(changes, adds_a_row);
    if (!is_plain && to.schema->key_kind == KeyKind::deferred) {
        apply_singly(changes);
        return;
    }
    std::vector<Row> added;
    std::vector<Row> removed;
    for (const Change& change : changes) {
        if (change.op() == Op::truncate) {
            empty_tables({&change, 1});
            added.clear();
            removed.clear();
            continue;
        }
        if (change.op() != Op::erase) added.push_back(change.row());
        if (!adds_a_row(change)) removed.push_back(change.origin());
    }
    insert(to, added);
    if (removed.empty()) return;
    connection_.send("SELECT set_config('enable_nestloop', 'off', true), set_config('enable_seqscan', 'on', true)");
    send(to, delete_rows(to, removed));
    connection_.send("SELECT set_config('enable_nestloop', 'on', true), set_config('enable_seqscan', 'off', true)");
}

void Applier::apply_ordered(std::span<const Change> changes) {
    if (!attempt([&] { apply_runs(changes); })) return;
    while (!changes.empty()) {
        const auto transaction = take_run(changes, [](const Change& first, const Change& next) {
            return first.transaction().id == next.transaction().id;
        });
        const std::optional<Error> refusal = attempt([&] { apply_singly(transaction); });
        if (!refusal) continue;
        if (refusal->code() != sqlstate::foreign_key_violation || !apply_as_one_statement(transaction))
            throw Error{*refusal};
    }
}

// Inserts that follow each other can go together, and so can deletes.
void Applier::apply_runs(std::span<const Change> changes) {
    while (!changes.empty()) {
        const auto run = take_run(changes, [](const Change& first, const Change& next) {
            const bool groups =
                adds_a_row(first) || (first.op() == Op::erase && first.schema().key_kind == KeyKind::strict);
            return are_truncates(first, next) ||
                   (groups && next.op() == first.op() && next.schema().id == first.schema().id);
        });
        const Destination& to = destination(run[0]);
        if (run.size() == 1 || run[0].op() == Op::truncate) {
            apply_singly(run);
        } else if (upserts(to)) {
            apply_leniently(to, run);
        } else if (adds_a_row(run[0])) {
            insert(to, rows_of(run));
        } else {
            send(to, delete_rows(to, rows_of(run)));
        }
    }
}

void Applier::apply_singly(std::span<const Change> changes) {
    while (!changes.empty()) {
        const auto run = take_run(changes, are_truncates);
        const Change& change = run[0];
        const Destination& to = destination(change);
        const Row row = change.row();
        const Row origin = change.origin();
        if (change.op() != Op::truncate && upserts(to)) {
            apply_leniently(to, run);
            continue;
        }
        if (is_lenient(to) && (change.op() == Op::update || change.op() == Op::erase)) {
            send_uncounted(to, delete_rows(to, {&origin, 1}), origin);
            if (change.op() == Op::update) send(to, insert_rows(to, {&row, 1}), row);
            continue;
        }
        switch (change.op()) {
            case Op::read:
            case Op::insert: send(to, insert_rows(to, {&row, 1}), row); break;
            case Op::update: update_one(to, {origin, row, changes_key(change)}); break;
            case Op::erase: send(to, delete_rows(to, {&row, 1}), row); break;
            case Op::truncate: empty_tables(run); break;
            case Op::upsert: fail_invariant("the Postgres sink takes no upserts");
        }
    }
}

// The parts of one statement run in no set order, so it cannot be used if one needs a key that another gives up.
bool Applier::apply_as_one_statement(std::span<const Change> changes) {
    Statement whole;
    std::string parts;
    std::string counts;
    std::size_t number = 0;
    const auto add = [&](Statement part, bool counted) {
        append_item(parts, fmt::format("s{} AS ({}{})", ++number, part.sql,
                                       part.sql.starts_with("SELECT") ? "" : " RETURNING 1"));
        std::ranges::move(part.parameters, std::back_inserter(whole.parameters));
        if (!counted) return;
        append_item(counts, fmt::format("SELECT FROM s{}", number), " UNION ALL ");
        whole.rows += part.rows;
    };
    for (const std::vector<Change>& of_table : group_by_table(changes)) {
        const Destination& to = destination(of_table[0]);
        if (to.schema->key_kind != KeyKind::strict && !std::ranges::all_of(of_table, adds_a_row)) return false;
        // Only counted rows show that a lenient table was as the changes expect.
        if (is_lenient(to) && (to.table.follows_parents || std::ranges::contains(of_table, Op::read, &Change::op)))
            return false;
        const NetEffect effect = reduce(of_table);
        if (effect.truncated || effect.reuses_keys || !effect.upserts.empty()) return false;
        const bool exact = !to.table.follows_parents;
        if (!effect.deletes.empty()) add(delete_rows(to, effect.deletes, whole.parameters.size()), exact);
        for (const auto& updates : group_by_shape(to, effect.updates))
            add(update_rows(to, updates, whole.parameters.size()), exact);
        if (!effect.inserts.empty()) add(insert_rows(to, effect.inserts, whole.parameters.size()), true);
    }
    if (parts.empty()) return true;
    whole.sql = fmt::format("WITH {} {}", parts, counts.empty() ? "SELECT WHERE false" : counts);
    return !attempt([&] { connection_.send(whole.sql, whole.parameters, {.rows = whole.rows}); });
}

void Applier::insert(const Destination& to, std::span<const Row> rows) {
    if (rows.empty()) return;
    if (rows.size() < fewest_for_copy || to.written.empty()) {
        send(to, insert_rows(to, rows));
        return;
    }
    const bool binary = std::ranges::all_of(to.written, [&](std::uint32_t column) {
        if (!takes_binary(to, column)) return false;
        return to.schema->columns[column].type.kind == ValueKind::string ||
               std::ranges::none_of(rows, [&](const Row& row) { return row[column].state == CellState::text; });
    });
    connection_.execute(
        fmt::format("COPY {} ({}) FROM STDIN{}", quote(to.table.name), written_names(to), binary ? " BINARY" : ""));
    Buffer out;
    Buffer scratch;
    if (binary) out.append(binary_copy_header);
    for (const Row& row : rows) {
        if (binary) {
            write_binary_copy_row(out, to, row);
        } else {
            write_text_copy_row(out, scratch, to, row);
        }
        if (out.size() < copy_chunk_bytes) continue;
        connection_.copy_in(out.view());
        out.clear();
    }
    if (binary) out.put(std::int16_t{-1});
    connection_.copy_in(out.view());
    connection_.end_copy(rows.size());
}

void Applier::update_one(const Destination& to, const RowUpdate& update) {
    send(to, must_replace(to, update.key_changed) ? replace_row(to, update) : update_rows(to, {&update, 1}),
         update.origin);
    if (!update.key_changed || !to.table.updated_by_parents) return;
    // The target's cascade may have moved the row already, without the rest of the change.
    const RowUpdate in_place{update.row, update.row};
    send(to, update_rows(to, {&in_place, 1}), update.origin);
}

// A row that moves keeps its absent cells and the target's own columns, so each move is a statement, in its place.
void Applier::apply_leniently(const Destination& to, std::span<const Change> changes) {
    const auto stays = [](const Change& change) { return change.op() != Op::truncate && !changes_key(change); };
    while (!changes.empty()) {
        const auto run =
            take_run(changes, [&](const Change& first, const Change& next) { return stays(first) && stays(next); });
        if (stays(run[0])) {
            write_leniently(to, run);
        } else if (run[0].op() == Op::truncate) {
            empty_tables(run);
        } else {
            move_leniently(to, {run[0].origin(), run[0].row(), true});
        }
    }
}

void Applier::write_leniently(const Destination& to, std::span<const Change> changes) {
    const LastRows last = last_rows(changes);
    const auto only = changes.size() == 1 ? std::optional{changes[0].row()} : std::nullopt;
    in_statements(last.gone, [&](std::span<const Row> rows) { send(to, delete_rows(to, rows), only); });
    if (must_replace(to, false)) {
        for (const RowUpdate& update : last.partial) update_one(to, update);
    } else {
        for (const std::vector<RowUpdate>& updates : group_by_shape(to, last.partial))
            in_statements(updates, [&](std::span<const RowUpdate> some) { send(to, update_rows(to, some), only); });
    }
    in_statements(last.whole, [&](std::span<const Row> rows) { upsert(to, rows); });
}

void Applier::move_leniently(const Destination& to, const RowUpdate& update) {
    send(to, delete_row_in_the_way(to, update), update.row);
    update_one(to, update);
    if (std::ranges::any_of(to.columns, &TargetColumn::identity_always)) {
        const Statement left = find_unmoved_row(to, update);
        connection_.send(left.sql, left.parameters, {0, to.describe(update.origin)});
    }
    if (!has_absent_cell(*to.schema, update.row)) upsert(to, {&update.row, 1});
}

void Applier::upsert(const Destination& to, std::span<const Row> rows) {
    const auto only = rows.size() == 1 ? std::optional{rows[0]} : std::nullopt;
    if (must_replace(to, false)) send(to, delete_other_identities(to, rows), only);
    send(to, upsert_rows(to, rows), only);
}

// DELETE, because TRUNCATE would show an empty table to readers with older snapshots. One statement, so that foreign
// keys among the tables are checked when all are empty.
void Applier::empty_tables(std::span<const Change> truncates) {
    std::set<std::string> tables;
    for (const Change& change : truncates)
        tables.insert(destination(change).table.only() + where_owned(change.schema().tenure));
    std::string parts;
    for (std::size_t number = 0; const std::string& table : tables)
        append_item(parts, fmt::format("s{} AS (DELETE FROM {})", ++number, table));
    connection_.send("WITH " + parts + " SELECT", {},
                     {.subject = "truncating " + truncates[0].schema().name.display()});
}

// The source sends the changes that its cascades made. Where the target's own have made them first, they find no row.
void Applier::send(const Destination& to, const Statement& statement, std::optional<Row> row) {
    // Only a trigger can make an insert lose a row without an error.
    const bool counted = statement.sql.starts_with("INSERT") ? to.table.has_triggers : !to.table.follows_parents;
    if (counted && !upserts(to)) {
        connection_.send(statement.sql, statement.parameters, {statement.rows, subject_of(to, row)});
    } else {
        send_uncounted(to, statement, row);
    }
}

void Applier::send_uncounted(const Destination& to, const Statement& statement, std::optional<Row> row) {
    connection_.send(statement.sql, statement.parameters, {.subject = subject_of(to, row)});
}

}  // namespace tailrace::postgres
