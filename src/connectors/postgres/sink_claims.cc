#include "connectors/postgres/sink_claims.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/lineage.h"
#include "connectors/postgres/sink_shared.h"
#include "connectors/postgres/sink_split.h"
#include "pipeline/sink_obstacles.h"
#include "pipeline/split.h"

namespace tailrace::postgres {
namespace {

constexpr const char* name_query =
    "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1 "
    "AND relkind IN ('r', 'p')";
constexpr const char* oids_query =
    "SELECT n, to_regclass(name)::oid FROM unnest(ARRAY[{}]::text[]) WITH ORDINALITY AS t(name, n) "
    "WHERE to_regclass(name) IS NOT NULL";
constexpr const char* indexes_query =
    "SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1";

bool is_kept(const Claim& claim, const Layout::Place& place) {
    return claim.schema && !has_column(*claim.schema, place.id);
}

}  // namespace

Problem foreign_rows(const TargetTable& table, const Tenure& tenure) {
    if (is_key_share(tenure.owns)) {
        return {fmt::format("target table {} is not empty: this part's share holds rows that it did not write",
                            table.name.display()),
                "If they can go, run at the target:",
                fmt::format("DELETE FROM {} WHERE {};", quote(table.name), tenure.owns)};
    }
    if (!tenure.owns.empty()) return share_is_not_empty(table.name);
    return {
        fmt::format("target table {} is not empty: it holds rows that this sync did not write", table.name.display()),
        fmt::format(
            "If they can go, run {} {} at the target; otherwise leave the table out with --exclude. If a trigger "
            "there writes them, let the role set session_replication_role.",
            table.referenced ? "DELETE FROM" : "TRUNCATE", quote(table.name))};
}

// An earlier log of the same source cannot still be running, because there is only one slot of that name.
std::optional<Problem> obstacle_to_claim(Connection& connection, const Feed& feed, const TargetTable& table,
                                         const std::optional<Claim>& claim, bool with_its_rows, const Tenure& tenure) {
    if (claim && claim->log == feed.log) return std::nullopt;
    const bool readable = table.writable && !table.row_security && (table.kind == 'r' || table.kind == 'p');
    const bool occupied = !with_its_rows && readable && has_rows(connection, table, tenure);
    const bool same_source = claim && claim->source_identity == feed.source_identity;
    if (claim && !same_source && !tenure.owns.empty()) {
        return Problem{fmt::format("another source has the same `owns` in target table {}", table.name.display()),
                       "Give each source rows of its own."};
    }
    if (claim && !same_source) {
        return Problem{fmt::format("target table {} is written from another source, by this or another data directory",
                                   table.name.display()),
                       fmt::format("Leave it out here with --exclude {}, or share it with `owns`. Only if that other "
                                   "sync is gone for good, drop the table "
                                   "at the target.",
                                   literal(table.name.display()))};
    }
    if (claim && occupied) return written_by_another_log(table.name);
    if (!occupied) return std::nullopt;
    return foreign_rows(table, tenure);
}

Claims::Claims(Connection& connection, Feed feed, Definer& definer, Ledger& ledger)
    : connection_(connection), feed_(std::move(feed)), definer_(definer), ledger_(ledger) {
    load();
}

// What was kept, and the user has since dropped, is forgotten.
void Claims::load() {
    claims_.clear();
    oids_.clear();
    dropped_.clear();
    ++revision_;
    for (Claim& claim : ledger_.claims()) {
        if (claim.log != feed_.log) continue;
        if (claim.schema) definer_.follow_types_of(*claim.schema);
        if (claim.state == Claim::State::dropped) {
            const std::optional<TargetTable> table = inspect(connection_, claim.name);
            if (table && table->oid == claim.layout.table) {
                dropped_[claim.name] = claim;
            } else {
                ledger_.release(claim.name);
            }
            continue;
        }
        const auto kept = [&](const Layout::Place& place) { return is_kept(claim, place); };
        if (const auto table =
                std::ranges::any_of(claim.layout.places, kept) ? inspect(connection_, claim.name) : std::nullopt) {
            const Layout stored = claim.layout;
            std::erase_if(claim.layout.places, [&](const Layout::Place& place) {
                return kept(place) && stored.locate(*table, place.id, "") == nullptr;
            });
        }
        claims_[claim.table] = claim;
    }
}

const Claim* Claims::find(TableId table) const {
    const auto found = claims_.find(table);
    return found != claims_.end() ? &found->second : nullptr;
}

const Claim& Claims::at(TableId table) const {
    const Claim* claim = find(table);
    check(claim != nullptr, "the sink was given a table that it has not claimed");
    return *claim;
}

Claim Claims::stored(TableId table) const {
    Claim claim = at(table);
    if (claim.copied_rows) claim.copied_rows = ledger_.claim_on(claim.entry()).value_or(claim).copied_rows;
    return claim;
}

Problems Claims::warnings() const {
    Problems warnings;
    std::vector<std::string> adopted;
    for (const auto& [id, claim] : claims_) {
        if (claim.adopted) adopted.push_back(claim.name.display());
        if (claim.layout.lag == Layout::Lag::behind) {
            warnings.push_back(Problem::warning(
                fmt::format("a schema change was ignored, so target table {} has other names or fewer columns than the "
                            "source's",
                            claim.name.display()),
                "To catch up, run with --on-schema-change evolve, and then `tailrace snapshot TABLE`."));
        }
        for (const Layout::Place& place : claim.layout.places) {
            if (!is_kept(claim, place)) continue;
            warnings.push_back(kept_column_warning(
                claim.name, quote(place.name),
                fmt::format("ALTER TABLE {} DROP COLUMN {};", quote(claim.name), quote(place.name))));
        }
    }
    for (const auto& [name, claim] : dropped_)
        warnings.push_back(kept_table_warning(name, fmt::format("DROP TABLE {};", quote(name))));
    if (adopted.size() == 1) warnings.push_back(adopted_warning("table " + adopted[0] + " was"));
    if (adopted.size() > 1)
        warnings.push_back(
            adopted_warning(fmt::format("{} and {} were", adopted[0], counted(adopted.size() - 1, "other table"))));
    return warnings;
}

const std::map<TableId, Oid>& Claims::oids() {
    std::vector<TableId> asked;
    std::string names;
    for (const auto& [id, claim] : claims_) {
        if (oids_.contains(id)) continue;
        asked.push_back(id);
        append_item(names, literal(quote(claim.name)));
    }
    if (asked.empty()) return oids_;
    for (Fields row : connection_.execute(fmt::format(oids_query, names))) {
        const TableId id = asked.at(row.number<std::size_t>() - 1);
        oids_[id] = row.number<Oid>();
    }
    return oids_;
}

Claim Claims::take(const SchemaPtr& schema, bool with_its_rows) {
    if (const Lineage lineage = feed_.lineage_now(); lineage.upstream.contains(schema->id)) {
        if (const auto loop = loop_through(lineage_name(connection_), lineage, *schema)) throw loop->error();
    }
    const Tenure& tenure = schema->tenure;
    const bool is_part = definer_.options().share.part > 0;
    if (tenure.shares_columns || definer_.options().share.by == Share::By::key) take_turn_to_define(connection_);
    if (tenure.owns.empty() || is_key_share(tenure.owns)) vacate(schema->name);
    if (is_part) make_way_for_part(*schema, inspect(connection_, schema->name));
    const std::optional<Claim> other = ledger_.claim_on(claim_name(schema->name, tenure));
    std::optional<TargetTable> table = inspect(connection_, schema->name);
    if (table && ledger_.is_claimed_otherwise(schema->name, tenure)) throw whole_and_shared(schema->name).error();
    if (table && tenure.shares_columns) {
        if (definer_.evolves()) definer_.make_types(*schema, false);
        add_shared_columns(connection_, definer_, *schema, nullptr);
        table = inspect(connection_, schema->name);
    }
    if (table) {
        if (const auto obstacle = obstacle_to_claim(connection_, feed_, *table, other, with_its_rows, tenure))
            throw obstacle->error();
        throw_first(definer_.check_definable(*schema, table));
        if (other) ledger_.forget(other->log);
    } else {
        if (other) ledger_.drop_working_tables(*other);
        definer_.make_types(*schema, false);
        definer_.make_table(schema->name, *schema);
    }
    definer_.follow_types_of(*schema);
    Claim claim{.name = schema->name,
                .table = schema->id,
                .log = feed_.log,
                .created = !table && !tenure.shares_columns,
                .schema = schema};
    claim.layout = layout_of(*schema, table ? *table : inspect_existing(connection_, schema->name));
    // Otherwise it would be for whichever writer ends its copy first.
    if (tenure.shares_columns) definer_.make_key(inspect_existing(connection_, schema->name), *schema);
    return claim;
}

// What another split has left of a table that is gone would otherwise keep the next part out.
void Claims::make_way_for_part(const TableSchema& schema, const std::optional<TargetTable>& table) {
    for (const Claim& other : ledger_.claims_on(schema.name)) {
        const std::optional<Problem> conflict = conflict_with_claim(feed_, schema, other);
        if (!conflict) continue;
        if (table || conflict->severity == Problem::Severity::passing) throw conflict->error();
        ledger_.drop_working_tables(other);
        ledger_.release(other.entry());
    }
    if (table) throw_first(check_split(connection_, definer_, *table, schema));
}

void Claims::store(const Claim& claim) {
    ledger_.store(claim);
    oids_.erase(claim.table);
    if (claim.state == Claim::State::dropped) {
        dropped_[claim.name] = claim;
    } else {
        claims_[claim.table] = claim;
    }
    ++revision_;
}

TableName Claims::present_name(const Claim& claim) const {
    const Oid named = connection_.query("SELECT to_regclass($1)::oid", {quote(claim.name)}).first().number<Oid>();
    const auto is_named = [&](const auto& other) { return other.second.layout.table == named; };
    if (named == claim.layout.table || (named != 0 && std::ranges::none_of(claims_, is_named))) return claim.name;
    const Result found = connection_.query(name_query, {std::to_string(claim.layout.table)});
    if (found.empty()) return claim.name;
    Fields row = found.first();
    return {row.text(), row.text()};
}

bool Claims::notice_rename(Claim& claim, const TableName& name) {
    if (claim.name == name) return true;
    const std::optional<TargetTable> there = inspect(connection_, name);
    if (!there || (there->oid != claim.layout.table && (inspect(connection_, claim.name) || ledger_.claim_on(name))))
        return false;
    ledger_.release(claim.name);
    vacate(name, there->oid);
    claim.name = name;
    store(claim);
    return true;
}

void Claims::rename(Claim& claim, const TableName& name) {
    vacate(name);
    if (inspect(connection_, name) || ledger_.claim_on(name)) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("table {} is now {} at the source, but that name is taken at the target",
                                claim.name.display(), name.display()),
                    "Rename or drop what has it, and run the same command again; or pass --on-schema-change ignore."};
    }
    move_table(claim.name, name);
    ledger_.release(claim.name);
    claim.name = name;
    store(claim);
}

// A paused table, as it catches up, may pass through a name that another table has since been given.
std::optional<TableId> Claims::give_back(const TableName& name) {
    const auto found = std::ranges::find_if(claims_, [&](const auto& each) {
        return each.second.schema && each.second.schema->name == name && each.second.name != name;
    });
    if (found == claims_.end() || !definer_.evolves() || inspect(connection_, name)) return std::nullopt;
    Claim claim = stored(found->first);
    if (claim.layout.lag == Layout::Lag::behind || !inspect(connection_, claim.name)) return std::nullopt;
    rename(claim, name);
    return claim.table;
}

// The table of ours that has the name is one that the source has dropped, or one whose own rename is still to come.
void Claims::vacate(const TableName& name, Oid moved_in) {
    std::optional<Claim> holder = ledger_.claim_on(name);
    if (!holder || holder->log != feed_.log) return;
    const bool dropped = holder->state == Claim::State::dropped;
    const std::optional<TargetTable> table = inspect(connection_, name);
    dropped_.erase(name);
    ledger_.release(name);
    ++revision_;
    if (dropped && (!table || table->oid == moved_in || !definer_.evolves())) return;
    if (!table || table->oid == moved_in) {
        const Result found = connection_.query(name_query, {std::to_string(holder->layout.table)});
        holder->name = definer_.unused_name(name, "_gone");
        for (Fields row : found) holder->name = {row.text(), row.text()};
    } else {
        const std::string_view suffix = dropped ? "_dropped" : "_replaced";
        holder->name = definer_.unused_name(name, suffix);
        move_table(name, holder->name);
        // Its successor's indexes may want the same names.
        for (Fields row : connection_.query(indexes_query, {std::to_string(table->oid)})) {
            const TableName index{name.schema, row.text()};
            definer_.change(fmt::format("ALTER INDEX {} RENAME TO {};", quote(index),
                                        quote(definer_.unused_name(index, suffix).table)));
        }
    }
    store(*holder);
}

void Claims::move_table(const TableName& from, const TableName& to) {
    std::string sql;
    TableName now = from;
    const auto set_name = [&](const std::string& table) {
        if (table == now.table) return;
        append_item(sql, fmt::format("ALTER TABLE {} RENAME TO {};", quote(now), quote(table)), " ");
        now.table = table;
    };
    if (from.schema != to.schema) {
        definer_.make_schema(to.schema);
        if (from.table != to.table && inspect(connection_, {to.schema, from.table}))
            set_name(definer_.unused_name({to.schema, from.table}, "_moving").table);
        append_item(sql, fmt::format("ALTER TABLE {} SET SCHEMA {};", quote(now), quote(to.schema)), " ");
        now.schema = to.schema;
    }
    set_name(to.table);
    definer_.change(sql);
}

void Claims::release(TableId table) {
    ledger_.release(at(table).entry());
    claims_.erase(table);
    oids_.erase(table);
    ++revision_;
}

void Claims::keep_dropped(TableId table) {
    Claim claim{.name = at(table).name, .table = table, .state = Claim::State::dropped, .log = feed_.log};
    claim.layout.table = inspect_existing(connection_, claim.name).oid;
    claim.schema = at(table).schema;
    claims_.erase(table);
    store(claim);
}

}  // namespace tailrace::postgres
