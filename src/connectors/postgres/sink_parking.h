#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "connectors/postgres/sink_claims.h"
#include "connectors/postgres/sink_statements.h"

namespace tailrace::postgres {

// A change with its place in the order of all that a log may park.
struct Numbered {
    Change change;
    std::uint64_t number = 0;
    bool lenient = false;  // As its table was when it came.
};

// The changes that the target has refused, and those that wait behind them, in the bookkeeping table `parked`. Their
// keys are also held here. All inside the caller's transaction.
class Parking {
public:
    // Some of them, oldest first. Valid as long as `piece` is.
    struct Page {
        Piece piece;
        std::vector<Numbered> changes;
    };

    Parking(Connection& connection, Ledger& ledger, const Claims& claims, LogId log);

    [[nodiscard]] std::uint64_t size() const { return parked_.size(); }
    [[nodiscard]] bool has_any(TableId table) const { return keys_.contains(table); }
    [[nodiscard]] bool has(std::uint64_t number) const { return parked_.contains(number); }
    // Whether an earlier change to one of its keys is parked.
    [[nodiscard]] bool blocks(const Numbered& next) const;
    // Returns the first of `count` numbers for new changes.
    std::uint64_t take_numbers(std::size_t count) { return std::exchange(next_number_, next_number_ + count); }

    // Throws if there is no room. A change that was parked before keeps its place.
    void park(const Destination& to, const Numbered& refused, const std::string& reason);
    // A chunk says all that there is to say of the key, so the earlier changes to it go.
    void supersede(const Destination& to, const Numbered& from_chunk);
    // Removes those of the table's changes that are older than `number`.
    void clear(TableId table, std::uint64_t number = UINT64_MAX);
    // A copy of all rows begins, and has ended.
    void mark_outdated(TableId table);
    void clear_outdated(TableId table);
    // Gives the table's changes the backfill of the columns that are new.
    void follow_alter(const TableSchema& before, const TableSchema& after);
    // Reads the keys from the target again.
    void load();

    // Those from `number` on. Empty if there are none.
    Page page_from(std::uint64_t number);
    // For each key that has several changes, if none of them moves a row and they fit in a page, their numbers.
    [[nodiscard]] std::vector<std::vector<std::uint64_t>> plain_runs() const;
    Page page_of(std::span<const std::uint64_t> numbers);
    // To try a change again: lift it, then either park() or remove() it.
    void lift(std::uint64_t number);
    void remove(std::uint64_t number);

private:
    struct Entry {
        TableId table{};
        std::vector<std::string> keys;  // The row's, then that which it came from, if that is another.
    };

    Page read_page(std::string_view condition, const std::string& parameter);
    void write(const Destination& to, std::uint64_t number, Op op, bool lenient, const Row& row,
               const std::optional<Row>& before, const std::string& reason);
    void index(std::uint64_t number, Entry entry);

    Connection& connection_;
    const std::string table_;
    const Claims& claims_;
    const LogId log_;
    const bool takes_unicode_;
    std::map<std::uint64_t, Entry> parked_;
    std::unordered_map<TableId, std::unordered_map<std::string, std::set<std::uint64_t>>> keys_;
    std::size_t key_bytes_ = 0;
    std::uint64_t next_number_ = 1;
};

// For a ledger of the newest format, outside a transaction.
void list_parked(Connection& connection, Ledger& ledger, const LogId& log,
                 const std::function<void(const Reject&)>& receive);

}  // namespace tailrace::postgres
