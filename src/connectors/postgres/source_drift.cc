// The stream carries no DDL, and much DDL leaves no trace in it at all. So beside each schema the log keeps a note of
// the catalog rows behind it, and each look at the catalog is compared with the last, however long ago that was.
//
// The hard case is a rewrite. ALTER COLUMN v TYPE int USING v * 100 changes every row and sends nothing. It gives the
// table a new file, but so do the harmless TRUNCATE and VACUUM FULL. It also writes the column's pg_attribute row, but
// so does the harmless SET DEFAULT. Only both together count as a rewrite; if two harmless ones fall between two looks,
// the table is copied again for nothing, which is the safe mistake.
#include "connectors/postgres/source_drift.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/encoding.h"
#include "connectors/postgres/source_shape.h"

namespace tailrace::postgres {
namespace {

constexpr std::uint64_t note_format = 1;

// SET LOGGED gives a table a new file, and nothing keeps a partition that no publication names from being unlogged.
constexpr const char* may_have_been_unlogged = "a partition may have been unlogged for a while";

struct RelationNote {
    Oid parent = 0;
    std::uint32_t link_version = 0;
    Oid file = 0;
    Oid membership = 0;
    std::vector<std::uint32_t> attribute_versions;
};

struct Note {
    std::uint32_t publication_version = 0;
    std::uint32_t highest_attribute = 0;
    std::map<Oid, RelationNote> relations;
};

const Publication& publication_of(const TableSchema& schema, const Catalog& catalog) {
    return schema.inserts_only ? catalog.inserts : catalog.changes;
}

Note take_note(const SourceTable& table, const Publication& publication) {
    Note note{publication.version, table.root().highest_attribute};
    for (const Relation& relation : table.relations) {
        RelationNote& noted = note.relations[relation.oid] = {relation.parent, relation.link_version, relation.file};
        if (publication.members.contains(relation.oid))
            noted.membership = publication.members.at(relation.oid).membership;
        for (const Attribute& attribute : relation.attributes) noted.attribute_versions.push_back(attribute.version);
    }
    return note;
}

std::string encode(const Note& note) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(note_format);
    out.number(note.publication_version);
    out.number(note.highest_attribute);
    out.number(note.relations.size());
    for (const auto& [oid, relation] : note.relations) {
        for (const std::uint32_t field :
             {oid, relation.parent, relation.link_version, relation.file, relation.membership}) {
            out.number(field);
        }
        out.number(relation.attribute_versions.size());
        for (const std::uint32_t version : relation.attribute_versions) out.number(version);
    }
    return std::string(bytes.view());
}

Note decode(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(note_format, "a table's note in the log");
    const auto field = [&] { return in.number<std::uint32_t>(); };
    Note note{field(), field()};
    for (auto left = in.count(); left > 0; --left) {
        RelationNote& relation = note.relations[field()];
        relation = {field(), field(), field(), field()};
        for (auto versions = in.count(); versions > 0; --versions) relation.attribute_versions.push_back(field());
    }
    return note;
}

// Why `now` is not just `before` with columns added at the end, or nothing.
std::string shape_change(const TableSchema& before, const TableSchema& now) {
    if (now.name != before.name) return "was renamed to " + now.name.display();
    for (std::size_t i = 0; i < before.columns.size(); ++i) {
        const Column& old = before.columns[i];
        const std::string subject = "had its column " + quote(old.name);
        if (i >= now.columns.size() || now.columns[i].id != old.id) return subject + " dropped";
        if (now.columns[i].name != old.name) return subject + " renamed to " + quote(now.columns[i].name);
        if (now.columns[i].source_type != old.source_type) {
            return fmt::format("{} changed from type {} to {}", subject, old.source_type, now.columns[i].source_type);
        }
    }
    if (now.computed != before.computed) return "had a generated column added, dropped or changed";
    for (const TypeDefinition& type : before.types) {
        if (std::ranges::contains(now.types, type)) continue;
        return fmt::format("uses type {}, whose definition has changed", TableName{type.schema, type.name}.display());
    }
    if (now.key != before.key || now.key_kind != before.key_kind) return "had its key changed";
    return {};
}

class Comparison {
public:
    Comparison(const CapturedTable& known, const SourceTable& table, const Catalog& catalog)
        : known_(known),
          table_(table),
          schema_(schema_of(table, catalog, known.schema->inserts_only)),
          publication_(publication_of(schema_, catalog)),
          before_(decode(known.note)),
          now_(take_note(table, publication_)) {}

    Drift run() {
        stop_if(shape_change(*known_.schema, schema_));
        if (drift_.stop.empty()) {
            compare_relations();
            compare_publication();
            fill_backfills();
        }
        if (!drift_.stop.empty()) return drift_;
        schema_.version = known_.schema->version;
        const auto added = static_cast<std::uint32_t>(schema_.columns.size() - known_.schema->columns.size());
        if (added > 0) ++schema_.version;
        std::string note = encode(now_);
        if (added > 0 || note != known_.note) {
            drift_.definition = {added > 0 ? std::make_shared<const TableSchema>(schema_) : known_.schema, added,
                                 std::move(note)};
        }
        return drift_;
    }

private:
    void stop_if(std::string cause) {
        if (drift_.stop.empty()) drift_.stop = std::move(cause);
    }

    void compare_relations() {
        for (const auto& [oid, old] : before_.relations) {
            const auto found = now_.relations.find(oid);
            if (found == now_.relations.end() || found->second.parent != old.parent ||
                found->second.link_version != old.link_version) {
                stop_if("had a partition detached or dropped");
            } else if (found->second.file != old.file && found->second.attribute_versions != old.attribute_versions) {
                drift_.stale = "it was rewritten";
            } else if (found->second.file != old.file && old.membership == 0) {
                drift_.stale = may_have_been_unlogged;
            }
        }
        for (const Relation& relation : table_.relations) {
            if (before_.relations.contains(relation.oid)) continue;
            if (!relation.born_as_partition) stop_if(fmt::format("had partition {} attached", relation.name.display()));
            if (membership_of(relation, table_, schema_) == Membership::required)
                drift_.stale = "it has a new partition";
            if (relation.holds_rows() && relation.file != relation.oid) drift_.stale = may_have_been_unlogged;
            has_new_partition_ = true;
        }
    }

    void compare_publication() {
        if (now_.publication_version != before_.publication_version) drift_.stale = "its publication was altered";
        for (const Relation& relation : table_.relations) {
            const auto member = publication_.members.find(relation.oid);
            const auto old = before_.relations.find(relation.oid);
            if (member != publication_.members.end() && member->second.filtered) {
                stop_if(fmt::format("was given a row filter or a column list in publication {}", publication_.name));
            }
            if (old == before_.relations.end()) continue;
            if (membership_of(relation, table_, schema_) != Membership::required) continue;
            if (member == publication_.members.end()) {
                // A table that needs a copy anyway is simply published again.
                if (known_.needs_copy) continue;
                stop_if(fmt::format("was taken out of publication {}, so its changes are not sent", publication_.name));
            } else if (member->second.membership != old->second.membership) {
                drift_.stale = "it was out of its publication for a while";
            }
        }
    }

    // Postgres keeps the value that old rows read until the table is next rewritten. The column's default says nothing:
    // it may have been changed since.
    void fill_backfills() {
        const std::size_t old_count = known_.schema->columns.size();
        std::ranges::copy(known_.schema->columns, schema_.columns.begin());
        // The stream gives only columns' names, so one that came and went could be taken for a new one.
        if (now_.highest_attribute - before_.highest_attribute != schema_.columns.size() - old_count) {
            stop_if("had a column added and dropped again");
        }
        for (Column& column : std::span{schema_.columns}.subspan(old_count)) {
            if (has_new_partition_) drift_.stale = "it got a column and a partition at once";
            std::set<std::optional<std::string>> values;
            for (const Relation* leaf : table_.leaves()) values.insert(leaf->find(column.name)->missing_value);
            if (values.size() > 1) drift_.stale = "its partitions disagree on a new column";
            if (!drift_.stale.empty()) continue;
            const bool has_value = !values.empty() && values.begin()->has_value();
            column.backfill = has_value ? Backfill::value : Backfill::null;
            column.backfill_text = has_value ? values.begin()->value_or("") : "";
        }
    }

    const CapturedTable& known_;
    const SourceTable& table_;
    TableSchema schema_;
    const Publication& publication_;
    const Note before_;
    const Note now_;
    bool has_new_partition_ = false;
    Drift drift_;
};

}  // namespace

mark::TableDefined define(const SourceTable& table, const Catalog& catalog, bool inserts_only) {
    auto schema = std::make_shared<const TableSchema>(schema_of(table, catalog, inserts_only));
    std::string note = encode(take_note(table, publication_of(*schema, catalog)));
    return {std::move(schema), 0, std::move(note)};
}

Drift compare(const CapturedTable& known, const SourceTable& table, const Catalog& catalog) {
    if (const auto obstacle = obstacle_to_capture(table))
        return {.stop = "cannot be followed any more: " + obstacle->message};
    const auto lacking = leaves_without_identity(table, catalog);
    if (!known.schema->inserts_only && !lacking.empty()) {
        const Relation& leaf = *lacking.front();
        return {.stop = fmt::format("has no usable key or replica identity {}",
                                    &leaf == &table.root() ? "any more" : "on partition " + leaf.name.display()),
                .stop_remedy = identity_fix(table, leaf, catalog).value_or("")};
    }
    return Comparison{known, table, catalog}.run();
}

Error unfollowed_change(const TableName& table, std::string_view cause, std::string_view first_step) {
    return {
        ErrorKind::needs_person, fmt::format("table {} {}", table.display(), cause),
        fmt::format("{}Run the same command with --exclude {} to go on without it. To copy it afresh, then drop it at "
                    "the target (or empty it there and make the same change) and run without --exclude. Until then the "
                    "source keeps WAL for this slot.",
                    first_step.empty()
                        ? ""
                        : fmt::format("Give it a primary key, or run: {} If that is not enough: ", first_step),
                    literal(table.display()))};
}

}  // namespace tailrace::postgres
