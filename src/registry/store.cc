// A cluster's record is the same database, as one zstd frame. It is worked on in memory, and replaced whole.
#include "registry/store.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "log/common_files.h"
#include "records/avro_schema.h"
#include "registry/registry.h"

namespace tailrace::registry {
namespace {

constexpr int registry_format = 1;
constexpr int busy_milliseconds = 30'000;
constexpr std::size_t longest_subject = 1024;
constexpr std::uint64_t largest_shared_database = std::uint64_t{64} << 20U;

[[noreturn]] void refuse(int code, std::string message) {
    throw Error{ErrorKind::usage, std::move(message), {}, std::to_string(code)};
}

std::unique_ptr<records::AvroSchema> parsed(const std::string& schema) {
    try {
        return std::make_unique<records::AvroSchema>(schema);
    } catch (const Error& error) {
        refuse(42201, error.message());
    }
}

std::int32_t to_number(const std::string& text) { return parse_number<std::int32_t>(text).value_or(0); }

class BuiltIn final : public Registry {
public:
    explicit BuiltIn(const std::filesystem::path& data_directory) : store_(data_directory) {}

    std::int32_t id_of(const std::string& subject, const std::string& schema, bool may_add) override {
        try {
            if (!may_add) store_.catch_up();
            return (may_add ? store_.add(subject, schema) : store_.find(subject, schema)).id;
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::usage) throw;
            throw Error{
                ErrorKind::needs_person,
                fmt::format("the built-in registry refused the schema of subject {}: {}", subject, error.message()),
                std::string(incompatible_remedy) + " `tailrace registry` serves it."};
        }
    }

    std::string schema_of(std::int32_t id) override {
        store_.catch_up();
        return store_.schema(id);
    }

private:
    Store store_;
};

}  // namespace

std::unique_ptr<Registry> open_built_in(const std::filesystem::path& data_directory) {
    return std::make_unique<BuiltIn>(data_directory);
}

Store::Store(const std::filesystem::path& data_directory)
    : path_(data_directory / "registry.db"), is_shared_(common::is_shared(path_)), database_(nullptr, &sqlite3_close) {
    if (is_shared_) {
        catch_up();
        return;
    }
    make_private_directories(data_directory);
    open(path_.c_str());
    sqlite3_busy_timeout(database_.get(), busy_milliseconds);
    run("PRAGMA synchronous = EXTRA");
    if (!has_tables()) atomically([&] { make_tables(); });
}

void Store::open(const char* file) {
    sqlite3* opened = nullptr;
    sqlite3_open(file, &opened);
    database_.reset(opened);
}

bool Store::has_tables() const {
    const int format = to_number(run("PRAGMA user_version")[0][0]);
    if (format > registry_format)
        throw Error{ErrorKind::needs_person, path_.string() + " was written by a newer tailrace", "Upgrade tailrace."};
    return format == registry_format;
}

void Store::make_tables() {
    run("CREATE TABLE IF NOT EXISTS schemas (id INTEGER PRIMARY KEY, identity TEXT UNIQUE NOT NULL, text TEXT NOT "
        "NULL)");
    run("CREATE TABLE IF NOT EXISTS versions (subject TEXT, number INTEGER, id INTEGER NOT NULL, "
        "is_deleted INTEGER NOT NULL, PRIMARY KEY (subject, number))");
    run("CREATE TABLE IF NOT EXISTS levels (subject TEXT PRIMARY KEY, level TEXT NOT NULL)");
    run(fmt::format("PRAGMA user_version = {}", registry_format));
}

void Store::catch_up() {
    if (!is_shared_) return;
    common::catch_up(path_);
    load(common::read(path_));
}

void Store::load(const std::optional<std::string>& record) {
    open(":memory:");
    if (record) {
        const std::uint64_t size = ZSTD_getFrameContentSize(record->data(), record->size());
        std::unique_ptr<void, void (*)(void*)> image{size <= largest_shared_database ? sqlite3_malloc64(size) : nullptr,
                                                     &sqlite3_free};
        const auto length = static_cast<sqlite3_int64>(size);
        if (!image || ZSTD_decompress(image.get(), size, record->data(), record->size()) != size ||
            sqlite3_deserialize(database_.get(), "main", static_cast<unsigned char*>(image.release()), length, length,
                                SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE) != SQLITE_OK) {
            throw Error{ErrorKind::needs_person, "the cluster's built-in registry cannot be read",
                        "If a newer tailrace wrote it, upgrade this one."};
        }
    }
    if (!has_tables()) make_tables();
}

std::string Store::as_record() const {
    sqlite3_int64 length = 0;
    const std::unique_ptr<void, void (*)(void*)> image{sqlite3_serialize(database_.get(), "main", &length, 0),
                                                       &sqlite3_free};
    const auto size = static_cast<std::size_t>(length);
    if (!image || size > largest_shared_database) {
        throw Error{ErrorKind::needs_person,
                    "a cluster's built-in registry holds up to " + human_size(largest_shared_database),
                    "Give the sinks a `registry` of their own."};
    }
    std::string record(ZSTD_compressBound(size), '\0');
    const std::size_t used = ZSTD_compress(record.data(), record.size(), image.get(), size, ZSTD_CLEVEL_DEFAULT);
    check(ZSTD_isError(used) == 0, "zstd cannot compress the registry");
    record.resize(used);
    return record;
}

bool Store::is_within(const Store& other) const {
    return std::ranges::all_of(std::array{"SELECT id, identity FROM schemas",
                                          "SELECT subject, number, id FROM versions", "SELECT * FROM levels"},
                               [&](const char* query) {
                                   const std::set<Row> theirs{std::from_range, other.run(query)};
                                   return std::ranges::all_of(run(query),
                                                              [&](const Row& row) { return theirs.contains(row); });
                               });
}

bool Store::is_empty() const { return run("SELECT 1 FROM schemas UNION ALL SELECT 1 FROM levels LIMIT 1").empty(); }

bool Store::replace_with(const Store& other) {
    bool fits = false;
    common::edit(path_, {}, [&](common::Contents& stored) {
        load(stored);
        fits = is_within(other);
        if (fits) stored = other.as_record();
    });
    catch_up();
    return fits;
}

std::vector<Store::Row> Store::run(const std::string& sql, std::initializer_list<std::string> parameters) const {
    sqlite3_stmt* statement = nullptr;
    int status = sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &statement, nullptr);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner{statement, &sqlite3_finalize};
    for (int place = 0; const std::string& each : parameters)
        sqlite3_bind_text(statement, ++place, each.data(), static_cast<int>(each.size()), SQLITE_STATIC);
    std::vector<Row> rows;
    while (statement != nullptr && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        Row& row = rows.emplace_back(sqlite3_column_count(statement));
        for (int column = 0; std::string& cell : row) {
            if (const auto* text = sqlite3_column_text(statement, column++)) cell = reinterpret_cast<const char*>(text);
        }
    }
    if (status == SQLITE_DONE) return rows;
    throw Error{status == SQLITE_BUSY ? ErrorKind::passing : ErrorKind::needs_person,
                fmt::format("{}: {}", path_.string(), sqlite3_errmsg(database_.get())),
                "Check the disk's space and the file's owner, or restore it from a backup."};
}

void Store::atomically(const std::function<void()>& work) {
    if (is_shared_) {
        common::edit(path_, {}, [&](common::Contents& stored) {
            load(stored);
            work();
            if (sqlite3_total_changes(database_.get()) > 0) stored = as_record();
        });
        return;
    }
    run("BEGIN IMMEDIATE");
    try {
        work();
        run("COMMIT");
    } catch (...) {
        sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
        throw;
    }
}

std::vector<Version> Store::select(const std::string& condition, std::initializer_list<std::string> parameters) const {
    std::vector<Version> found;
    for (const Row& row :
         run("SELECT subject, number, id, text, is_deleted FROM versions JOIN schemas USING (id) WHERE " + condition +
                 " ORDER BY 1, 2",
             parameters))
        found.emplace_back(row[0], to_number(row[1]), to_number(row[2]), row[3], row[4] == "1");
    return found;
}

std::vector<std::string> Store::subjects(bool with_deleted) const {
    std::vector<std::string> names;
    for (Row& row :
         run("SELECT DISTINCT subject FROM versions WHERE is_deleted <= ? ORDER BY 1", {with_deleted ? "1" : "0"}))
        names.push_back(std::move(row[0]));
    return names;
}

std::vector<Version> Store::versions(const std::string& subject, bool with_deleted) const {
    std::vector<Version> found = select("subject = ? AND is_deleted <= ?", {subject, with_deleted ? "1" : "0"});
    if (found.empty()) refuse(40401, fmt::format("Subject '{}' not found.", subject));
    return found;
}

Version Store::version(const std::string& subject, const std::string& which, bool with_deleted) const {
    const bool is_latest = which == "latest" || which == "-1";
    if (!is_latest && to_number(which) < 1) refuse(42202, "A version is a number from 1, or 'latest'.");
    const std::vector<Version> all = versions(subject, with_deleted);
    const auto found = is_latest ? all.end() - 1 : std::ranges::find(all, to_number(which), &Version::number);
    if (found == all.end()) refuse(40402, fmt::format("Version {} not found.", which));
    return *found;
}

Version Store::find(const std::string& subject, const std::string& schema, bool with_deleted) const {
    static_cast<void>(versions(subject, with_deleted));
    const auto found = select("subject = ? AND is_deleted <= ? AND identity = ?",
                              {subject, with_deleted ? "1" : "0", parsed(schema)->identity()});
    if (found.empty()) refuse(40403, "Schema not found.");
    return found.back();
}

std::string Store::schema(std::int32_t id) const {
    const std::vector<Row> rows = run("SELECT text FROM schemas WHERE id = ?", {std::to_string(id)});
    if (rows.empty()) refuse(40403, fmt::format("Schema {} not found.", id));
    return rows[0][0];
}

std::vector<Version> Store::uses_of(std::int32_t id) const {
    static_cast<void>(schema(id));
    return select("id = ? AND NOT is_deleted", {std::to_string(id)});
}

std::vector<std::string> Store::obstacles(const std::string& subject, const std::string& schema,
                                          const std::optional<std::string>& against) const {
    const auto proposed = parsed(schema);
    const std::string rule = level(subject);
    std::vector<Version> earlier =
        against ? std::vector{version(subject, *against)} : select("subject = ? AND NOT is_deleted", {subject});
    if (!earlier.empty() && !rule.ends_with("TRANSITIVE")) earlier.erase(earlier.begin(), earlier.end() - 1);
    std::vector<std::string> found;
    for (const Version& each : earlier) {
        const auto old = parsed(each.schema);
        const auto test = [&](std::string_view direction, const records::AvroSchema& reader,
                              const records::AvroSchema& writer) {
            if (!rule.starts_with(direction) && !rule.starts_with("FULL")) return;
            for (const std::string& why : reader.obstacles_to_reading(writer))
                found.push_back(fmt::format("not {} compatible with version {}: {}", direction, each.number, why));
        };
        test("BACKWARD", *proposed, *old);
        test("FORWARD", *old, *proposed);
    }
    return found;
}

Version Store::add(const std::string& subject, const std::string& schema) {
    if (subject.empty() || subject.size() > longest_subject || printable(subject) != subject)
        refuse(42208, fmt::format("A subject has 1 to {} bytes, and no control characters.", longest_subject));
    const std::string identity = parsed(schema)->identity();
    const auto live = [&] { return select("subject = ? AND identity = ? AND NOT is_deleted", {subject, identity}); };
    atomically([&] {
        if (!live().empty()) return;
        if (const auto why = obstacles(subject, schema); !why.empty())
            refuse(409, "The schema is " + join(why, "; ") + ".");
        run("INSERT OR IGNORE INTO schemas (identity, text) VALUES (?, ?)", {identity, schema});
        run("INSERT INTO versions SELECT ?1, coalesce((SELECT max(number) FROM versions WHERE subject = ?1), 0) + 1, "
            "id, 0 FROM schemas WHERE identity = ?2",
            {subject, identity});
    });
    return find(subject, schema);
}

std::vector<Version> Store::remove(const std::string& subject, const std::optional<std::string>& which, bool for_good) {
    std::vector<Version> removed;
    atomically([&] {
        removed =
            which ? std::vector{version(subject, *which, for_good || to_number(*which) > 0)} : versions(subject, true);
        const int code = which ? 40406 : 40404;
        if (for_good && !std::ranges::all_of(removed, &Version::is_deleted))
            refuse(code + 1, "It must be deleted before it can be deleted permanently.");
        if (!for_good) std::erase_if(removed, std::mem_fn(&Version::is_deleted));
        if (removed.empty()) refuse(code, "It was deleted already. Set permanent=true to delete it permanently.");
        for (const Version& each : removed) {
            run(fmt::format("{} WHERE subject = ? AND number = ?",
                            for_good ? "DELETE FROM versions" : "UPDATE versions SET is_deleted = 1"),
                {subject, std::to_string(each.number)});
        }
    });
    return removed;
}

std::optional<std::string> Store::own_level(const std::string& subject) const {
    const std::vector<Row> rows = run("SELECT level FROM levels WHERE subject = ?", {subject});
    return rows.empty() ? std::nullopt : std::optional{rows[0][0]};
}

std::string Store::level(const std::string& subject) const {
    return own_level(subject).or_else([&] { return own_level({}); }).value_or("BACKWARD");
}

void Store::set_level(const std::string& subject, const std::optional<std::string>& level) {
    const std::vector<std::string> levels{
        "NONE", "BACKWARD", "FORWARD", "FULL", "BACKWARD_TRANSITIVE", "FORWARD_TRANSITIVE", "FULL_TRANSITIVE"};
    if (!level) {
        atomically([&] { run("DELETE FROM levels WHERE subject = ?", {subject}); });
        return;
    }
    const auto known = std::ranges::find(levels, lower_case(*level), lower_case);
    if (known == levels.end()) refuse(42203, "The compatibility levels are " + join(levels) + ".");
    atomically([&] { run("REPLACE INTO levels VALUES (?, ?)", {subject, *known}); });
}

}  // namespace tailrace::registry
