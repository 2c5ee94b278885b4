#include "connectors/postgres/source_publication.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "connectors/postgres/source_shape.h"

namespace tailrace::postgres {
namespace {

// Each statement holds a lock on each of its tables.
constexpr std::size_t tables_per_statement = 200;

void append_edits(std::vector<std::string>& statements, const Publication& publication, std::string_view verb,
                  std::span<const std::string> tables) {
    while (!tables.empty()) {
        const auto some = tables.first(std::min(tables.size(), tables_per_statement));
        statements.push_back(fmt::format("ALTER PUBLICATION {} {} TABLE ONLY {};", quote(publication.name), verb,
                                         join(some, ", ONLY ")));
        tables = tables.subspan(some.size());
    }
}

}  // namespace

bool PublicationPlan::may_include(const SourceTable& table, const TableSchema& schema) const {
    const Publication& target = publication(schema.inserts_only);
    return std::ranges::all_of(table.relations, [&](const Relation& relation) {
        return membership_of(relation, table, schema) != Membership::required ||
               target.members.contains(relation.oid) || (may_edit(target) && relation.owned);
    });
}

std::vector<std::string> PublicationPlan::missing(const SourceTable& table, const TableSchema& schema,
                                                  bool ours) const {
    const Publication& target = publication(schema.inserts_only);
    std::vector<std::string> names;
    for (const Relation& relation : table.relations) {
        if (membership_of(relation, table, schema) == Membership::none || target.members.contains(relation.oid))
            continue;
        if (!ours || (may_edit(target) && relation.owned)) names.push_back(quote(relation.name));
    }
    return names;
}

void PublicationPlan::include(const SourceTable& table, const TableSchema& schema) {
    Edits& edits = schema.inserts_only ? inserts_ : changes_;
    for (const Relation& relation : table.relations) {
        if (membership_of(relation, table, schema) != Membership::none) edits.keep.insert(relation.oid);
    }
    const bool ours = may_include(table, schema);
    (ours ? edits.ours : edits.owners).append_range(missing(table, schema, ours));
    if (!ours) unowned_.push_back(table.root().name.display());
}

std::vector<std::string> PublicationPlan::additions_for(const SourceTable& table, const TableSchema& schema) const {
    std::vector<std::string> statements;
    append_edits(statements, publication(schema.inserts_only), "ADD", missing(table, schema, false));
    return statements;
}

void PublicationPlan::finish(std::vector<std::string>& statements, Problems& problems) const {
    std::vector<std::string> script;
    for (const bool inserts_only : {false, true}) {
        const Publication& target = publication(inserts_only);
        const Edits& edits = inserts_only ? inserts_ : changes_;
        const bool needed = !inserts_only || !edits.keep.empty();
        const std::string create = fmt::format("CREATE PUBLICATION {} WITH ({});", quote(target.name),
                                               publication_options(catalog_.version, inserts_only));
        if (!target.exists && needed && may_edit(target)) statements.push_back(create);
        if (!target.exists && needed && (!may_edit(target) || !edits.owners.empty())) {
            // Then the publication is the owner's, and only the owner can add the rest.
            script.push_back(create);
            append_edits(script, target, "ADD", edits.ours);
        }
        append_edits(statements, target, "ADD", edits.ours);
        append_edits(script, target, "ADD", edits.owners);

        std::vector<std::string> extra;
        for (const auto& [oid, member] : target.members) {
            if (!edits.keep.contains(oid) && target.owned) extra.push_back(quote(member.name));
        }
        append_edits(statements, target, "DROP", extra);
    }
    if (script.empty()) return;
    if (catalog_.on_standby) {
        problems.push_back(
            {"the source is a standby, where tables cannot be published", "On the primary, run:", join(script, " ")});
        return;
    }
    problems.push_back(
        {fmt::format("role {} has no permission to publish {}: that takes owning the tables and the publication, "
                     "and the CREATE privilege on the database",
                     quote(catalog_.role), unowned_.empty() ? "tables" : join(unowned_)),
         "Make the role a member of the tables' owner and grant it CREATE, or have the owner run:", join(script, " ")});
}

}  // namespace tailrace::postgres
