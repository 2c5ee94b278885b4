#include "connectors/postgres/sink_triage.h"

#include <algorithm>

#include "connectors/postgres/errors.h"
#include "connectors/postgres/sink_lenient.h"

namespace tailrace::postgres {
namespace {

// The rows that `later` is sure to write whole or delete, so that losing them now loses nothing.
std::vector<Row> rewritten_by(std::span<const Numbered> later, const TableSchema& schema) {
    std::vector<Row> rows;
    for (const Numbered& each : later) {
        if (each.change.schema().id != schema.id || each.change.op() == Op::truncate) continue;
        const bool needs_no_old_row = each.change.op() == Op::erase || !has_absent_cell(schema, each.change.row());
        if (!each.lenient || (!needs_no_old_row && changes_key(each.change))) break;
        if (needs_no_old_row) rows.push_back(each.change.row());
    }
    return rows;
}

}  // namespace

void SinkTriage::apply(const Piece& piece) {
    const bool parks = policy_ == ErrorPolicy::park;
    bool lenient = false;
    bool records = false;
    for (const auto& frame : piece.frames()) {
        for (const ChangeBatch& batch : frame) {
            const Destination& to = applier_.destination(batch.schema);
            lenient |= to.lenient;
            records |= to.written_keys.has_value();
        }
    }
    if (!parks && !lenient && !meets_parked(piece)) {
        applier_.apply(piece);
        return;
    }
    if (records) record_written_keys(piece.in_source_order());
    if (meets_parked(piece) || attempt(parks, [&] { applier_.apply(piece); })) sift(piece, parks);
}

// Before they are applied, so that a row which is already written can never pass for a leftover.
void SinkTriage::record_written_keys(std::span<const Change> changes) {
    for (const std::vector<Change>& of_table : group_by_table(changes)) {
        const Destination& to = applier_.destination(of_table[0]);
        if (!to.written_keys) continue;
        std::vector<Row> rows;
        for (const Change& change : of_table) {
            if (change.op() != Op::erase && change.op() != Op::truncate) rows.push_back(change.row());
        }
        in_statements(rows, [&](std::span<const Row> some) {
            const Statement statement = record_keys(to, some);
            // A key that the target cannot even read is no leftover's. Its change is refused below.
            if (policy_ == ErrorPolicy::stop) {
                connection_.send(statement.sql, statement.parameters,
                                 {.subject = "table " + to.schema->name.display()});
            } else if (applier_.attempt([&] { connection_.send(statement.sql, statement.parameters); })) {
                for (const Row& row : some) {
                    const Statement one = record_keys(to, {&row, 1});
                    applier_.attempt([&] { connection_.send(one.sql, one.parameters); });
                }
            }
        });
    }
}

// A deferred check that failed at the commit could not be pinned on a change.
std::optional<Error> SinkTriage::attempt(bool parks, const std::function<void()>& work) {
    std::optional<Error> refusal = applier_.attempt([&] {
        work();
        if (parks) applier_.check_deferred();
    });
    if (refusal) applier_.forget_deferral();
    return refusal;
}

void SinkTriage::settle_refusal(const Numbered& refused, Error refusal, const Round& round) {
    if (refusal.code() == sqlstate::unique_violation && evict_outdated(refused, round)) return;
    if (!round.parks || refused.change.op() == Op::truncate) throw std::move(refusal);
    const Destination& to = applier_.destination(refused.change);
    if (to.table.follows_parents) {
        throw Error{
            ErrorKind::needs_person,
            refusal.message() + "; it cannot be parked, since a cascade at the target would act on the outdated row",
            "Mend the cause, or let the role set session_replication_role.", refusal.code()};
    }
    park(refused, refusal, [&](const Row& row) { return to.describe(row); });
}

// In a table that is being copied again, deletes the outdated row that the change collides with. Not where a foreign
// key is in force: it could delete rows of another table, which no copy would bring back.
bool SinkTriage::evict_outdated(const Numbered& refused, const Round& round) {
    const Destination& to = applier_.destination(refused.change);
    if (!refused.lenient || to.schema->key_kind != KeyKind::strict || to.table.has_children ||
        to.schema->tenure.keeps_rows)
        return false;
    const auto later = std::ranges::upper_bound(round.all, refused.number, {}, &Numbered::number);
    const std::vector<Row> rewritten = rewritten_by({later, round.all.end()}, *to.schema);
    return !attempt(round.parks, [&] {
        for (const UniqueIndex& index : unique_indexes_of(connection_, to.table)) {
            const Statement statement = delete_outdated_holder(to, index, refused.change, rewritten);
            connection_.send(statement.sql, statement.parameters);
        }
        applier_.apply({&refused.change, 1}, true);
    });
}

}  // namespace tailrace::postgres
