#pragma once

#include <map>
#include <string>

#include "connectors/cassandra/resolver.h"
#include "connectors/cassandra/review.h"
#include "pipeline/source.h"

namespace tailrace::cassandra {

// Keeps the captured tables in step with the catalog, in the log and in the cell store, and scans them into that.
class Keeper {
public:
    Keeper(const Address& address, const SourceOptions& options, Connection& connection, Recorder& recorder,
           Store& store, Tables& tables);

    // With `thoroughly`, also if the node says that nothing has changed.
    void follow_catalog(bool thoroughly);
    [[nodiscard]] const Cluster& cluster() const { return cluster_; }
    [[nodiscard]] const Keyspace& keyspace() const { return keyspace_; }
    [[nodiscard]] const Review& last_review() const { return review_; }
    // A copy may have ended since.
    void note_log();

    // By the bytes of their ids.
    [[nodiscard]] const std::map<std::string, Table*, std::less<>>& captured() const { return captured_; }
    // Of any table of the keyspace.
    [[nodiscard]] const Layout* layout_of(std::string_view id) const;

    // Call these two when the commit logs have been read to their ends.
    void truncate_all_due();
    void begin_waiting_scans();
    // Before a write with this timestamp: carries out a TRUNCATE that came first.
    void truncate_before(Table& table, Stamp stamp);
    // For a table of which a write could not be read.
    void distrust(Table& table);
    // Reads a little more of a table. False if none is being scanned.
    bool scan(Resolver& resolver);

    [[nodiscard]] bool is_changing(TableId table) const;
    [[nodiscard]] bool has_news() const;
    // The stream must get so far before a dropped table can leave the log.
    [[nodiscard]] Stamp awaited() const;

private:
    [[nodiscard]] const CaptureState& state() const;
    [[nodiscard]] bool is_asked_for(const Table& table) const;
    [[nodiscard]] bool is_any_filling() const;
    void record(const Review::Captured& captured);
    void load_tables(bool are_reviewed);
    void tend(Table& table);
    void empty(TableProgress& progress);
    void begin_scan(Table& table, bool is_trusted);
    void scan_more(Table& table, Resolver& resolver);

    const Address& address_;
    const SourceOptions& options_;
    Connection& connection_;
    Recorder& recorder_;
    Store& store_;
    Tables& tables_;
    Cluster cluster_;
    Keyspace keyspace_;
    Review review_;
    std::map<std::string, Table*, std::less<>> captured_;
    std::map<TableId, Stamp> gone_;
    bool scan_has_ended_ = false;
};

}  // namespace tailrace::cassandra
