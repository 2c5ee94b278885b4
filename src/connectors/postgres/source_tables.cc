#include "connectors/postgres/source_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/source_drift.h"
#include "connectors/postgres/source_slot.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr int most_rounds = 4;
constexpr auto visibility_wait = 20ms;
constexpr auto longest_visibility_wait = 30s;

}  // namespace

Catalog SourceTables::read(std::optional<TableId> only) {
    const auto wanted = [&](const ListedRelation& listed) {
        return is_of_interest(listed, recorder_.state(), options_);
    };
    return read_catalog(connection_, options_, wanted, only);
}

void SourceTables::adopt(Catalog catalog) {
    catalog_ = std::move(catalog);
    owners_.clear();
    read_alone_.clear();
    for (const auto& [id, table] : catalog_.tables) {
        for (const Relation& relation : table.relations) owners_[relation.oid] = id;
    }
}

void SourceTables::record(const Review& review) {
    for (const auto& [id, statement] : review.unsafe) {
        recorder_.mark(mark::TableStale{id, "it lost its replica identity"});
        if (!recorder_.in_transaction()) recorder_.drain();
        connection_.execute(statement);
        report::warning(
            fmt::format("table {} was unpublished, so that the application can still update and delete in it",
                        recorder_.state().find(id)->schema->name.display()));
    }
    throw_first(review.stops);
    for (const Mark& mark : review.drift) recorder_.mark(mark);
}

// A table is defined only from a catalog that shows it published, so that its snapshot comes after the publication.
SourceHealth SourceTables::watch() {
    for (int round = 0; round < most_rounds; ++round) {
        adopt(read());
        Review found = review(catalog_, recorder_.state(), options_);
        record(found);
        for (const TableId id : found.removals) recorder_.mark(mark::TableRemoved{id});
        if (!found.removals.empty()) {
            // The last commit may have been of such a table, and may not be sent again.
            WalPosition position = WalPosition::decode(recorder_.state().position);
            position.last_commit = {.lsn = position.lsn};
            if (position.lsn != Lsn{}) recorder_.advance(position.encode());
            recorder_.drain();
        }
        if (!found.statements.empty()) {
            const std::optional<Error> held_up = run(found.statements);
            if (!held_up) continue;
            return {.warnings = std::move(found.warnings), .held_up = held_up};
        }
        for (const Mark& mark : found.admissions) recorder_.mark(mark);
        for (Problem& refusal : found.refusals) {
            refusal.message = "not captured: " + refusal.message;
            found.warnings.push_back(std::move(refusal));
        }
        return {.warnings = std::move(found.warnings)};
    }
    return {.held_up =
                Error{ErrorKind::passing, "tables keep being made or altered faster than they can be published"}};
}

// A wait for a lock holds up the stream, and ALTER TABLE's holds up the application behind it too. So waits are short,
// and one that runs out is returned, to be tried again at the next look.
std::optional<Error> SourceTables::run(const std::vector<std::string>& statements) {
    for (const std::string& statement : statements) {
        // A second is enough for autovacuum to give way.
        const char* timeout = statement.starts_with("ALTER TABLE") ? "200ms" : "1500ms";
        try {
            connection_.execute(fmt::format("SET LOCAL lock_timeout = '{}'; {}", timeout, statement));
        } catch (const Error& error) {
            const std::string message = fmt::format("{:.200}: {}", statement, error.message());
            if (error.code() != sqlstate::lock_not_available && !is_about_missing_object(error)) {
                throw Error{error.kind(), message, error.remedy(), error.code()};
            }
            return Error{ErrorKind::passing, message, error.remedy()};
        }
    }
    return std::nullopt;
}

// A publication must be older than every change that is decoded with it, which holds once one of its tables is copied,
// or from the snapshot that copies it.
std::vector<std::string> SourceTables::streamed_publications(bool with_waiting_tables) const {
    std::vector<std::string> names{publication_name(options_)};
    const bool with_inserts = std::ranges::any_of(recorder_.state().tables, [&](const auto& table) {
        return (table.second.in_log || with_waiting_tables) && table.second.schema->inserts_only;
    });
    if (with_inserts && options_.manage_publication) names.push_back(inserts_publication(names[0]));
    return names;
}

void SourceTables::follow_all() {
    adopt(read());
    for (const auto& [id, known] : recorder_.state().tables) {
        if (known.in_log) record(review_table(catalog_, known));
    }
}

void SourceTables::follow_one(TableId id) {
    Catalog part = read(id);
    record(review_table(part, *recorder_.state().find(id)));
    read_alone_[id] = part.visibility;
    const SourceTable& table = catalog_.tables[id] = std::move(part.tables.at(id));
    for (const Relation& relation : table.relations) owners_[relation.oid] = id;
}

bool SourceTables::has_seen(TableId id, std::uint32_t xid) const {
    return (read_alone_.contains(id) ? read_alone_.at(id) : catalog_.visibility).sees(xid);
}

std::optional<TableId> SourceTables::owner_of(Oid relation) const {
    const auto found = owners_.find(relation);
    if (found == owners_.end()) return std::nullopt;
    const CapturedTable* known = recorder_.state().find(found->second);
    return known != nullptr && known->in_log ? std::optional{found->second} : std::nullopt;
}

// The catalog may be ahead of the stream, so it may have more columns at the end.
bool SourceTables::matches(const RelationMessage& message, TableId id) const {
    const Relation& relation = *std::ranges::find(table(id).relations, message.oid, &Relation::oid);
    auto sent = message.columns.begin();
    std::vector<std::string_view> identity;
    for (const Attribute& attribute : relation.attributes) {
        if (!catalog_.carries(attribute) || sent == message.columns.end()) continue;
        if (sent->name != attribute.name || sent->type != attribute.type || sent->modifier != attribute.modifier)
            return false;
        if (sent->in_identity && message.identity != 'f') identity.push_back(sent->name);
        ++sent;
    }
    const TableSchema& schema = *recorder_.state().find(id)->schema;
    std::vector<std::string_view> key;
    key.reserve(schema.key.size());
    for (const std::uint32_t column : schema.key) key.push_back(schema.columns[column].name);
    const bool same_key =
        identity.empty() || schema.key_kind != KeyKind::strict || std::ranges::is_permutation(identity, key);
    return sent == message.columns.end() && same_key;
}

// A commit can be streamed before others can see it, as while it waits for a synchronous standby. We wait for that only
// when the catalog cannot explain the message, because the standby that it waits for might be us.
std::optional<TableId> SourceTables::identify(const RelationMessage& message, std::uint32_t xid) {
    const auto explained = [&] {
        const auto owner = owner_of(message.oid);
        return owner && matches(message, *owner);
    };
    if (const auto owner = owner_of(message.oid); owner && !has_seen(*owner, xid)) follow_one(*owner);
    const auto deadline = Clock::now() + longest_visibility_wait;
    for (bool first = true; !explained() && !catalog_.visibility.sees(xid); first = false) {
        if (Clock::now() > deadline) {
            throw Error{ErrorKind::passing,
                        fmt::format("transaction {} was streamed, but is still not visible at the source", xid),
                        "It may be waiting for a synchronous standby."};
        }
        if (!first) sleep_for(visibility_wait, stop_);
        follow_all();
    }
    const auto owner = owner_of(message.oid);
    if (owner && !matches(message, *owner)) {
        throw unfollowed_change(table(*owner).root().name, "had other columns or another key for a while");
    }
    return owner;
}

}  // namespace tailrace::postgres
