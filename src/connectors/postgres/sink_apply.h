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

    // Call with each BEGIN.
    void reset() { constraints_deferred_ = false; }
    // Runs the checks that were put off, which DDL on their tables requires.
    void check_deferred();

private:
    void apply_merged(std::span<const Change> changes);
    void apply_multiset(const Destination& to, std::span<const Change> changes);
    void apply_ordered(std::span<const Change> changes);
    void apply_runs(std::span<const Change> changes);
    void apply_singly(std::span<const Change> changes);
    bool apply_as_one_statement(std::span<const Change> changes);

    void insert(const Destination& to, std::span<const Row> rows);
    void update_one(const Destination& to, const Change& change);
    void empty_tables(std::span<const Change> truncates);
    void send(const Destination& to, const Statement& statement, const Change* change = nullptr);
    // Runs `work` under a savepoint. If the target refuses its rows, takes it back and returns why.
    std::optional<Error> attempt(const std::function<void()>& work);
    const Destination& destination(const Change& change) { return find_(change.batch->schema); }

    Connection& connection_;
    FindDestination find_;
    bool constraints_deferred_ = false;
};

}  // namespace tailrace::postgres
