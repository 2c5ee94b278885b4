#pragma once

#include <map>
#include <optional>
#include <string>

#include "connectors/postgres/sink_ddl.h"
#include "pipeline/sink.h"

namespace tailrace::postgres {

// What the target records of a table that a log writes to.
struct Claim {
    enum class State : std::uint8_t {
        copying,
        staged,  // Copied, but into a staging table that takes its changes until the snapshot ends.
        consistent,
    };

    TableName name;
    TableId table{};
    State state = State::copying;
    bool has_stage = false;
    std::optional<std::uint64_t> copied_rows;  // While the table holds nothing but an unfinished copy.
    LogId log;
    std::string source_identity;
    bool created = false;  // By us.
};

// The checkpoint and the claims in the target's bookkeeping schema. All of it changes in the caller's transaction.
class Ledger {
public:
    Ledger(Connection& connection, Feed feed) : connection_(connection), feed_(std::move(feed)) {}

    [[nodiscard]] bool exists();
    void create(Definer& definer);

    // Waits out a commit that an earlier process left in flight. Starts at the log's beginning if there is none.
    Checkpoint read_checkpoint();
    // Sent ahead. Fails unless the stored checkpoint is still `from`.
    void move_checkpoint(const Cursor& from, const Checkpoint& to);
    // Throws if the stored checkpoint is no longer `known`. For when the transaction has failed for another reason.
    void expect_checkpoint(const Cursor& known);

    // Of every log.
    std::vector<Claim> claims();
    std::optional<Claim> claim_on(const TableName& name);
    void store(const Claim& claim);
    void count_copied(const TableName& name, std::size_t rows);
    void release(const TableName& name);
    // Removes the checkpoint and claims of `log`, whose writer, if it has one, then fails.
    void forget(const LogId& log);

    static TableName stage_of(const Claim& claim);

private:
    Connection& connection_;
    Feed feed_;
};

}  // namespace tailrace::postgres
