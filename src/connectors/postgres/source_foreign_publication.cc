// A user's publication may hold a table by name, by its schema, by an ancestor or by FOR ALL TABLES. We work that out
// as pgoutput does, because pg_publication_tables locks every table.
#include "connectors/postgres/source_foreign_publication.h"

#include <algorithm>
#include <set>

#include "connectors/postgres/connection.h"

namespace tailrace::postgres {
namespace {

constexpr const char* publication_query = R"(
SELECT oid, xmin, puballtables, pubviaroot, pubtruncate, to_jsonb(p) ->> 'pubgencols' = 's',
       pubinsert AND pubupdate AND pubdelete
FROM pg_publication p WHERE pubname = $1)";

constexpr const char* plain_members_query = R"(
SELECT prrelid, oid, NULL, NULL FROM pg_publication_rel WHERE prpubid = $1 AND prrelid = ANY($2::oid[]))";

constexpr const char* members_query = R"(
SELECT prrelid, m.oid, pg_get_expr(prqual, prrelid), attname
FROM pg_publication_rel m LEFT JOIN pg_attribute ON attrelid = prrelid AND attnum = ANY(prattrs)
WHERE prpubid = $1 AND prrelid = ANY($2::oid[]))";

constexpr const char* schemas_query = R"(
SELECT nspname, m.oid FROM pg_publication_namespace m JOIN pg_namespace n ON n.oid = pnnspid WHERE pnpubid = $1)";

constexpr const char* places_query = R"(
SELECT objid, xmin FROM pg_depend
WHERE classid = 'pg_class'::regclass AND objid = ANY($1::oid[]) AND refclassid = 'pg_namespace'::regclass)";

// Stands for the membership of a root of which only the partitions are published.
constexpr Oid through_its_leaves = 1;

struct Entry {
    Oid membership = 0;
    std::string row_filter;
    std::set<std::string> columns;  // None: all.
    bool by_name = false;
};

struct ForeignPublication {
    Oid all_tables = 0;
    bool via_root = false;
    bool sends_truncates = false;
    bool sends_generated = false;
    std::map<Oid, Entry> by_name;
    std::map<std::string, Oid> by_schema;

    [[nodiscard]] Entry own_entry(const Relation& relation) const {
        if (all_tables != 0) return {all_tables};
        if (by_schema.contains(relation.name.schema)) return {by_schema.at(relation.name.schema)};
        return by_name.contains(relation.oid) ? by_name.at(relation.oid) : Entry{};
    }
};

// Parents come before their partitions.
std::map<Oid, Entry> effective_entries(const SourceTable& table, const ForeignPublication& publication) {
    std::map<Oid, Entry> entries;
    for (const Relation& relation : table.relations) {
        Entry entry = publication.own_entry(relation);
        const Entry inherited = relation.parent != 0 ? entries.at(relation.parent) : Entry{};
        if (inherited.membership != 0 && (publication.via_root || entry.membership == 0)) {
            entry = publication.via_root ? inherited : Entry{inherited.membership};
            entry.by_name = false;
        }
        entries[relation.oid] = std::move(entry);
    }
    return entries;
}

void narrow_columns(SourceTable& table, const std::set<std::string>& listed, bool sends_generated) {
    for (Relation& relation : table.relations) {
        if (!listed.empty())
            std::erase_if(relation.attributes, [&](const Attribute& each) { return !listed.contains(each.name); });
        for (Attribute& attribute : relation.attributes) {
            attribute.withheld = attribute.generated == 's' && listed.empty() && !sends_generated;
            if (attribute.generated == 's' && !attribute.withheld) attribute.expression.clear();
        }
    }
}

void apply(const ForeignPublication& publication, SourceTable& table, Publication& result) {
    const std::map<Oid, Entry> entries = effective_entries(table, publication);
    const auto is_published = [&](const Relation& relation) { return entries.at(relation.oid).membership != 0; };
    if (std::ranges::none_of(table.relations, is_published)) return;
    const std::vector<const Relation*> leaves = table.leaves();
    const std::set<std::string> columns = entries.at(leaves.empty() ? table.root().oid : leaves[0]->oid).columns;
    for (Relation& relation : table.relations) {
        const Entry& entry = entries.at(relation.oid);
        relation.row_filter = entry.row_filter;
        result.members[relation.oid] = {.membership = is_published(relation) ? entry.membership : through_its_leaves,
                                        .name = relation.name,
                                        .hides_new_files = !entry.by_name || !publication.sends_truncates};
        if (!relation.holds_rows()) continue;
        const std::string partition = "partition " + relation.name.display();
        if (!is_published(relation)) {
            table.publication_fault = "lacks its " + partition;
        } else if (entry.columns != columns) {
            table.publication_fault = "has other columns for its " + partition;
        } else if (publication.via_root && (relation.identity == 'f') != (table.root().identity == 'f')) {
            table.publication_fault = "sends through the root what has another replica identity in its " + partition;
        }
    }
    narrow_columns(table, columns, publication.sends_generated);
}

}  // namespace

void apply_foreign_publication(Connection& connection, const std::string& name, const std::string& relations,
                               Catalog& catalog) {
    catalog.changes = catalog.inserts = {.name = name};
    const Result found = connection.query(publication_query, {name});
    if (found.empty()) return;
    Fields fields = found.first();
    const Oid oid = fields.number<Oid>();
    Publication result{.name = name, .exists = true, .version = fields.number<std::uint32_t>()};
    ForeignPublication publication{fields.flag() ? oid : 0, fields.flag(), fields.flag(), fields.flag()};
    result.sends_all_rows = fields.flag();

    const bool has_filters = connection.version() >= 15;
    for (Fields row :
         connection.query(has_filters ? members_query : plain_members_query, {std::to_string(oid), relations})) {
        Entry& entry = publication.by_name[row.number<Oid>()];
        entry.membership = row.number<Oid>();
        entry.row_filter = row.text();
        entry.by_name = true;
        if (auto column = row.nullable()) entry.columns.insert(*std::move(column));
    }
    if (has_filters) {
        for (Fields row : connection.query(schemas_query, {std::to_string(oid)})) {
            const std::string schema = row.text();
            publication.by_schema[schema] = row.number<Oid>();
        }
    }
    for (auto& [id, table] : catalog.tables) apply(publication, table, result);
    if (!publication.by_schema.empty()) {
        for (Fields row : connection.query(places_query, {relations})) {
            const auto member = result.members.find(row.number<Oid>());
            if (member != result.members.end()) member->second.place_version = row.number<std::uint32_t>();
        }
    }
    catalog.changes = catalog.inserts = result;
}

}  // namespace tailrace::postgres
