// The fast way is each table's net effect, in statements of many rows. That reorders rows, which a second unique index
// may refuse, and it does not say which row was at fault. So if it fails, the piece is applied again one change at a
// time, in source order. A table with triggers only ever gets that.
#include "connectors/mysql/sink_apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>

#include "base/text.h"
#include "change/rewrite.h"
#include "change/row_bytes.h"
#include "connectors/mysql/sink_script.h"

namespace tailrace::mysql::target {
namespace {

// From a thousand on, MariaDB turns a list into a subquery.
constexpr std::size_t keys_per_statement = 500;
constexpr std::size_t bytes_per_insert = std::size_t{256} << 10U;
// Up to here, plain updates cost less than counting the rows first.
constexpr std::size_t most_updated_singly = 2;

enum class Counted : bool { no, yes };

// The statements for one table.
class TableWriter {
public:
    TableWriter(Script& script, const Server& server, const Destination& to, bool is_lenient)
        : script_(script),
          server_(server),
          to_(to),
          schema_(*to.schema),
          is_lenient_(is_lenient || to.is_lenient),
          can_upsert_(to.has_only_the_key && !to.table.has_triggers && schema_.tenure.owns.empty()),
          insert_(fmt::format("INSERT INTO {} ({}) ", to.sql_name, to.written_names())),
          delete_(fmt::format("DELETE FROM {} WHERE ", to.sql_name)) {}

    [[nodiscard]] bool has_triggers() const { return to_.table.has_triggers; }

    void apply_merged(std::span<const Change> changes) {
        const bool is_lenient = is_lenient_ || std::ranges::contains(changes, Op::upsert, &Change::op);
        const bool is_merged = !to_.has_key() ? merge_counts(changes)
                               : is_lenient   ? merge_leniently(changes)
                                              : merge_exactly(changes);
        if (is_merged) return;
        for (const Change& change : changes) apply(change);
    }

    void apply(const Change& change) {
        const Row row = change.row();
        const Row origin = change.origin();
        const bool is_lenient = is_lenient_ || change.op() == Op::upsert;
        if (change.op() == Op::truncate) {
            empty();
        } else if (change.op() == Op::erase) {
            remove({&row, 1}, is_lenient ? Counted::no : Counted::yes);
        } else if (is_lenient && to_.has_key()) {
            write_leniently(change);
        } else if (adds_a_row(change)) {
            insert({&row, 1});
        } else if (is_lenient) {
            remove({&origin, 1}, Counted::no);
            insert({&row, 1});
        } else {
            update(origin, row, Counted::yes);
        }
    }

    void note_keys(std::span<const Row> rows) {
        if (to_.written_keys == KeySetId{}) return;
        for_keys(fmt::format("INSERT IGNORE INTO {} SELECT {}, {} FROM {} WHERE ", to_.written_keys_table,
                             std::to_underlying(to_.written_keys), to_.key_hash(), to_.sql_name),
                 rows, Counted::no);
    }

private:
    bool merge_exactly(std::span<const Change> changes) {
        const NetEffect effect = reduce(changes);
        if (effect.chains_keys) return false;
        if (effect.truncated) empty();
        remove(effect.deletes, Counted::yes);
        std::vector<Row> whole;
        for (const RowUpdate& each : effect.updates) {
            if (can_upsert_ && effect.updates.size() > most_updated_singly && !each.key_changed &&
                !has_absent_cell(schema_, each.row)) {
                whole.push_back(each.row);
            } else {
                update(each.origin, each.row, Counted::yes);
            }
        }
        for_keys(fmt::format("SELECT 1 FROM {} WHERE ", to_.sql_name), whole, Counted::yes);
        upsert(whole);
        insert(effect.inserts);
        return true;
    }

    bool merge_leniently(std::span<const Change> changes) {
        if (std::ranges::any_of(changes, changes_key) || (!can_upsert_ && to_.has_other_columns)) return false;
        Rewrite rewrite = rewrite_leniently(changes);
        if (rewrite.truncated) empty();
        std::vector<Row> whole;
        std::vector<Row> partial;
        for (const RowUpdate& each : rewrite.successors)
            (has_absent_cell(schema_, each.row) ? partial : whole).push_back(each.row);
        if (can_upsert_) {
            std::unordered_set<std::string> replaced;
            for (const Row& row : whole) replaced.insert(cell_bytes(row, schema_.key));
            std::erase_if(rewrite.removed,
                          [&](const Row& row) { return replaced.contains(cell_bytes(row, schema_.key)); });
        }
        remove(rewrite.removed, Counted::no);
        for (const Row& row : partial) update(row, row, Counted::no);
        whole.append_range(rewrite.inserts);
        can_upsert_ ? upsert(whole) : insert(whole);
        note_keys(whole);
        note_keys(partial);
        return true;
    }

    // Equal rows cannot be told apart, so an update may as well be a delete and an insert.
    bool merge_counts(std::span<const Change> changes) {
        if ((is_lenient_ || to_.has_other_columns) && !std::ranges::all_of(changes, adds_a_row)) return false;
        Recount counted = recount(changes);
        if (counted.truncated) empty();
        for (const Recount::Copies& each : counted.removed) remove_copies(each.row, each.count, Counted::yes);
        for (const Recount::Successor& each : counted.successors) counted.inserts.push_back(each.row);
        insert(counted.inserts);
        return true;
    }

    // A row that moves keeps its absent cells and the target's own columns.
    void write_leniently(const Change& change) {
        const Row row = change.row();
        const Row origin = change.origin();
        const bool is_whole = !has_absent_cell(schema_, row);
        if (to_.written_keys != KeySetId{} && !schema_.tenure.keeps_rows) evict_outdated(origin, row);
        if (changes_key(change)) {
            Buffer& found = script_.begin(
                fmt::format("SET @moves = {} OR EXISTS (SELECT 1 FROM {} WHERE ", is_whole, to_.sql_name));
            to_.write_match(found, {&origin, 1});
            found.put(')');
            script_.end({&to_, origin});
            Buffer& out = script_.begin(delete_ + "@moves AND ");
            to_.write_match(out, {&row, 1});
            write_exception(out, {&origin, 1});
            script_.end({&to_, row});
        }
        if (changes_key(change) || !is_whole || !can_upsert_) update(origin, row, Counted::no);
        if (is_whole && can_upsert_) {
            upsert({&row, 1});
        } else if (is_whole) {
            Buffer& out = script_.begin(insert_ + "SELECT ");
            to_.write_cells(out, row);
            out.append(fmt::format(" FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM {} WHERE ", to_.sql_name));
            to_.write_match(out, {&row, 1});
            out.put(')');
            script_.end({&to_, row});
        }
        note_keys({&row, 1});
    }

    // A row that the copy has yet to replace may hold a unique value that has since gone to this one.
    void evict_outdated(const Row& origin, const Row& row) {
        for (const TargetIndex& index : to_.table.indexes) {
            std::vector<std::uint32_t> columns;
            for (const std::uint32_t column : to_.written) {
                const bool is_known = row[column].state != CellState::absent;
                if (is_known && std::ranges::contains(index.columns, to_.slots[column]->name()))
                    columns.push_back(column);
            }
            if (!index.is_unique || columns.size() < index.columns.size() ||
                std::ranges::is_permutation(columns, schema_.key))
                continue;
            Buffer& out = script_.begin(delete_ + is_owned(schema_.tenure));
            for (const std::uint32_t column : columns) {
                out.append(fmt::format(" AND {}=", to_.slots[column]->quoted()));
                to_.slots[column]->write_operand(out, row[column]);
            }
            write_exception(out, std::array{origin, row});
            out.append(" AND " + to_.is_unwritten());
            script_.end({&to_, row});
        }
    }

    void write_exception(Buffer& out, std::span<const Row> rows) const {
        out.append(" AND (");
        to_.write_match(out, rows);
        out.append(") IS NOT TRUE");
    }

    // TRUNCATE would commit.
    void empty() {
        script_.begin(delete_ + is_owned(schema_.tenure));
        script_.end({&to_});
    }

    void end(std::span<const Row> rows, Counted counted) {
        script_.end({&to_, rows.size() == 1 ? std::optional{rows[0]} : std::nullopt,
                     counted == Counted::yes ? std::optional{rows.size()} : std::nullopt});
    }

    void for_keys(std::string_view start, std::span<const Row> rows, Counted counted) {
        while (!rows.empty()) {
            const std::span<const Row> some = rows.first(std::min(rows.size(), keys_per_statement));
            to_.write_match(script_.begin(start), some);
            end(some, counted);
            rows = rows.subspan(some.size());
        }
    }

    void remove(std::span<const Row> rows, Counted counted) {
        to_.has_key() ? for_keys(delete_, rows, counted) : remove_copies(rows[0], 1, counted);
    }

    void remove_copies(const Row& row, std::uint64_t count, Counted counted) {
        Buffer& out = script_.begin(delete_);
        to_.write_match(out, {&row, 1});
        out.append(fmt::format(" LIMIT {}", count));
        script_.end({&to_, row, counted == Counted::yes ? std::optional{count} : std::nullopt});
    }

    void update(const Row& origin, const Row& row, Counted counted) {
        Buffer& out = script_.begin("UPDATE " + to_.sql_name + " SET ");
        to_.write_assignments(out, row);
        out.append(" WHERE ");
        to_.write_match(out, {&origin, 1});
        if (!to_.has_key()) out.append(" LIMIT 1");
        end({&origin, 1}, counted);
    }

    void insert(std::span<const Row> rows, std::string_view ending = {}) {
        const std::size_t most_bytes = std::min(bytes_per_insert, server_.largest_statement / 2);
        while (!rows.empty()) {
            Buffer& out = script_.begin(insert_ + "VALUES");
            std::size_t count = 0;
            for (; count < rows.size() && (count == 0 || out.size() < most_bytes); ++count) {
                out.append(count == 0 ? "(" : ",(");
                to_.write_cells(out, rows[count]);
                out.put(')');
            }
            out.append(ending);
            end(rows.first(count), Counted::no);
            rows = rows.subspan(count);
        }
    }

    void upsert(std::span<const Row> rows) {
        if (rows.empty()) return;
        const bool has_alias = !server_.is_mariadb;
        std::vector<std::string> assignments;
        for (const std::uint32_t column : to_.written) {
            const std::string& name = to_.slots[column]->quoted();
            assignments.push_back(has_alias ? fmt::format("{0}=tailrace_new.{0}", name)
                                            : fmt::format("{0}=VALUES({0})", name));
        }
        insert(rows, fmt::format("{} ON DUPLICATE KEY UPDATE {}", has_alias ? " AS tailrace_new" : "",
                                 join(assignments, ",")));
    }

    Script& script_;
    const Server& server_;
    const Destination& to_;
    const TableSchema& schema_;
    const bool is_lenient_;
    const bool can_upsert_;
    const std::string insert_;
    const std::string delete_;
};

// The statements for changes to several tables.
class ChangeWriter {
public:
    // `tables` has each table's changes.
    ChangeWriter(Connection& connection, const Server& server, std::vector<std::vector<Change>> tables,
                 const DestinationOf& destination_of, bool is_lenient)
        : script_(connection, server), tables_(std::move(tables)) {
        for (const std::vector<Change>& changes : tables_) {
            if (const Destination* to = destination_of(changes[0].batch->schema))
                writers_.try_emplace(to->schema->id, script_, server, *to, is_lenient);
        }
    }

    [[nodiscard]] bool is_done() const { return writers_.empty(); }

    // The tables that it takes are done with, unless it throws.
    void merge(Applier::Merging merging) {
        const auto merges = [&](const auto& each) {
            return merging == Applier::Merging::always || !each.second.has_triggers();
        };
        for (const std::vector<Change>& changes : tables_) {
            const auto writer = writers_.find(changes[0].schema().id);
            if (writer != writers_.end() && merges(*writer)) writer->second.apply_merged(changes);
        }
        script_.run();
        std::erase_if(writers_, merges);
    }

    void apply_the_rest(std::span<const Change> in_source_order) {
        script_.clear();
        for (const Change& change : in_source_order) {
            if (const auto writer = writers_.find(change.schema().id); writer != writers_.end())
                writer->second.apply(change);
        }
        script_.run();
    }

private:
    Script script_;
    const std::vector<std::vector<Change>> tables_;
    std::map<TableId, TableWriter> writers_;
};

}  // namespace

std::optional<Error> Applier::under_savepoint(const std::function<void()>& work) {
    connection_.execute("SAVEPOINT piece");
    try {
        work();
        return std::nullopt;
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::needs_person) throw;
        try {
            connection_.execute("ROLLBACK TO SAVEPOINT piece");
        } catch (const Error& lost) {
            // The server has rolled back the whole transaction, as it does when its disk is full.
            throw lost.kind() == ErrorKind::passing ? Error{lost} : Error{error};
        }
        return error;
    }
}

void Applier::apply(const Piece& piece) {
    ChangeWriter writer{connection_, server_, piece.by_table(), destination_of_, false};
    under_savepoint([&] { writer.merge(Merging::where_unnoticed); });
    if (!writer.is_done()) writer.apply_the_rest(piece.in_source_order());
}

std::optional<Error> Applier::attempt(std::span<const Change> changes, bool lenient, Merging merging) {
    ChangeWriter writer{connection_, server_, group_by_table(changes), destination_of_, lenient};
    std::optional<Error> refusal = under_savepoint([&] {
        if (changes.size() > 1) writer.merge(merging);
        writer.apply_the_rest(changes);
    });
    if (changes.size() == 1 && refusal && !is_about_a_row(*refusal)) throw Error{*refusal};
    return refusal;
}

void Applier::spare_from_leftovers(const Piece& piece) {
    for (const std::vector<Change>& changes : piece.by_table()) {
        const Destination* to = destination(changes[0]);
        if (to == nullptr || to->written_keys == KeySetId{}) continue;
        std::vector<Row> rows;
        for (const Change& change : changes) {
            if (change.op() != Op::erase && change.op() != Op::truncate) rows.push_back(change.row());
        }
        // The server may refuse a key. Such a row then goes, and comes back with its parked change.
        under_savepoint([&] {
            Script script{connection_, server_};
            TableWriter{script, server_, *to, true}.note_keys(rows);
            script.run();
        });
    }
}

}  // namespace tailrace::mysql::target
