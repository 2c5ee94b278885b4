#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "change/frame.h"
#include "state/row_store.h"

namespace tailrace {

// The rows of some tables, as the log's changes and marks leave them. A row that it has is right, but it has only those
// that were written whole since mark::RowsKept. Driven by one thread.
class KeptRows {
public:
    // Opens the store if there is one. A damaged one is thrown away.
    explicit KeptRows(std::filesystem::path folder);

    // The first entry that it lacks, if it has any table.
    [[nodiscard]] const std::optional<Cursor>& cursor() const { return cursor_; }
    [[nodiscard]] std::set<TableId> tables() const;
    [[nodiscard]] bool is_empty() const { return tables_.empty(); }
    [[nodiscard]] bool keeps(TableId table) const { return tables_.contains(table); }
    void discard();
    // See RowStore. It must have one.
    void copy_to(const std::filesystem::path& folder) const { store_->copy_to(folder); }
    // Moves such a copy into the place of its store.
    void adopt(const std::filesystem::path& copy);

    struct Images {
        std::vector<Cell> row;
        std::vector<Cell> before;  // Empty unless it is an update of a row that was known or sent.
    };
    // Applies a change of a table that it keeps. Returns the change's cells with those that it lacked, valid until the
    // next call. Without `fills`, it uses nothing of what it has, so that a change may be applied twice.
    const Images& apply(const Change& change, bool fills);
    void apply(const Mark& mark);

    // Shows `judge` the table's rows, and removes for good those that it flags. Only on a store that has just opened.
    void purge(TableId table, const std::function<std::vector<std::uint8_t>(ChangeBatch)>& judge);

    // See RowStore.
    void end_entry();
    [[nodiscard]] bool must_settle() const { return store_ && store_->must_settle(); }
    [[nodiscard]] bool has_store() const { return store_.has_value(); }
    void settle(const Cursor& cursor);

private:
    struct Table {
        std::string prefix;  // Drawn anew to empty it.
        SchemaPtr schema;    // With each column's backfill as it was first known.
        SchemaPtr last_seen;
    };

    void open();
    void open_or_discard();
    void follow(Table& table, const SchemaPtr& schema);
    std::string key_of(const Table& table, const Row& row) const;
    bool find(const Table& table, const std::string& key);
    void keep(const Table& table, const std::string& key, const std::vector<Cell>& cells);
    void note_tables();

    const std::filesystem::path folder_;
    std::optional<RowStore> store_;
    std::optional<Cursor> cursor_;
    std::map<TableId, Table> tables_;
    bool tables_changed_ = false;
    std::string ended_tables_;  // Both as of the last entry's end.
    std::vector<std::string> ended_prefixes_;

    std::string stored_;
    std::vector<Buffer> backfills_;
    std::vector<Cell> found_;
    Buffer encoded_;
    Images images_;
};

}  // namespace tailrace
