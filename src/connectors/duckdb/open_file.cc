#include "connectors/duckdb/open_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/guarded.h"
#include "base/report.h"
#include "base/text.h"
#include "query/sql_text.h"

namespace tailrace::duckdb {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t memory_bytes = std::uint64_t{768} << 20U;
constexpr auto poll_period = 10ms;
constexpr auto silent_wait = 3s;

Guarded<std::set<std::filesystem::path>>& taken_paths() {
    static Guarded<std::set<std::filesystem::path>> paths;
    return paths;
}

// As by another copy of DuckDB, in a Python program.
bool is_open_in_this_process(const std::filesystem::path& path) {
    std::error_code ignored;
    for (const auto& descriptor : std::filesystem::directory_iterator{"/proc/self/fd", ignored}) {
        if (std::filesystem::read_symlink(descriptor, ignored) == path) return true;
    }
    return false;
}

// Who has the file, from DuckDB's "Conflicting lock is held in PROGRAM (PID 7) by user..".
std::string holder_in(std::string_view report) {
    constexpr std::string_view lead = "is held in ";
    const std::size_t start = report.find(lead);
    const std::size_t end = report.find(')', start);
    if (end == std::string_view::npos) return "another process";
    return std::string(report.substr(start + lead.size(), end + 1 - start - lead.size()));
}

// DuckDB writes a new file's header in steps, and cannot open one that a crash has cut short.
void make_file(duck::Connection& connection, const std::filesystem::path& path) {
    const std::filesystem::path passing = fmt::format("{}.new{}", path.string(), getpid());
    std::error_code ignored;
    std::filesystem::remove(passing, ignored);
    connection.run(fmt::format("ATTACH {} AS made (TYPE duckdb); DETACH made", literal(passing.string())));
    // Unlike a rename, this leaves alone a file that another process has just made.
    std::filesystem::create_hard_link(passing, path, ignored);
    std::filesystem::remove(passing, ignored);
    real_file_system().sync_directory(path.parent_path());
}

}  // namespace

OpenFile::Turn::~Turn() {
    taken_paths().with([&](auto& paths) { paths.erase(path_); });
}

bool OpenFile::Turn::try_take(const std::filesystem::path& path) {
    if (path_.empty() && taken_paths().with([&](auto& paths) { return paths.insert(path).second; })) path_ = path;
    return !path_.empty() && !is_open_in_this_process(path);
}

template <typename Work>
auto OpenFile::explained(Work work) {
    try {
        if (stop_.stop_requested()) throw Stopped{};
        return work();
    } catch (const duck::Failure& failure) {
        if (stop_.stop_requested()) throw Stopped{};
        const std::string message =
            fmt::format("{}: {}", label_, failure.message().substr(0, failure.message().find('\n')));
        const bool is_about_value = failure.type() == DUCKDB_ERROR_CONVERSION;
        throw Error{
            ErrorKind::needs_person, message,
            "See that it is a DuckDB file, in a writable folder with room to spare, and that its tables have no "
            "index or constraint of yours in the way. Then run again.",
            is_about_value ? refused_value : ""};
    }
}

OpenFile::OpenFile(const Address& address, Access access, std::optional<Clock::duration> patience, std::stop_token stop)
    : label_(address.label()),
      database_name_(address.database()),
      stop_(std::move(stop)),
      journal_(address.path()),
      database_(explained([&] { return attach(address, access, patience); })) {
    if (access == Access::read) return;
    const std::string name = literal(database_name_);
    std::vector<std::uint64_t> blocks;
    for (const Texts& row : query(fmt::format("SELECT block_id::VARCHAR FROM pragma_metadata_info({})", name)))
        blocks.push_back(*parse_number<std::uint64_t>(*row[0]));
    journal_.save(blocks, count("SELECT block_size FROM pragma_database_size() WHERE database_name = " + name));
}

duck::Database OpenFile::attach(const Address& address, Access access, std::optional<Clock::duration> patience) {
    const std::string sql = fmt::format("ATTACH {} AS {} (TYPE duckdb{})", literal(address.path().string()),
                                        quoted_name(database_name_), access == Access::read ? ", READ_ONLY" : "");
    const auto try_attach = [&](duck::Connection& connection) -> std::optional<std::string> {
        if (!turn_.try_take(address.path())) return "this process";
        if (!journal_.try_recover()) return "another process";
        if (std::error_code ignored; access == Access::write && !std::filesystem::exists(address.path(), ignored))
            make_file(connection, address.path());
        try {
            connection.run(sql);
            return std::nullopt;
        } catch (const duck::Failure& failure) {
            if (!failure.message().contains("Conflicting lock") &&
                !failure.message().contains("temporarily unavailable"))
                throw;
            return holder_in(failure.message());
        }
    };
    const auto wait_and_attach = [&](duck::Connection& connection) {
        // It would take 0 and -0 for a run of one value.
        connection.run("SET disabled_compression_methods = 'rle'");
        const auto speak_at = Clock::now() + patience.value_or(silent_wait);
        for (bool has_spoken = false; const std::optional<std::string> holder = try_attach(connection);) {
            if (Clock::now() >= speak_at && !std::exchange(has_spoken, true)) {
                const std::string message = fmt::format("{} is in use by {}", label_, *holder);
                if (patience)
                    throw Error{ErrorKind::passing, message, "Close it there. The log keeps the changes meanwhile."};
                report::info(message + "; waiting");
            }
            sleep_for(poll_period, stop_);
        }
    };
    // Readers may be several, and each removes its folder.
    const std::string spill =
        fmt::format("{}.tmp{}", address.path().string(), access == Access::read ? std::to_string(getpid()) : "");
    return {memory_bytes, spill, wait_and_attach};
}

void OpenFile::run(const std::string& sql) {
    explained([&] { connection_.run(sql); });
}

void OpenFile::scan(const std::string& sql, const std::function<void(duckdb_data_chunk)>& receive) {
    explained([&] {
        const duck::Statement statement = connection_.prepare(sql);
        const std::unique_ptr<duck::Result> result = connection_.stream(statement, stop_);
        while (const duck::Chunk chunk = result->next()) receive(chunk.get());
    });
}

std::vector<Texts> OpenFile::query(const std::string& sql) {
    std::vector<Texts> rows;
    scan(sql, [&](duckdb_data_chunk chunk) {
        for (idx_t row = 0; row < duckdb_data_chunk_get_size(chunk); ++row) {
            Texts& texts = rows.emplace_back(duckdb_data_chunk_get_column_count(chunk));
            for (idx_t column = 0; column < texts.size(); ++column) {
                duckdb_vector vector = duckdb_data_chunk_get_vector(chunk, column);
                if (!duckdb_validity_row_is_valid(duckdb_vector_get_validity(vector), row)) continue;
                duckdb_string_t* text = static_cast<duckdb_string_t*>(duckdb_vector_get_data(vector)) + row;
                texts[column].emplace(duckdb_string_t_data(text), duckdb_string_t_length(*text));
            }
        }
    });
    return rows;
}

std::uint64_t OpenFile::count(const std::string& sql) {
    return explained([&] {
        const duck::Chunk chunk = connection_.execute(connection_.prepare(sql))->next();
        check(chunk != nullptr, "DuckDB gave no count");
        return *static_cast<const std::uint64_t*>(duckdb_vector_get_data(duckdb_data_chunk_get_vector(chunk.get(), 0)));
    });
}

std::string OpenFile::name_of(const TableName& table) const {
    return fmt::format("{}.{}.{}", quoted_name(database_name_), quoted_name(table.schema), quoted_name(table.table));
}

std::string literal(std::string_view text) {
    std::string sql = "'";
    for (const char each : text) sql.append(each == '\'' ? 2 : 1, each);
    return sql + "'";
}

std::string blob_literal(std::string_view bytes) {
    std::string sql = "unhex('";
    for (const char byte : bytes) fmt::format_to(std::back_inserter(sql), "{:02x}", static_cast<unsigned char>(byte));
    return sql + "')";
}

bool same_name(std::string_view one, std::string_view other) { return lower_case(one) == lower_case(other); }

bool same_name(const TableName& one, const TableName& other) {
    return same_name(one.schema, other.schema) && same_name(one.table, other.table);
}

std::string is_named(std::string_view column, std::string_view name) {
    return fmt::format("translate({}, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz') = {}", column,
                       literal(lower_case(name)));
}

}  // namespace tailrace::duckdb
