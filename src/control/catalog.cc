#include "control/catalog.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <span>

#include "base/file.h"
#include "base/text.h"
#include "control/common_catalog.h"
#include "control/data_directory.h"

namespace tailrace {
namespace {

// Many sources may start at once, and SQLite's waiters do not take turns.
constexpr int busy_timeout_ms = 60'000;

// Each leads from the format of its index to the next. A source's properties have an empty sink.
constexpr std::array migrations{R"(
CREATE TABLE sources (name TEXT PRIMARY KEY, address TEXT NOT NULL, label TEXT NOT NULL, log_id TEXT NOT NULL,
                      identity TEXT NOT NULL) STRICT;
CREATE TABLE sinks (name TEXT PRIMARY KEY, source TEXT NOT NULL, address TEXT NOT NULL, label TEXT NOT NULL,
                    durable_offset INTEGER NOT NULL) STRICT;
PRAGMA user_version = 1)",
                                R"(
ALTER TABLE sinks RENAME TO old_sinks;
CREATE TABLE sinks (name TEXT NOT NULL, source TEXT NOT NULL, address TEXT NOT NULL, label TEXT NOT NULL,
                    durable_offset INTEGER NOT NULL, PRIMARY KEY (name, source)) STRICT;
INSERT INTO sinks SELECT * FROM old_sinks;
DROP TABLE old_sinks;
CREATE TABLE IF NOT EXISTS properties (source TEXT NOT NULL, sink TEXT NOT NULL, key TEXT NOT NULL,
                                       value TEXT NOT NULL, PRIMARY KEY (source, sink, key)) STRICT;
PRAGMA user_version = 2)"};

constexpr int catalog_format = migrations.size();
constexpr std::string_view setting_prefix = "setting.";
constexpr std::string_view paused_table_prefix = "paused_table.";

Settings to_properties(const Definition& definition, bool paused) {
    Settings properties;
    if (definition.origin != Definition::Origin::unknown) {
        properties["origin"] = definition.origin == Definition::Origin::file ? "file" : "command line";
    }
    for (const auto& [key, value] : definition.settings) properties[std::string{setting_prefix} + key] = value;
    if (paused) properties["paused"];
    return properties;
}

Definition to_definition(const std::string& address, const Settings& properties) {
    Definition definition{address, {}, Definition::Origin::unknown};
    for (const auto& [key, value] : properties) {
        if (key == "origin")
            definition.origin = value == "file" ? Definition::Origin::file : Definition::Origin::command_line;
        if (key.starts_with(setting_prefix)) definition.settings[key.substr(setting_prefix.size())] = value;
    }
    return definition;
}

// Addresses may hold passwords, so the file is made here, private. SQLite gives its journal the same mode.
void make_privately(const std::filesystem::path& path) {
    // One that exists is not opened, since closing it would release the locks of this process's other connections.
    static std::mutex making;
    const std::scoped_lock lock{making};
    if (!real_file_system().size_of(path)) real_file_system().open_to_write(path);
}

}  // namespace

Catalog::Catalog(std::filesystem::path path, Access access)
    : path_(std::move(path)), database_(nullptr, &sqlite3_close) {
    if (CommonCatalog::at(path_)) return;
    if (access == Access::write) make_privately(path_);
    if (!real_file_system().size_of(path_)) return;
    // Even a reader may have to roll back the journal of a writer that was killed.
    sqlite3* opened = nullptr;
    const int status =
        sqlite3_open_v2(std::filesystem::absolute(path_).c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
    database_.reset(opened);
    if (status != SQLITE_OK) fail();
    sqlite3_busy_timeout(opened, busy_timeout_ms);
    const int format = stored_format();
    if (format > catalog_format) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("{} has format {}: the data directory was written by a newer tailrace", path_.string(), format),
            "Upgrade tailrace, or give another --data."};
    }
    if (access == Access::write) run("PRAGMA synchronous = EXTRA");
    if (access == Access::write) run("PRAGMA secure_delete = ON");
    if (access == Access::write && format < catalog_format) migrate();
    if (access == Access::read && format == 0) database_.reset();
    if (access == Access::read && format == 1) has_properties_ = false;
}

int Catalog::stored_format() const { return parse_number<int>(run("PRAGMA user_version").at(0).at(0)).value_or(0); }

void Catalog::migrate() {
    atomically("BEGIN IMMEDIATE", [&] {
        // Asked again under the lock, since another connection may have got there first.
        const auto from = static_cast<std::size_t>(std::clamp(stored_format(), 0, catalog_format));
        for (const char* script : std::span{migrations}.subspan(from)) {
            if (sqlite3_exec(database_.get(), script, nullptr, nullptr, nullptr) != SQLITE_OK) fail();
        }
    });
}

std::vector<SourceRecord> Catalog::sources() const {
    std::vector<SourceRecord> sources;
    if (const auto common = CommonCatalog::at(path_)) return common->sources();
    atomically("BEGIN", [&] {
        for (const Row& row : run("SELECT name, address, label, log_id, identity FROM sources ORDER BY name")) {
            const Settings more = properties(row[0], "");
            sources.push_back(
                {row[0], to_definition(row[1], more), row[2], {{row[3]}, row[4]}, more.contains("paused")});
            sources.back().feed.source_name = row[0];
            sources.back().feed.folder = DataDirectory{path_.parent_path()}.source(row[0]);
        }
    });
    return sources;
}

std::vector<SinkRecord> Catalog::sinks() const {
    const auto common = CommonCatalog::at(path_);
    return common ? common->sinks() : sinks_where("?1 = ?1", {});
}

std::vector<SinkRecord> Catalog::sinks_where(std::string_view condition, const std::string& operand) const {
    const std::string query =
        fmt::format("SELECT name, source, address, label, durable_offset FROM sinks WHERE {} ORDER BY 1, 2", condition);
    std::vector<SinkRecord> sinks;
    atomically("BEGIN", [&] {
        for (const Row& row : run(query.c_str(), {operand})) {
            const Settings more = properties(row[1], row[0]);
            SinkRecord& sink = sinks.emplace_back(row[0], row[1], to_definition(row[2], more), row[3],
                                                  Offset{parse_number<std::uint64_t>(row[4]).value_or(0)});
            sink.paused = more.contains("paused");
            sink.detached = more.contains("detached");
            sink.absent = more.contains("absent");
            for (const auto& [key, value] : more) {
                if (!key.starts_with(paused_table_prefix)) continue;
                const auto table = parse_number<std::uint64_t>(key.substr(paused_table_prefix.size()));
                if (table) sink.paused_tables.insert(TableId{*table});
            }
        }
    });
    return sinks;
}

std::optional<SourceRecord> Catalog::source(const std::string& name) const {
    if (const auto common = CommonCatalog::at(path_)) return common->entry(name).source;
    for (SourceRecord& source : sources()) {
        if (source.name == name) return std::move(source);
    }
    return std::nullopt;
}

std::vector<SinkRecord> Catalog::sinks_of(const std::string& source) const {
    const auto common = CommonCatalog::at(path_);
    return common ? common->sinks_of(source) : sinks_where("source = ?1", source);
}

void Catalog::put(const SourceRecord& source) {
    if (const auto common = CommonCatalog::at(path_)) {
        common->edit(source.name, [&](CommonCatalog::Entry& entry) { entry.source = source; });
        return;
    }
    atomically("BEGIN IMMEDIATE", [&] {
        run("REPLACE INTO sources VALUES (?, ?, ?, ?, ?)", {source.name, source.definition.secret_address, source.label,
                                                            source.feed.log.hex, source.feed.source_identity});
        put_properties(source.name, "", to_properties(source.definition, source.paused));
    });
}

void Catalog::put(const SinkRecord& sink) {
    if (const auto common = CommonCatalog::at(path_)) {
        common->edit(sink.source, [&](CommonCatalog::Entry& entry) { entry.sinks[sink.name] = sink; });
        return;
    }
    Settings more = to_properties(sink.definition, sink.paused);
    if (sink.detached) more["detached"];
    if (sink.absent) more["absent"];
    for (const TableId table : sink.paused_tables)
        more[fmt::format("{}{}", paused_table_prefix, std::to_underlying(table))];
    atomically("BEGIN IMMEDIATE", [&] {
        run("REPLACE INTO sinks VALUES (?, ?, ?, ?, ?)",
            {sink.name, sink.source, sink.definition.secret_address, sink.label,
             std::to_string(std::to_underlying(sink.durable_offset))});
        put_properties(sink.source, sink.name, more);
    });
}

void Catalog::put_offsets(const std::vector<SinkRecord>& sinks) {
    if (const auto common = CommonCatalog::at(path_)) {
        common->put_offsets(sinks);
        return;
    }
    if (sinks.empty()) return;
    atomically("BEGIN IMMEDIATE", [&] {
        for (const SinkRecord& sink : sinks) {
            run("UPDATE sinks SET durable_offset = ? WHERE source = ? AND name = ?",
                {std::to_string(std::to_underlying(sink.durable_offset)), sink.source, sink.name});
        }
    });
}

void Catalog::remove(const std::string& source) {
    if (const auto common = CommonCatalog::at(path_)) {
        common->edit(source, [](CommonCatalog::Entry& entry) { entry = {}; });
        return;
    }
    atomically("BEGIN IMMEDIATE", [&] {
        run("DELETE FROM properties WHERE source = ?", {source});
        run("DELETE FROM sinks WHERE source = ?", {source});
        run("DELETE FROM sources WHERE name = ?", {source});
    });
}

void Catalog::remove(const SinkRecord& sink) {
    if (const auto common = CommonCatalog::at(path_)) {
        common->edit(sink.source, [&](CommonCatalog::Entry& entry) { entry.sinks.erase(sink.name); });
        return;
    }
    atomically("BEGIN IMMEDIATE", [&] {
        put_properties(sink.source, sink.name, {});
        run("DELETE FROM sinks WHERE source = ? AND name = ?", {sink.source, sink.name});
    });
}

Settings Catalog::properties(const std::string& source, const std::string& sink) const {
    Settings found;
    if (!has_properties_) return found;
    for (const Row& row : run("SELECT key, value FROM properties WHERE source = ? AND sink = ?", {source, sink})) {
        found[row[0]] = row[1];
    }
    return found;
}

void Catalog::put_properties(const std::string& source, const std::string& sink, const Settings& properties) {
    run("DELETE FROM properties WHERE source = ? AND sink = ?", {source, sink});
    for (const auto& [key, value] : properties)
        run("INSERT INTO properties VALUES (?, ?, ?, ?)", {source, sink, key, value});
}

void Catalog::atomically(const char* begin, const std::function<void()>& work) const {
    run(begin);
    try {
        work();
        run("COMMIT");
    } catch (...) {
        sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
        throw;
    }
}

std::vector<Catalog::Row> Catalog::run(const char* sql, std::initializer_list<std::string> parameters) const {
    if (!database_) return {};
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(database_.get(), sql, -1, &prepared, nullptr) != SQLITE_OK) fail();
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement{prepared, &sqlite3_finalize};
    for (int index = 0; const std::string& parameter : parameters) {
        if (sqlite3_bind_text(prepared, ++index, parameter.c_str(), -1, nullptr) != SQLITE_OK) fail();
    }
    std::vector<Row> rows;
    int status = sqlite3_step(prepared);
    for (; status == SQLITE_ROW; status = sqlite3_step(prepared)) {
        Row& row = rows.emplace_back();
        for (int column = 0; column < sqlite3_column_count(prepared); ++column) {
            const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(prepared, column));
            row.emplace_back(text != nullptr ? text : "");
        }
    }
    if (status != SQLITE_DONE) fail();
    return rows;
}

void Catalog::fail() const {
    const int code = sqlite3_errcode(database_.get());
    if (code == SQLITE_FULL) throw file_error("write", path_, ENOSPC);
    if (const int cause = sqlite3_system_errno(database_.get());
        cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)) {
        throw file_error("use", path_, cause);
    }
    throw Error{ErrorKind::needs_person,
                fmt::format("cannot use {}: {}", path_.string(), sqlite3_errmsg(database_.get())),
                "Check its permissions. If it is damaged, delete it and run the same sync again: it holds only "
                "names, addresses, options and what is paused."};
}

}  // namespace tailrace
