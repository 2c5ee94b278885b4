#include "control/catalog.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <cerrno>

#include "base/file.h"
#include "base/text.h"

namespace tailrace {
namespace {

constexpr int catalog_format = 1;
constexpr int busy_timeout_ms = 5000;

constexpr const char* create_tables = R"(
BEGIN;
CREATE TABLE sources (name TEXT PRIMARY KEY, address TEXT NOT NULL, label TEXT NOT NULL, log_id TEXT NOT NULL,
                      identity TEXT NOT NULL) STRICT;
CREATE TABLE sinks (name TEXT PRIMARY KEY, source TEXT NOT NULL, address TEXT NOT NULL, label TEXT NOT NULL,
                    durable_offset INTEGER NOT NULL) STRICT;
PRAGMA user_version = 1;
COMMIT)";

}  // namespace

Catalog::Catalog(std::filesystem::path path, Access access)
    : path_(std::move(path)), database_(nullptr, &sqlite3_close) {
    // Addresses may hold passwords, so the file is made here, private. SQLite gives its journal the same mode.
    if (access == Access::write) real_file_system().open_to_write(path_);
    if (!real_file_system().size_of(path_)) return;
    // Even a reader may have to roll back the journal of a writer that was killed.
    sqlite3* opened = nullptr;
    const int status =
        sqlite3_open_v2(std::filesystem::absolute(path_).c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
    database_.reset(opened);
    if (status != SQLITE_OK) fail();
    sqlite3_busy_timeout(opened, busy_timeout_ms);
    const int format = parse_number<int>(run("PRAGMA user_version").at(0).at(0)).value_or(0);
    if (format > catalog_format) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("{} has format {}: the data directory was written by a newer tailrace", path_.string(), format),
            "Upgrade tailrace, or give another --data."};
    }
    if (access == Access::write) run("PRAGMA synchronous = EXTRA");
    if (access == Access::write) run("PRAGMA secure_delete = ON");
    if (format > 0) return;
    if (access == Access::read) {
        database_.reset();
    } else if (sqlite3_exec(opened, create_tables, nullptr, nullptr, nullptr) != SQLITE_OK) {
        fail();
    }
}

std::vector<SourceRecord> Catalog::sources() const {
    std::vector<SourceRecord> sources;
    for (const Row& row : run("SELECT name, address, label, log_id, identity FROM sources ORDER BY name")) {
        sources.push_back({row[0], row[1], row[2], {{row[3]}, row[4]}});
    }
    return sources;
}

std::vector<SinkRecord> Catalog::sinks() const {
    std::vector<SinkRecord> sinks;
    for (const Row& row : run("SELECT name, source, address, label, durable_offset FROM sinks ORDER BY name")) {
        sinks.push_back({row[0], row[1], row[2], row[3], Offset{parse_number<std::uint64_t>(row[4]).value_or(0)}});
    }
    return sinks;
}

void Catalog::put(const SourceRecord& source) {
    run("REPLACE INTO sources VALUES (?, ?, ?, ?, ?)",
        {source.name, source.secret_address, source.label, source.feed.log.hex, source.feed.source_identity});
}

void Catalog::put(const SinkRecord& sink) {
    run("REPLACE INTO sinks VALUES (?, ?, ?, ?, ?)", {sink.name, sink.source, sink.secret_address, sink.label,
                                                      std::to_string(std::to_underlying(sink.durable_offset))});
}

void Catalog::remove(const std::string& name) {
    run("DELETE FROM sinks WHERE ? IN (name, source)", {name});
    run("DELETE FROM sources WHERE name = ?", {name});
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
                "Check its permissions. If it is damaged, delete it and run the same sync again: it holds only names "
                "and addresses."};
}

}  // namespace tailrace
