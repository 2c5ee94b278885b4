#include "connectors/postgres/types.h"

#include <algorithm>

#include "connectors/postgres/connection.h"

namespace tailrace::postgres {
namespace {

// Below it, oids are fixed in Postgres's source, and none is a domain.
constexpr Oid first_assigned_oid = 10'000;

// Arrays and multiranges come with their element, so they have parts but no definition. Constraints, defaults and
// collations are left out: the source has already enforced them.
constexpr const char* types_query = R"(
SELECT t.oid, t.typtype, t.typbasetype, t.typtypmod, n.nspname, t.typname, x.extname, xn.nspname,
       c.relkind <> 'c', t.typtype = 'm' OR element.oid IS NOT NULL,
       CASE t.typtype
         WHEN 'e' THEN concat('ENUM (', (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
                                         FROM pg_enum WHERE enumtypid = t.oid), ')')
         WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod)
         WHEN 'c' THEN concat('(', fields.list, ')')
         WHEN 'r' THEN concat('RANGE (subtype = ', format_type(r.rngsubtype, NULL), ')')
       END,
       concat_ws(' ', nullif(t.typbasetype, 0), element.oid, r.rngsubtype, fields.types,
                 (SELECT refobjid FROM pg_depend WHERE t.typtype = 'm' AND classid = 'pg_type'::regclass
                  AND objid = t.oid AND refclassid = classid AND deptype = 'i')),
       c.oid, c.relnatts
FROM pg_type t
JOIN pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_class c ON c.oid = t.typrelid
LEFT JOIN pg_range r ON r.rngtypid = t.oid
LEFT JOIN pg_type element ON element.oid = t.typelem AND element.typarray = t.oid
LEFT JOIN pg_depend d ON d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'
LEFT JOIN pg_extension x ON x.oid = d.refobjid
LEFT JOIN pg_namespace xn ON xn.oid = x.extnamespace,
LATERAL (SELECT string_agg(quote_ident(attname) || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) AS list,
                string_agg(atttypid::text, ' ' ORDER BY attnum) AS types
         FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) fields
WHERE t.oid = ANY($1::oid[]))";

constexpr const char* labels_query =
    "SELECT enumtypid, oid, xmin, enumlabel FROM pg_enum WHERE enumtypid = ANY($1::oid[])";

std::vector<Oid> split_oids(std::string_view text) {
    std::vector<Oid> oids;
    while (!text.empty()) {
        const std::string_view first = text.substr(0, text.find(' '));
        oids.push_back(parse_number<Oid>(first).value_or(0));
        text.remove_prefix(std::min(first.size() + 1, text.size()));
    }
    return oids;
}

TypeDefinition::Kind definition_kind(char kind) {
    switch (kind) {
        case 'e': return TypeDefinition::Kind::enumeration;
        case 'd': return TypeDefinition::Kind::domain;
        case 'c': return TypeDefinition::Kind::composite;
        case 'r': return TypeDefinition::Kind::range;
        default: return TypeDefinition::Kind::opaque;
    }
}

}  // namespace

TypeCatalog::TypeCatalog(Connection& connection, const std::set<Oid>& types) {
    std::set<Oid> wanted = types;
    std::vector<Oid> enums;
    while (true) {
        std::erase_if(wanted, [&](Oid oid) { return oid < first_assigned_oid || types_.contains(oid); });
        if (wanted.empty()) break;
        for (Fields row : connection.query(types_query, {oid_array(std::exchange(wanted, {}))})) {
            const Oid oid = row.number<Oid>();
            Type& type = types_[oid];
            type.kind = row.letter();
            type.base = {row.number<Oid>(), row.number<int>()};
            type.definition = {definition_kind(type.kind), row.text(), row.text()};
            const std::string extension = row.text();
            const std::string extension_schema = row.text();
            if (const bool is_table_row = row.flag(); is_table_row) type.definition.kind = TypeDefinition::Kind::opaque;
            const bool comes_with_element = row.flag();
            type.definition.body = row.text();
            type.parts = split_oids(row.text());
            if (const Oid fields = row.number<Oid>(); fields != 0) type.versions[fields] = row.number<std::uint32_t>();
            if (type.kind == 'e') enums.push_back(oid);
            const bool built_in =
                type.definition.schema == "pg_catalog" || type.definition.schema == "information_schema";
            type.needs_definition = !comes_with_element && (!built_in || !extension.empty());
            if (!extension.empty()) {
                type.definition = {TypeDefinition::Kind::extension, extension_schema, type.definition.name, extension};
            }
            wanted.insert(type.parts.begin(), type.parts.end());
        }
    }
    if (enums.empty()) return;
    for (Fields row : connection.query(labels_query, {oid_array(enums)})) {
        Type& type = types_.at(row.number<Oid>());
        const Oid label = row.number<Oid>();
        const auto version = row.number<std::uint32_t>();
        type.versions[label] = version;
        type.labels.emplace(row.text(), version);
    }
}

TypeCatalog::Base TypeCatalog::base_of(Oid type, int modifier) const {
    Base base{type, modifier};
    for (auto found = types_.find(type); found != types_.end() && found->second.kind == 'd';
         found = types_.find(base.oid)) {
        base = found->second.base;
    }
    return base;
}

bool TypeCatalog::is_enum(Oid type) const { return types_.contains(type) && types_.at(type).kind == 'e'; }

void TypeCatalog::collect(Oid type, std::vector<TypeDefinition>& definitions) const {
    const auto found = types_.find(type);
    if (found == types_.end() || std::ranges::contains(definitions, found->second.definition)) return;
    for (const Oid part : found->second.parts) collect(part, definitions);
    if (found->second.needs_definition) definitions.push_back(found->second.definition);
}

void TypeCatalog::collect_versions(Oid type, std::map<Oid, std::uint32_t>& versions) const {
    std::set<Oid> alterable;
    collect_alterable(type, alterable);
    for (const Oid each : alterable) versions.insert_range(types_.at(each).versions);
}

Labels TypeCatalog::labels_in(Oid type) const {
    std::set<Oid> alterable;
    collect_alterable(type, alterable);
    Labels labels;
    for (const Oid each : alterable) labels.insert_range(types_.at(each).labels);
    return labels;
}

void TypeCatalog::collect_alterable(Oid type, std::set<Oid>& types) const {
    const auto found = types_.find(type);
    if (found == types_.end()) return;
    if (found->second.kind == 'e' || found->second.kind == 'c') types.insert(type);
    for (const Oid part : found->second.parts) collect_alterable(part, types);
}

}  // namespace tailrace::postgres
