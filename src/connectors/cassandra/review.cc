#include "connectors/cassandra/review.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "connectors/cassandra/table.h"
#include "pipeline/source_checks.h"

namespace tailrace::cassandra {
namespace {

constexpr std::size_t generation_digits = 12;

// Key columns are matched by place, since only they can be renamed.
Note carried_over(Layout layout, const Note* known) {
    Note note{std::move(layout), known != nullptr ? known->generation : random_hex(generation_digits),
              known != nullptr ? known->last_column : 0};
    for (std::size_t i = 0; i < note.layout.fields.size(); ++i) {
        Field& field = note.layout.fields[i];
        const Field* before = known == nullptr             ? nullptr
                              : i < note.layout.key_fields ? &known->layout.fields.at(i)
                                                           : known->layout.find(field.name);
        field.id = before != nullptr && before->role == field.role ? before->id : ColumnId{++note.last_column};
    }
    std::ranges::sort(note.layout.fields, {}, &Field::id);
    return note;
}

std::string why_cells_are_outdated(const Layout& before, const Layout& now) {
    if (before.dropped != now.dropped) return "a column was dropped";
    for (const Field& field : before.fields) {
        const auto found = std::ranges::find(now.fields, field.id, &Field::id);
        if (found == now.fields.end() || found->cql_type != field.cql_type) return "a column was dropped";
    }
    for (const auto& [name, fields] : before.user_types) {
        if (const auto found = now.user_types.find(name); found == now.user_types.end() || found->second != fields)
            return fmt::format("type {} was altered", quote(name));
    }
    return {};
}

class TableReviewer {
public:
    TableReviewer(const CaptureState& state, const Address& address, const SourceOptions& options, Review& result)
        : state_(state), address_(address), options_(options), result_(result) {}

    void review(const CatalogTable& table) {
        const TableName name{address_.keyspace, table.layout.name};
        const TableId id = id_of(table.layout);
        const CapturedTable* known = state_.find(id);
        if (!options_.tables.selects(name, address_.keyspace)) {
            if (known != nullptr) result_.removed.push_back(id);
            return;
        }
        // One that has taken a dropped table's name waits until that has left the log.
        const auto has_name = [&](const CapturedTable& each) { return each.schema->name == name; };
        if (known == nullptr && std::ranges::any_of(state_.tables | std::views::values, has_name)) return;
        if (const std::optional<Problem> problem = admit(table, name, known)) {
            if (known != nullptr) {
                result_.suspended[id] = *problem;
            } else {
                result_.refusals.push_back(*problem);
            }
        }
    }

private:
    std::optional<Problem> admit(const CatalogTable& table, const TableName& name, const CapturedTable* known) {
        if (table.unreadable) return Problem::from(table.unreadable->within("table " + name.display()));
        if (!table.has_cdc) {
            return Problem{fmt::format("table {} does not have CDC turned on", name.display()),
                           "Leave it out with --exclude, or run:",
                           fmt::format("ALTER TABLE {}.{} WITH cdc = true;", quote(name.schema), quote(name.table))};
        }
        const std::optional<Note> before = known != nullptr ? std::optional{Note::decode(known->note)} : std::nullopt;
        const TableSchema* logged = known != nullptr ? known->schema.get() : nullptr;
        Review::Captured captured{.note = carried_over(table.layout, before ? &*before : nullptr)};
        captured.schema = schema_of(captured.note.layout, address_.keyspace, options_.concealment, logged);
        if (auto problem = concealment_problem(logged, captured.schema, table.layout)) return problem;
        if (before && logged != nullptr) {
            captured.why_stale = logged->concealed != captured.schema.concealed
                                     ? "its masks or excluded columns have changed"
                                     : why_cells_are_outdated(before->layout, captured.note.layout);
        }
        if (!captured.why_stale.empty()) captured.note.generation = random_hex(generation_digits);
        if (table.has_server_masks) {
            result_.warnings.push_back(Problem::warning(
                fmt::format("table {} has masked columns, which a role without UNMASK would copy masked",
                            name.display()),
                "Grant the role UNMASK on it, if it has not."));
        }
        result_.tables.push_back(std::move(captured));
        return std::nullopt;
    }

    [[nodiscard]] std::optional<Problem> concealment_problem(const TableSchema* logged, const TableSchema& schema,
                                                             const Layout& layout) const {
        if (auto problem = concealed_key_problem(schema, &quote)) return problem;
        for (const ColumnPattern& pattern : concealing_patterns(options_.concealment)) {
            const auto is_named = [&](const Field& field) { return pattern.matches(field.name); };
            if (logged == nullptr && pattern.is_exact() && pattern.tables().matches(schema.name, address_.keyspace) &&
                std::ranges::none_of(layout.fields, is_named)) {
                return Problem{fmt::format("{} is to be masked or excluded, and table {} has no such column",
                                           pattern.text(), schema.name.display()),
                               "Check its spelling."};
            }
        }
        return unmasking_problem(logged, schema, options_.concealment, &quote);
    }

    const CaptureState& state_;
    const Address& address_;
    const SourceOptions& options_;
    Review& result_;
};

Problems review_folder(const std::filesystem::path& folder, const NodeSettings& settings) {
    std::error_code failure;
    if (std::filesystem::equivalent(folder, settings.commit_log_folder, failure)) {
        return {{fmt::format("{} is the node's own commit log", folder.string()),
                 "Give the folder that cdc_raw_directory in cassandra.yaml names."}};
    }
    try {
        const bool is_empty = list_segments(folder).segments.empty();
        if (::access(folder.c_str(), W_OK) != 0) {
            return {{fmt::format("segments cannot be deleted from {}, so it would fill", folder.string()),
                     "Run as Cassandra's user, or give this one the right to write there."}};
        }
        if (!is_empty) return {};
        return {Problem::warning(fmt::format("{} has no segment", folder.string()),
                                 "Check that it is what cdc_raw_directory in cassandra.yaml names.")};
    } catch (const Error& error) {
        return {Problem::from(error)};
    }
}

}  // namespace

Review review(const Keyspace& keyspace, const CaptureState& state, const Address& address,
              const SourceOptions& options) {
    Review result;
    TableReviewer reviewer{state, address, options, result};
    std::vector<const CatalogTable*> by_name;
    by_name.reserve(keyspace.tables.size());
    for (const CatalogTable& table : keyspace.tables | std::views::values) by_name.push_back(&table);
    std::ranges::sort(by_name, {}, [](const CatalogTable* table) { return std::string_view{table->layout.name}; });
    for (const CatalogTable* table : by_name) reviewer.review(*table);
    std::set<TableId> present;
    for (const CatalogTable* table : by_name) present.insert(id_of(table->layout));
    for (const TableId id : state.tables | std::views::keys) {
        if (!present.contains(id)) result.dropped.push_back(id);
    }
    for (const TablePattern& pattern : options.tables.include) {
        const auto is_named = [&](const CatalogTable* table) {
            return pattern.matches({address.keyspace, table->layout.name}, address.keyspace);
        };
        if (state.first_copy_done || std::ranges::any_of(by_name, is_named)) continue;
        result.refusals.push_back({fmt::format("keyspace {} has no table {}", address.keyspace, pattern.text()),
                                   "Check its spelling.",
                                   {},
                                   pattern.is_exact() ? Problem::Severity::blocking : Problem::Severity::warning});
    }
    return result;
}

Problems review_cluster(const Cluster& cluster, const NodeSettings& settings, const Keyspace& keyspace,
                        const Address& address) {
    Problems found;
    if (!cluster.release.starts_with("4.1.") && !cluster.release.starts_with("5.0."))
        found.push_back({fmt::format("the node runs Cassandra {}", cluster.release), "Use 4.1 or 5.0."});
    if (!settings.has_cdc)
        found.push_back(
            {"the node does not have CDC turned on", "Set cdc_enabled: true in each node's cassandra.yaml."});
    if (!settings.are_known) {
        found.push_back(
            Problem::warning("the node's settings cannot be read, so Cassandra's defaults are assumed",
                             "Run:", fmt::format("GRANT SELECT ON system_views.settings TO {};", quote(address.user))));
    }
    if (!keyspace.is_durable) {
        found.push_back(
            {fmt::format("writes to keyspace {} do not go through the commit log", address.keyspace),
             "Run:", fmt::format("ALTER KEYSPACE {} WITH durable_writes = true;", quote(address.keyspace))});
    }
    for (const std::filesystem::path& folder : address.folders) found.append_range(review_folder(folder, settings));
    const std::size_t nodes =
        1 + (keyspace.spans_centers ? cluster.peers.size()
                                    : static_cast<std::size_t>(std::ranges::count(cluster.peers, cluster.data_center)));
    if (const std::size_t read = address.folders.size() + address.agents; read < nodes) {
        const bool misses_rows = read + keyspace.replicas <= nodes;
        found.push_back(
            {fmt::format(
                 "the commit logs of {} of {} are read, so {}", read, counted(nodes, "node"),
                 misses_rows
                     ? "some rows are on none of them"
                     : "a write that those miss comes only with a hint or a repair, and the others' cdc_raw fills"),
             "Give each node's folder in cdc_dir, or run `tailrace agent` there and count it in agents.",
             {},
             misses_rows ? Problem::Severity::blocking : Problem::Severity::warning});
    }
    return found;
}

}  // namespace tailrace::cassandra
