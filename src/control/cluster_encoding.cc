#include "control/cluster_encoding.h"

namespace tailrace::wire {

void put(Encoder& out, const Settings& settings) {
    out.number(settings.size());
    for (const auto& [key, value] : settings) {
        out.string(key);
        out.string(value);
    }
}

Settings take_settings(Decoder& in) {
    Settings settings;
    for (auto left = in.count(); left > 0; --left) {
        const std::string key = in.string();
        settings[key] = in.string();
    }
    return settings;
}

void put(Encoder& out, const Definition& definition) {
    out.string(definition.secret_address);
    put(out, definition.settings);
    out.number(definition.origin);
}

Definition take_definition(Decoder& in) {
    return {in.string(), take_settings(in), in.choice(Definition::Origin::file)};
}

void put(Encoder& out, const std::set<TableId>& tables) {
    out.number(tables.size());
    for (const TableId table : tables) out.number(table);
}

std::set<TableId> take_tables(Decoder& in) {
    std::set<TableId> tables;
    for (auto left = in.count(); left > 0; --left) tables.insert(in.number<TableId>());
    return tables;
}

void put(Encoder& out, const std::optional<Error>& error) {
    out.number(error.has_value());
    if (!error) return;
    out.number(error->kind());
    out.string(error->message());
    out.string(error->remedy());
    out.string(error->code());
}

std::optional<Error> take_error(Decoder& in) {
    if (!in.choice(true)) return std::nullopt;
    return Error{in.choice(ErrorKind::bug), in.string(), in.string(), in.string()};
}

void put(Encoder& out, const Lineage& lineage) {
    out.string(lineage.database);
    out.number(lineage.upstream.size());
    for (const auto& [table, databases] : lineage.upstream) {
        out.number(table);
        out.number(databases.size());
        for (const std::string& database : databases) out.string(database);
    }
}

Lineage take_lineage(Decoder& in) {
    Lineage lineage{in.string()};
    for (auto tables = in.count(); tables > 0; --tables) {
        std::vector<std::string>& databases = lineage.upstream[in.number<TableId>()];
        for (auto left = in.count(); left > 0; --left) databases.push_back(in.string());
    }
    return lineage;
}

void put(Encoder& out, const Progress& progress) {
    out.number(progress.activity);
    put(out, progress.error);
    out.number(progress.tables.size());
    for (const auto& [id, table] : progress.tables) {
        out.number(id);
        out.string(table.name);
        out.number(table.phase);
        out.number(table.rows);
        out.number(table.expected_rows);
    }
    out.number(progress.warnings.size());
    for (const Problem& warning : progress.warnings) {
        out.string(warning.message);
        out.string(warning.remedy);
        out.string(warning.sql);
        out.number(warning.severity);
    }
    out.number(progress.offset);
    out.number(progress.durable_offset);
    out.string(progress.durable_position.encoded);
    out.number(progress.parked_changes);
    out.number(progress.is_owed_copies);
}

Progress take_progress(Decoder& in) {
    Progress progress{in.choice(Activity::detached), take_error(in)};
    for (auto left = in.count(); left > 0; --left) {
        TableProgress& table = progress.tables[in.number<TableId>()];
        table = {in.string(), in.choice(TablePhase::paused), in.number(), in.number()};
    }
    for (auto left = in.count(); left > 0; --left)
        progress.warnings.push_back({in.string(), in.string(), in.string(), in.choice(Problem::Severity::blocking)});
    progress.offset = in.number<Offset>();
    progress.durable_offset = in.number<Offset>();
    progress.durable_position = {in.string()};
    progress.parked_changes = in.number();
    progress.is_owed_copies = in.choice(true);
    return progress;
}

}  // namespace tailrace::wire
