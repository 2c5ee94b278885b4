#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/time.h"
#include "change/compound_text.h"
#include "connectors/duckdb/address.h"
#include "connectors/duckdb/journal.h"
#include "query/duck.h"

namespace tailrace::duckdb {

enum class Access : std::uint8_t { read, write };

// One turn at a DuckDB file. No other process can write to it meanwhile, nor read it if the turn is for writing.
class OpenFile {
public:
    // Waits while the file is in use, and after `patience` throws a passing Error. With none it says so, and waits on.
    // Writing makes the file if need be.
    OpenFile(const Address& address, Access access, std::optional<Clock::duration> patience, std::stop_token stop);

    // These throw Error, or Stopped.
    void run(const std::string& sql);
    // Every column of the result must be a VARCHAR or a BLOB.
    std::vector<Texts> query(const std::string& sql);
    // The number that the statement gives, as of the rows that it changed.
    std::uint64_t count(const std::string& sql);
    void scan(const std::string& sql, const std::function<void(duckdb_data_chunk)>& receive);

    // In SQL. A schema alone would be ambiguous if the file had its name.
    [[nodiscard]] std::string name_of(const TableName& table) const;
    [[nodiscard]] const std::string& database() const { return database_name_; }
    [[nodiscard]] const std::string& label() const { return label_; }
    duck::Connection& connection() { return connection_; }

private:
    // DuckDB's lock belongs to the process, so it does not keep this one's threads apart.
    class Turn {
    public:
        Turn() = default;
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn();
        bool try_take(const std::filesystem::path& path);

    private:
        std::filesystem::path path_;
    };

    duck::Database attach(const Address& address, Access access, std::optional<Clock::duration> patience);
    template <typename Work>
    auto explained(Work work);

    const std::string label_;
    const std::string database_name_;
    const std::stop_token stop_;
    Turn turn_;
    Journal journal_;
    duck::Database database_;
    duck::Connection connection_{database_};
    std::stop_callback<std::function<void()>> on_stop_{stop_, [this] { connection_.interrupt(); }};
};

// Error::code() when DuckDB has refused a value.
inline constexpr const char* refused_value = "refused_value";

std::string literal(std::string_view text);
std::string blob_literal(std::string_view bytes);
// DuckDB ignores the case of ASCII letters in names.
bool same_name(std::string_view one, std::string_view other);
bool same_name(const TableName& one, const TableName& other);
// SQL for whether a column holds the same name.
std::string is_named(std::string_view column, std::string_view name);

}  // namespace tailrace::duckdb
