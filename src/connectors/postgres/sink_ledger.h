#pragma once

#include <map>
#include <optional>
#include <string>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/sink_ddl.h"
#include "connectors/postgres/sink_layout.h"
#include "pipeline/sink.h"
#include "pipeline/sink_claims.h"

namespace tailrace::postgres {

// What the target records of a table that a log writes to.
struct Claim {
    enum class State : std::uint8_t {
        copying,
        staged,  // Copied, but into a staging table that takes its changes until the snapshot ends.
        consistent,
        dropped,  // At the source. It is kept here, and moved aside when its name is needed.
    };
    enum class Chunks : std::uint8_t {
        none,
        some_rows,
        all_rows,   // Into a table that was empty.
        replacing,  // All rows, over old ones. The keys that are written are recorded, to find the leftovers.
        sweeping,   // That has ended, but the leftovers are still being looked for.
    };

    TableName name;  // At the target.
    TableId table{};
    State state = State::copying;
    bool has_stage = false;
    std::optional<std::uint64_t> copied_rows;  // While the table holds nothing but an unfinished whole copy.
    LogId log;
    std::string source_identity;
    bool created = false;  // By us.
    Chunks chunks = Chunks::none;
    bool adopted = false;     // It was taken without a copy, so it may lack rows or have others.
    bool first_copy = false;  // It holds nothing but an unfinished chunked copy.
    SchemaPtr schema;         // Null in a claim of format 1, until the table is next used.
    Layout layout;

    // In the ledger.
    [[nodiscard]] TableName entry() const { return schema ? claim_name(name, schema->tenure) : name; }
    [[nodiscard]] Tenure tenure() const { return schema ? schema->tenure : Tenure{}; }
    [[nodiscard]] bool records_keys() const { return chunks == Chunks::replacing || chunks == Chunks::sweeping; }
    [[nodiscard]] bool is_copied() const { return state == State::staged || state == State::consistent; }
};

// The checkpoint and the claims in the target's bookkeeping schema. All of it changes in the caller's transaction.
class Ledger {
public:
    Ledger(Connection& connection, Feed feed, std::string schema)
        : connection_(connection), feed_(std::move(feed)), schema_(std::move(schema)) {}

    // Of its tables; 0 if there are none. An older one can be read, and forgotten.
    [[nodiscard]] int format();
    // Creates or migrates it, in a transaction of its own.
    void prepare(Definer& definer);

    // Waits out a commit that an earlier process left in flight. Starts at the log's beginning if there is none.
    Checkpoint read_checkpoint();
    // Sent ahead. Fails unless the stored checkpoint is still `from`.
    void move_checkpoint(const Cursor& from, const Checkpoint& to);
    // Throws if the stored checkpoint is no longer `known`. For when the transaction has failed for another reason.
    void expect_checkpoint(const Cursor& known);

    // Of every log.
    std::vector<Claim> claims();
    // Those on the table, whole or in shares.
    std::vector<Claim> claims_on(const TableName& name);
    // True if the table is claimed whole while `tenure` is of a share, or the other way round.
    bool is_claimed_otherwise(const TableName& name, const Tenure& tenure);
    // This and the next three go by Claim::entry().
    std::optional<Claim> claim_on(const TableName& name);
    void store(const Claim& claim);
    void count_copied(const TableName& name, std::size_t rows);
    void release(const TableName& name);

    // A table may have these before it has a claim.
    void hold(TableId id, std::optional<Offset> at);
    void remember(TableId id, const std::string& note);
    void forget_notes(TableId id);
    std::map<TableId, SinkState::Table> tables_of(const LogId& log);

    // The checkpoint of another log of the same source that has claims here.
    std::optional<Checkpoint> predecessor();
    // Makes its claims, notes and parked changes ours, and forgets the rest of it.
    void take_over(const LogId& log);
    // Removes the checkpoint and claims of `log`, whose writer, if it has one, then fails.
    void forget(const LogId& log);

    // One of the bookkeeping tables, for SQL.
    [[nodiscard]] std::string table(std::string_view name) const { return quote({schema_, std::string(name)}); }
    [[nodiscard]] TableName stage_of(const Claim& claim) const;
    [[nodiscard]] TableName written_keys_of(const Claim& claim) const;
    [[nodiscard]] TableName lineage_of(const LogId& log) const;
    // Gives a table the comment by which no source captures it.
    void label(const TableName& name, std::string_view purpose);
    void drop_working_tables(const Claim& claim);

private:
    void migrate();
    std::string claims_query();

    Connection& connection_;
    Feed feed_;
    std::string schema_;
    int format_ = 0;
};

// Parameters for Connection::send() whose type is text or bytea.
std::vector<Parameter> texts(std::initializer_list<std::string_view> values);
// The bytes of a bytea, as the server prints it.
std::string from_bytea(std::string_view printed);

}  // namespace tailrace::postgres
