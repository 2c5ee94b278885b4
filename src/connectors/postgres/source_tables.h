#pragma once

#include <stop_token>
#include <unordered_map>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/source_review.h"
#include "pipeline/recorder.h"
#include "pipeline/source.h"

namespace tailrace::postgres {

// Keeps the log's tables and the publications in step with the source's catalog.
class SourceTables {
public:
    SourceTables(Connection& connection, const SourceOptions& options, Recorder& recorder, std::stop_token stop)
        : connection_(connection), options_(options), recorder_(recorder), stop_(std::move(stop)) {}

    // Between transactions: looks at every table, and admits and removes tables.
    SourceHealth watch();

    // The table in the log that a relation of the stream belongs to, if any. The stream describes a relation again
    // after any DDL on it, so this makes sure that the catalog was read after transaction `xid`.
    std::optional<TableId> identify(const RelationMessage& message, std::uint32_t xid);

    // See SourceSession.
    [[nodiscard]] bool is_changing(TableId /*id*/) const { return false; }
    [[nodiscard]] bool is_suspended(TableId /*id*/) const { return false; }
    // The names of those that a stream from the log's position must read.
    [[nodiscard]] std::vector<std::string> streamed_publications(bool with_waiting_tables = false) const;

    // As last read.
    [[nodiscard]] const SourceTable& table(TableId id) const { return catalog_.tables.at(id); }
    [[nodiscard]] const TypeCatalog& types() const { return catalog_.types; }

private:
    Catalog read(std::optional<TableId> only = {});
    void adopt(Catalog catalog);
    void record(const Review& review);
    void follow_all();
    void follow_one(TableId id);
    std::optional<Error> run(const std::vector<std::string>& statements);
    [[nodiscard]] bool has_seen(TableId id, std::uint32_t xid) const;
    [[nodiscard]] std::optional<TableId> owner_of(Oid relation) const;
    [[nodiscard]] bool matches(const RelationMessage& message, TableId id) const;

    Connection& connection_;
    const SourceOptions& options_;
    Recorder& recorder_;
    std::stop_token stop_;
    Catalog catalog_;
    std::unordered_map<Oid, TableId> owners_;
    std::unordered_map<TableId, Visibility> read_alone_;  // Tables that were read again since the whole catalog was.
};

}  // namespace tailrace::postgres
