#pragma once

#include <functional>
#include <span>

#include "change/piece.h"
#include "connectors/postgres/sink_statements.h"

namespace tailrace::postgres {

// Applies pieces inside the caller's transaction. Statements may still be on their way when a call returns.
class Applier {
public:
    using FindDestination = std::function<const Destination&(const SchemaPtr&)>;

    Applier(Connection& connection, FindDestination find) : connection_(connection), find_(std::move(find)) {}

    void apply(const Piece& piece);
    // `changes` are in source order. If `lenient`, every table is taken to be so.
    void apply(std::span<const Change> changes, bool lenient);
    // Only what is left in the end of changes to one table with a strict key.
    void apply_net_effect(std::span<const Change> changes, bool lenient);
    // Runs `work` under a savepoint. If the target refuses its rows, takes it back and returns why.
    std::optional<Error> attempt(const std::function<void()>& work);

    const Destination& destination(const SchemaPtr& schema) { return find_(schema); }
    const Destination& destination(const Change& change) { return find_(change.batch->schema); }

    // Call with each BEGIN.
    void reset() { constraints_deferred_ = must_defer_again_ = false; }
    // Call after a rollback to a savepoint, which may or may not have taken back the deferral.
    void forget_deferral() { constraints_deferred_ = must_defer_again_ = true; }
    // Runs the checks that were put off, which DDL on their tables requires.
    void check_deferred();

private:
    void apply_tables(std::vector<std::vector<Change>> tables, std::size_t size,
                      const std::function<std::vector<Change>()>& in_source_order);
    void apply_merged(std::span<const Change> changes);
    void apply_multiset(const Destination& to, std::span<const Change> changes);
    void apply_ordered(std::span<const Change> changes);
    void apply_runs(std::span<const Change> changes);
    void apply_singly(std::span<const Change> changes);
    bool apply_as_one_statement(std::span<const Change> changes);
    void apply_leniently(const Destination& to, std::span<const Change> changes);

    void insert(const Destination& to, std::span<const Row> rows);
    void update_one(const Destination& to, const RowUpdate& update);
    void move_leniently(const Destination& to, const RowUpdate& update);
    void write_leniently(const Destination& to, std::span<const Change> changes);
    void upsert(const Destination& to, std::span<const Row> rows);
    void empty_tables(std::span<const Change> truncates);
    // `row` is named in an error.
    void send(const Destination& to, const Statement& statement, std::optional<Row> row = {});
    void send_uncounted(const Destination& to, const Statement& statement, std::optional<Row> row = {});
    [[nodiscard]] bool is_lenient(const Destination& to) const { return to.lenient || all_lenient_; }
    [[nodiscard]] bool upserts(const Destination& to) const {
        return is_lenient(to) && to.schema->key_kind == KeyKind::strict;
    }

    Connection& connection_;
    FindDestination find_;
    bool constraints_deferred_ = false;
    bool must_defer_again_ = false;
    bool all_lenient_ = false;
};

}  // namespace tailrace::postgres
