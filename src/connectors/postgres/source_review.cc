#include "connectors/postgres/source_review.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "base/text.h"
#include "connectors/postgres/source_note.h"
#include "connectors/postgres/source_publication.h"
#include "connectors/postgres/source_shape.h"

namespace tailrace::postgres {
namespace {

constexpr std::string_view default_schema = "public";

bool is_signal_table(const TableName& name, const SourceOptions& options) {
    return options.signal_table && options.signal_table->matches(name, default_schema);
}

bool is_selected(const ListedRelation& relation, const SourceOptions& options) {
    return options.tables.selects(relation.name, default_schema) && !is_signal_table(relation.name, options) &&
           (!relation.belongs_to_a_tool || options.tables.names_outright(relation.name, default_schema));
}

TableName admitted_as(const CapturedTable& known) {
    const Note note = Note::decode(known.note);
    return note.is_complete ? note.admitted_as : known.schema->name;
}

void suspend(TableId id, const Problem& why, Review& result) {
    result.stops.push_back(why);
    result.suspended.try_emplace(id, why);
}

void unpublish_if_unsafe(const Catalog& catalog, const SourceTable& table, Problem& why, Review& result) {
    const auto published = [&](const Relation* relation) { return catalog.changes.members.contains(relation->oid); };
    const std::vector<const Relation*> lacking = leaves_without_identity(table, catalog);
    if (lacking.empty() || (!published(&table.root()) && std::ranges::none_of(lacking, published))) return;
    std::string names;
    for (const Relation& relation : table.relations) {
        if (published(&relation)) append_item(names, "ONLY " + quote(relation.name));
    }
    const std::string sql = fmt::format("ALTER PUBLICATION {} DROP TABLE {};", quote(catalog.changes.name), names);
    if (catalog.changes.owned) {
        result.unsafe[table.id()] = sql;
        return;
    }
    why.message += ", and the application's updates and deletes of it may fail until the owner runs " + sql;
}

// Returns the table's schema, unless it has gone or cannot be followed.
SchemaPtr follow(const Catalog& catalog, const CapturedTable& known, Review& result) {
    const TableId id = known.schema->id;
    const auto found = catalog.tables.find(id);
    if (found == catalog.tables.end()) {
        result.dropped.push_back(id);
        return nullptr;
    }
    const Drift drift = compare(known, found->second, catalog);
    if (!drift.stop.empty()) {
        Problem why = Problem::from(unfollowed_change(found->second.root().name, drift.stop, drift.stop_remedy));
        if (!known.schema->inserts_only && !catalog.by_triggers)
            unpublish_if_unsafe(catalog, found->second, why, result);
        suspend(id, why, result);
        return nullptr;
    }
    if (!drift.definition) return known.schema;
    result.drift[id] = drift;
    return drift.definition->schema;
}

class Reviewer {
public:
    Reviewer(const Catalog& catalog, const CaptureState& state, const SourceOptions& options)
        : catalog_(catalog), state_(state), options_(options), publications_(catalog) {}

    Review run() {
        if (!catalog_.manages_publication && !check_foreign_publication()) return std::move(result_);
        for (const auto& [id, known] : state_.tables) review_known(known);
        for (const ListedRelation& listed : catalog_.listed) {
            if (is_selected(listed, options_) && !followed_.contains(TableId{listed.oid})) review_new(listed);
        }
        review_signal_table();
        check_patterns();
        check_concealment();
        if (catalog_.manages_publication) {
            check_first_use(catalog_.changes);
            check_publication(catalog_.changes, false);
            check_publication(catalog_.inserts, true);
            // The script that `check --sql` prints must make the publication before it adds the keyless tables.
            publications_.finish(result_.statements, result_.refusals);
        }
        refuse_keyless();
        return std::move(result_);
    }

private:
    [[nodiscard]] bool is_left_unpublished(const SourceTable& table) const {
        return !catalog_.manages_publication && !catalog_.changes.members.contains(table.root().oid);
    }

    // A table that was selected under another name stays so, unless its new name is excluded.
    [[nodiscard]] bool is_still_selected(const CapturedTable& known) const {
        const auto found = catalog_.tables.find(known.schema->id);
        const TableName& name = found != catalog_.tables.end() ? found->second.root().name : known.schema->name;
        const TableFilter& filter = options_.tables;
        if (is_signal_table(name, options_)) return false;
        if (found != catalog_.tables.end() && is_left_unpublished(found->second))
            return filter.names_outright(name, default_schema);
        return filter.selects(name, default_schema) || (filter.selects(admitted_as(known), default_schema) &&
                                                        TableFilter{{}, filter.exclude}.selects(name, default_schema));
    }

    // A table that has had no copy yet has no past to stay true to, and is reviewed as a new one.
    void review_known(const CapturedTable& known) {
        const TableId id = known.schema->id;
        if (!is_still_selected(known)) {
            result_.removals.push_back(id);
            result_.warnings.push_back(
                Problem::warning(fmt::format("table {} is no longer selected, so it {} and its copies stay as they are",
                                             known.schema->name.display(),
                                             catalog_.by_triggers ? "loses its triggers" : "leaves the publication"),
                                 "To follow it again later, drop it at each target first."));
            return;
        }
        if (!known.in_log && (!catalog_.tables.contains(id) || !review_table(catalog_, known).stops.empty())) {
            result_.removals.push_back(id);
            return;
        }
        followed_.insert(id);
        const SchemaPtr schema = follow(catalog_, known, result_);
        if (!schema) return;
        const SourceTable& table = catalog_.tables.at(id);
        if (schema->inserts_only &&
            (options_.keyless != KeylessPolicy::insert_only || leaves_without_identity(table, catalog_).empty())) {
            result_.warnings.push_back(Problem::warning(
                fmt::format("table {} is captured insert-only: its updates and deletes are not copied",
                            schema->name.display()),
                "To copy them too, give it a key, run once with --exclude, drop it at the target, and run again."));
        }
        if (known.needs_copy) {
            if (auto obstacle = obstacle_to_copy(table, catalog_)) suspend(id, *obstacle, result_);
        }
        if (!publications_.may_include(table, *schema)) {
            suspend(id,
                    {fmt::format("table {} is not wholly in the publication, and role {} may not add to it",
                                 schema->name.display(), quote(catalog_.role)),
                     "Have the owner run:", join(publications_.additions_for(table, *schema), " ")},
                    result_);
        }
        publications_.include(table, *schema);
        result_.tables.push_back(schema);
    }

    void refuse_unpublished(const TableName& name) {
        result_.refusals.push_back(
            {fmt::format("table {} is not in publication {}", name.display(), catalog_.changes.name),
             "Add it in a migration:",
             fmt::format("ALTER PUBLICATION {} ADD TABLE {};", quote(catalog_.changes.name), quote(name))});
    }

    void review_signal_table() {
        if (!options_.signal_table) return;
        const auto found = std::ranges::find_if(
            catalog_.tables, [&](const auto& each) { return is_signal_table(each.second.root().name, options_); });
        const SourceTable* table = found != catalog_.tables.end() ? &found->second : nullptr;
        if (table == nullptr || !table->root().holds_rows() || table->root().attributes.size() != 3 ||
            obstacle_to_capture(*table) || !leaves_without_identity(*table, catalog_).empty()) {
            result_.refusals.push_back(
                {fmt::format("signal table {} is missing, or is not a plain table of three columns with a primary key",
                             options_.signal_table->text()),
                 "Create it:",
                 fmt::format("CREATE TABLE {} (id text PRIMARY KEY, type text NOT NULL, data text);",
                             options_.signal_table->text())});
        } else if (is_left_unpublished(*table)) {
            refuse_unpublished(table->root().name);
        } else {
            publications_.include(*table, schema_of(*table, catalog_, false));
            result_.signal_table = table->root().oid;
        }
    }

    void review_new(const ListedRelation& listed) {
        const std::string name = listed.name.display();
        const auto found = catalog_.tables.find(TableId{listed.oid});
        if (!catalog_.manages_publication && !catalog_.by_triggers && !catalog_.changes.members.contains(listed.oid)) {
            if (options_.tables.names_outright(listed.name, default_schema)) refuse_unpublished(listed.name);
        } else if (listed.is_partition || listed.kind == 'v') {
            if (!options_.tables.names_outright(listed.name, default_schema)) return;
            leave_out(listed, {fmt::format("{} is a {}", name, listed.is_partition ? "partition" : "view"),
                               "Name the table that it belongs to or reads from."});
        } else if (listed.kind == 'm' || listed.kind == 'f') {
            leave_out(listed, {fmt::format("{} is a {}, whose changes cannot be followed", name,
                                           listed.kind == 'm' ? "materialized view" : "foreign table"),
                               "Leave it out with --exclude."});
        } else if (found != catalog_.tables.end()) {
            if (auto obstacle = obstacle_to_capture(found->second)) {
                leave_out(listed, *std::move(obstacle));
            } else {
                admit(found->second);
            }
        }
    }

    void leave_out(const ListedRelation& listed, Problem why) {
        const bool asked_for = options_.tables.names_outright(listed.name, default_schema);
        if (!asked_for) why.severity = Problem::Severity::warning;
        (asked_for ? result_.refusals : result_.warnings).push_back(std::move(why));
    }

    // Has just the columns that were concealed while the table was a partition of another.
    [[nodiscard]] TableSchema concealed_as_partition(const SourceTable& table) const {
        TableSchema inherited;
        for (const auto& [id, known] : state_.tables) {
            if (known.schema->concealed.empty() || !catalog_.tables.contains(id)) continue;
            const Note note = Note::decode(known.note);
            if (!note.relations.contains(table.root().oid) && !note.former_partitions.contains(table.root().oid))
                continue;
            for (const Attribute& attribute : catalog_.tables.at(id).root().attributes) {
                const auto rule =
                    std::ranges::find(known.schema->concealed, ColumnId{attribute.number}, &ConcealedColumn::id);
                const Attribute* its = table.root().find(attribute.name);
                if (rule != known.schema->concealed.end() && its != nullptr)
                    inherited.concealed.push_back({ColumnId{its->number}, rule->rule, rule->mask});
            }
        }
        return inherited;
    }

    void admit(const SourceTable& table) {
        const std::vector<const Relation*> lacking = leaves_without_identity(table, catalog_);
        const KeylessPolicy policy = options_.keyless;
        if (!lacking.empty() && policy == KeylessPolicy::skip) {
            result_.warnings.push_back(Problem::warning(
                fmt::format("table {} has no replica identity, and is skipped", table.root().name.display())));
            return;
        }
        const TableSchema inherited = concealed_as_partition(table);
        mark::TableDefined defined =
            define(table, catalog_, !lacking.empty() && policy == KeylessPolicy::insert_only, &inherited);
        if (const Column* column = concealed_key_column(*defined.schema)) {
            result_.refusals.push_back(
                {fmt::format("column {} is in the key of table {}, so it cannot be masked or excluded",
                             quote(column->name), defined.schema->name.display()),
                 "Take it out of mask and exclude_columns, or leave the table out with --exclude."});
            return;
        }
        const auto obstacle = obstacle_to_copy(table, catalog_);
        if (obstacle) result_.refusals.push_back(*obstacle);
        if (!defined.schema->inserts_only && !give_identity(table, lacking, !obstacle)) return;
        result_.tables.push_back(defined.schema);
        const bool ours_to_publish = publications_.may_include(table, *defined.schema);
        // A table that cannot be copied is published only by its owner's script, along with the grants.
        if (!obstacle || !ours_to_publish) publications_.include(table, *defined.schema);
        if (!obstacle && ours_to_publish) result_.admissions.emplace_back(std::move(defined));
    }

    // False if the table stays without one.
    bool give_identity(const SourceTable& table, const std::vector<const Relation*>& lacking, bool copyable) {
        if (lacking.empty()) return true;
        std::vector<std::string> fixes;
        for (const Relation* leaf : lacking) {
            if (auto fix = identity_fix(table, *leaf, catalog_)) fixes.push_back(*std::move(fix));
        }
        if (fixes.size() < lacking.size()) {
            result_.refusals.push_back(
                {fmt::format(
                     "table {} has a virtual generated column and no usable key, so publishing it would make its "
                     "updates and deletes fail",
                     table.root().name.display()),
                 "Give it a primary key and the default replica identity, or pass --keyless skip or insert-only."});
            return false;
        }
        if (options_.keyless == KeylessPolicy::full && std::ranges::all_of(lacking, &Relation::owned)) {
            if (copyable) result_.statements.append_range(fixes);
            return true;
        }
        keyless_names_.push_back(table.root().name.display());
        keyless_fixes_.append_range(fixes);
        const TableSchema schema = schema_of(table, catalog_, false);
        if (!publications_.may_include(table, schema))
            keyless_fixes_.append_range(publications_.additions_for(table, schema));
        return false;
    }

    void refuse_keyless() {
        if (keyless_names_.empty()) return;
        result_.refusals.push_back(
            {fmt::format("{} no replica identity, so {}: {}",
                         keyless_names_.size() == 1 ? "a table has" : "these tables have",
                         catalog_.by_triggers ? "a target could find a row only by all its values"
                                              : "publishing would make the application's updates and deletes fail",
                         join(keyless_names_)),
             "Add a primary key, or pass --keyless skip, insert-only or full, or as the owner run:",
             join(keyless_fixes_, " ")});
    }

    void check_patterns() {
        for (const TablePattern& pattern : options_.tables.include) {
            const auto matches = [&](const TableName& name) { return pattern.matches(name, default_schema); };
            if (std::ranges::any_of(catalog_.listed, matches, &ListedRelation::name) ||
                std::ranges::any_of(state_.tables, [&](const auto& known) {
                    return matches(known.second.schema->name) || matches(admitted_as(known.second));
                })) {
                continue;
            }
            std::vector<std::string> names;
            names.reserve(catalog_.listed.size());
            for (const ListedRelation& listed : catalog_.listed) {
                names.push_back(pattern.has_schema() ? listed.name.display() : listed.name.table);
            }
            std::string remedy = "Check its spelling, schema and quotes: a name without a schema is in public.";
            if (const auto near = nearest(pattern.text(), names)) {
                const auto index = static_cast<std::size_t>(std::ranges::find(names, *near) - names.begin());
                remedy = fmt::format("Did you mean {}?", catalog_.listed[index].name.display());
            }
            Problem problem{fmt::format("no table matches {} in database {}", pattern.text(), catalog_.database),
                            remedy};
            if (pattern.is_expression()) problem.severity = Problem::Severity::warning;
            (problem.is_warning() ? result_.warnings : result_.refusals).push_back(std::move(problem));
        }
        for (const TablePattern& pattern : options_.tables.exclude) {
            const auto matches = [&](const TableName& name) { return pattern.matches(name, default_schema); };
            if (!pattern.is_exact() || std::ranges::any_of(catalog_.listed, matches, &ListedRelation::name)) continue;
            result_.warnings.push_back(
                Problem::warning(fmt::format("no table is named {}, so it excludes nothing", pattern.text()),
                                 "Check its spelling, schema and quotes."));
        }
        if (result_.tables.empty() && result_.warnings.empty() && result_.refusals.empty() && result_.stops.empty() &&
            keyless_names_.empty()) {
            result_.warnings.push_back(
                Problem::warning(fmt::format("database {} has no table to capture yet", catalog_.database),
                                 "Check that the address names the right database."));
        }
    }

    void check_concealment() {
        for (const ColumnPattern& pattern : options_.concealment.excluded) check_conceals(pattern);
        for (const Concealment::Masked& masked : options_.concealment.masked) check_conceals(masked.columns);
    }

    // With a slip in its name, a column would go out in the clear.
    void check_conceals(const ColumnPattern& pattern) {
        std::vector<std::string> names;
        for (const ListedRelation& listed : catalog_.listed) {
            if (!pattern.tables().matches(listed.name, default_schema)) continue;
            const auto read = catalog_.tables.find(TableId{listed.oid});
            if (read == catalog_.tables.end() && pattern.is_exact() && !listed.is_partition) return;
            if (read == catalog_.tables.end()) continue;
            for (const Attribute& attribute : read->second.root().attributes) {
                if (pattern.matches(attribute.name)) return;
                names.push_back(pattern.tables().text() + "." + attribute.name);
            }
        }
        for (const auto& [id, known] : state_.tables) {
            if (std::ranges::contains(known.schema->concealed, pattern.text(), &ConcealedColumn::rule)) return;
        }
        const std::optional<std::string> near = nearest(pattern.text(), names);
        Problem problem{fmt::format("no column matches {}, which is to be masked or excluded", pattern.text()),
                        near ? fmt::format("Did you mean {}?", *near) : "Check its spelling, schema and quotes."};
        const bool is_a_slip = pattern.is_exact() || (near && pattern.names_its_column());
        if (!is_a_slip) problem.severity = Problem::Severity::warning;
        (is_a_slip ? result_.refusals : result_.warnings).push_back(std::move(problem));
    }

    void halt(const Problem& why) {
        result_.stops.insert(result_.stops.begin(), why);
        result_.halt = why.error();
    }

    bool check_foreign_publication() {
        const Publication& publication = catalog_.changes;
        if (!publication.exists) {
            halt({fmt::format("publication {} does not exist in database {}", publication.name, catalog_.database),
                  "Check its name, or create it in a migration."});
        } else if (!publication.sends_all_rows) {
            halt({fmt::format("publication {} leaves out inserts, updates or deletes, so no copy would stay right",
                              publication.name),
                  "Change it in a migration:",
                  fmt::format("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');",
                              quote(publication.name))});
        }
        return !result_.halt;
    }

    // Managing it would take from it the tables that someone else reads through it.
    void check_first_use(const Publication& publication) {
        if (options_.publication.empty() || !state_.tables.empty()) return;
        std::set<Oid> selected;
        for (const auto& [id, table] : catalog_.tables) {
            for (const Relation& relation : table.relations) selected.insert(relation.oid);
        }
        for (const auto& [oid, member] : publication.members) {
            if (selected.contains(oid)) continue;
            halt({fmt::format("publication {} has table {}, which is not selected and would be taken out of it",
                              publication.name, member.name.display()),
                  "Pass --unmanaged-publication (manage: false), or name another publication."});
            return;
        }
    }

    void check_publication(const Publication& publication, bool inserts_only) {
        const bool in_use =
            !state_.position.encoded.empty() && std::ranges::any_of(state_.tables, [&](const auto& known) {
                return known.second.in_log && (!inserts_only || known.second.schema->inserts_only);
            });
        const std::string wanted = publication_options(catalog_.version, inserts_only);
        if (!publication.exists && in_use) {
            const std::string message =
                fmt::format("publication {} was dropped, so changes since then are lost to the slot", publication.name);
            const std::string remedy = "Run with --on-gap recopy, which copies every table again.";
            result_.stops.clear();
            if (!options_.recopies_after_gap) result_.stops.push_back({message, remedy});
            result_.halt = {ErrorKind::needs_person, message, remedy, error_code::history_gap};
        } else if (publication.exists && publication.options != wanted) {
            halt({fmt::format("publication {} has other options than tailrace needs ({})", publication.name,
                              publication.options),
                  "If it is someone else's, choose another --name. Otherwise run this, after which its tables are "
                  "copied again:",
                  fmt::format("ALTER PUBLICATION {} SET ({});", quote(publication.name), wanted)});
        }
    }

    const Catalog& catalog_;
    const CaptureState& state_;
    const SourceOptions& options_;
    PublicationPlan publications_;
    std::set<TableId> followed_;
    std::vector<std::string> keyless_names_;
    std::vector<std::string> keyless_fixes_;
    Review result_;
};

}  // namespace

bool is_of_interest(const ListedRelation& relation, const CaptureState& state, const SourceOptions& options) {
    return state.find(TableId{relation.oid}) != nullptr || is_selected(relation, options) ||
           is_signal_table(relation.name, options);
}

Review review(const Catalog& catalog, const CaptureState& state, const SourceOptions& options) {
    return Reviewer{catalog, state, options}.run();
}

Review review_table(const Catalog& catalog, const CapturedTable& known) {
    Review result;
    follow(catalog, known, result);
    return result;
}

}  // namespace tailrace::postgres
