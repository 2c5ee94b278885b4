// A copy arrives table by table and in no useful order, which a foreign key in force would refuse. So such a table's
// rows go to a staging table first, along with any changes that follow. When no table is waiting any more, one
// statement moves them all across. Foreign keys are checked at its end, so cycles and self-references need no special
// care, and nothing of the user's has to be dropped or even owned.
#include "connectors/postgres/sink_tables.h"

#include <fmt/format.h>

#include "connectors/postgres/sink_fit.h"

namespace tailrace::postgres {
namespace {

constexpr const char* children_query =
    "SELECT DISTINCT conrelid::regclass FROM pg_constraint WHERE confrelid = $1 AND conrelid <> $1 AND contype = 'f'";

Problem foreign_rows(const TargetTable& table) {
    return {
        fmt::format("target table {} is not empty: it holds rows that this sync did not write", table.name.display()),
        fmt::format(
            "If they can go, run {} {} at the target; otherwise leave the table out with --exclude. If a trigger "
            "there writes them, let the role set session_replication_role.",
            table.referenced ? "DELETE FROM" : "TRUNCATE", quote(table.name))};
}

}  // namespace

// An earlier log of the same source cannot still be running, because there is only one slot of that name.
std::optional<Problem> obstacle_to_claim(Connection& connection, const Feed& feed, const TargetTable& table,
                                         const std::optional<Claim>& claim) {
    if (claim && claim->log == feed.log) return std::nullopt;
    const bool readable = table.writable && !table.row_security && (table.kind == 'r' || table.kind == 'p');
    const bool occupied = readable && has_rows(connection, table);
    if (claim && (occupied || claim->source_identity != feed.source_identity)) {
        return Problem{
            fmt::format("target table {} is written by another log, from another data directory", table.name.display()),
            fmt::format("Use that directory with --data. If it is gone for good, run DROP TABLE {} at the target.",
                        quote(table.name))};
    }
    return occupied ? std::optional{foreign_rows(table)} : std::nullopt;
}

SinkTables::SinkTables(Connection& connection, Feed feed, Definer& definer, Ledger& ledger)
    : connection_(connection), feed_(std::move(feed)), definer_(definer), ledger_(ledger) {
    for (const Claim& claim : ledger_.claims()) {
        if (claim.log == feed_.log) claims_[claim.table] = claim;
    }
}

TargetTable SinkTables::existing(const TableName& name) {
    if (auto table = inspect(connection_, name)) return *std::move(table);
    throw Error{ErrorKind::needs_person, fmt::format("table {} has gone from the target", name.display()),
                "Put it back. Or drop the source with `tailrace drop`, empty the target, and sync again."};
}

const Destination& SinkTables::destination(const SchemaPtr& schema) {
    const auto found = destinations_.find(schema->id);
    if (found != destinations_.end() && found->second.schema->version == schema->version) return found->second;
    const Claim& claim = claims_.at(schema->id);
    TargetTable table = existing(claim.has_stage ? Ledger::stage_of(claim) : claim.name);
    throw_first(check_fit(table, *schema, definer_.role()));
    return destinations_.insert_or_assign(schema->id, Destination{schema, std::move(table)}).first->second;
}

void SinkTables::store(const Claim& claim) {
    ledger_.store(claim);
    destinations_.erase(claim.table);
    claims_[claim.table] = claim;
}

void SinkTables::begin_copy(const SchemaPtr& schema) {
    const std::optional<Claim> claim = ledger_.claim_on(schema->name);
    if (claim) drop_stage(*claim);
    std::optional<TargetTable> table = inspect(connection_, schema->name);
    if (!table) {
        definer_.make_types(*schema);
        definer_.make_table(schema->name, *schema);
    } else if (claim && claim->log == feed_.log) {
        empty(*table, *claim);
        for (const Column& column : schema->columns) {
            if (table->find(column.name) != nullptr) continue;
            definer_.make_types(*schema);
            definer_.add_column(*table, column);
        }
    } else {
        take_over(*table, claim);
    }
    if (table) throw_first(definer_.check_definable(*schema, existing(schema->name)));

    Claim ours{schema->name, schema->id, Claim::State::copying, table && table->has_parents, 0, feed_.log};
    ours.created = !table || (claim && claim->log == feed_.log && claim->created);
    if (table && ours.has_stage) {
        // With the target's types, so that rows arrive through it just as they would directly.
        TableSchema shape = *schema;
        const TargetTable real = existing(schema->name);
        for (Column& column : shape.columns) column.source_type = real.find(column.name)->type_name;
        definer_.make_table(Ledger::stage_of(ours), shape);
    }
    store(ours);
}

void SinkTables::take_over(const TargetTable& table, const std::optional<Claim>& claim) {
    if (const auto obstacle = obstacle_to_claim(connection_, feed_, table, claim)) throw obstacle->error();
    if (claim) ledger_.forget(claim->log);
}

void SinkTables::empty(const TargetTable& table, const Claim& claim) {
    if (claim.copied_rows) {
        const auto rows = connection_.execute("SELECT count(*) FROM " + table.only()).first().number<std::uint64_t>();
        if (rows > (claim.has_stage ? 0 : *claim.copied_rows)) throw foreign_rows(table).error();
        if (rows == 0) return;
    }
    if (table.has_children) {
        for (Fields row : connection_.query(children_query, {std::to_string(table.oid)})) {
            const std::string child = row.text();
            if (connection_.execute(fmt::format("SELECT FROM {} LIMIT 1", child)).empty()) continue;
            throw Error{
                ErrorKind::needs_person,
                fmt::format("table {} must be copied again, but a foreign key of {} keeps it from being emptied",
                            table.name.display(), child),
                fmt::format("Let role {} set session_replication_role, or drop that foreign key for now.",
                            quote(definer_.role()))};
        }
    }
    // TRUNCATE shows older snapshots an empty table, which matters only once the table has been worth reading.
    const bool may_truncate = claim.copied_rows && table.owned && !table.referenced;
    connection_.execute((may_truncate ? "TRUNCATE " : "DELETE FROM ") + table.only());
}

void SinkTables::finish_copy(const SchemaPtr& schema) {
    Claim claim = claims_.at(schema->id);
    definer_.make_key(destination(schema).table, *schema);
    if (claim.has_stage) definer_.make_key(existing(claim.name), *schema);
    claim.state = claim.has_stage ? Claim::State::staged : Claim::State::consistent;
    claim.copied_rows = claim.has_stage ? std::optional<std::uint64_t>{0} : std::nullopt;
    store(claim);
}

void SinkTables::publish_staged() {
    std::vector<Claim> staged;
    std::string moves;
    for (const auto& [id, claim] : claims_) {
        if (claim.state != Claim::State::staged) continue;
        const TargetTable table = existing(claim.name);
        const TargetTable stage = existing(Ledger::stage_of(claim));
        if (has_rows(connection_, table)) throw foreign_rows(table).error();
        std::string columns;
        for (const TargetColumn& column : stage.columns) {
            const TargetColumn* found = table.find(column.name);
            if (found == nullptr || !found->generated) append_item(columns, quote(column.name));
        }
        append_item(moves, fmt::format("s{0} AS (INSERT INTO {1} ({2}) OVERRIDING SYSTEM VALUE SELECT {2} FROM {3})",
                                       staged.size(), quote(table.name), columns, quote(stage.name)));
        staged.push_back(claim);
    }
    if (staged.empty()) return;
    connection_.execute(fmt::format(
        R"(SET LOCAL search_path = pg_catalog, "$user", public; WITH {} SELECT; SET LOCAL search_path = pg_catalog)",
        moves));
    for (Claim& claim : staged) {
        drop_stage(claim);
        claim.state = Claim::State::consistent;
        claim.has_stage = false;
        claim.copied_rows.reset();
        store(claim);
    }
}

void SinkTables::add_columns(const SchemaPtr& schema, std::size_t count) {
    const Claim& claim = claims_.at(schema->id);
    std::vector<TargetTable> tables{existing(claim.name)};
    if (claim.has_stage) tables.push_back(existing(Ledger::stage_of(claim)));
    definer_.make_types(*schema);
    for (const TargetTable& table : tables) {
        for (const Column& column : std::span{schema->columns}.last(count)) definer_.add_column(table, column);
    }
    destination(schema);
}

void SinkTables::invalidate(TableId table) {
    Claim claim = claims_.at(table);
    claim.state = Claim::State::copying;
    store(claim);
}

void SinkTables::release(TableId table) {
    const auto found = claims_.find(table);
    if (found == claims_.end()) return;
    drop_stage(found->second);
    // Part of a first copy is of no use to anyone, and would be in the way of the next.
    const std::optional<Claim> stored = ledger_.claim_on(found->second.name);
    if (const auto unfinished = stored && stored->copied_rows ? inspect(connection_, stored->name) : std::nullopt) {
        empty(*unfinished, *stored);
        if (stored->created) connection_.execute("DROP TABLE " + quote(stored->name));
    }
    ledger_.release(found->second.name);
    destinations_.erase(table);
    claims_.erase(found);
}

void SinkTables::drop_stage(const Claim& claim) {
    if (claim.has_stage) connection_.execute("DROP TABLE IF EXISTS " + quote(Ledger::stage_of(claim)));
}

}  // namespace tailrace::postgres
