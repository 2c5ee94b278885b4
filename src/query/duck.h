#pragma once

#include <duckdb.h>

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <type_traits>
#include <vector>

#include "change/rows.h"

// DuckDB, sealed off from files and the network. It starts no thread: a query runs on the one that asks for its rows.
namespace tailrace::duck {

template <auto destroy>
struct Destroyer {
    template <typename T>
    void operator()(T* handle) const {
        destroy(&handle);
    }
};

template <typename Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

using Type = Owned<duckdb_logical_type, duckdb_destroy_logical_type>;
using Chunk = Owned<duckdb_data_chunk, duckdb_destroy_data_chunk>;
using Statement = Owned<duckdb_prepared_statement, duckdb_destroy_prepare>;

// DuckDB's refusal, in its words but without the kind of error and the excerpt of the statement.
class Failure : public std::exception {
public:
    explicit Failure(const char* report, duckdb_error_type type = DUCKDB_ERROR_INVALID);
    [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
    [[nodiscard]] const std::string& message() const { return message_; }
    [[nodiscard]] duckdb_error_type type() const { return type_; }

private:
    std::string message_;
    duckdb_error_type type_;
};

// At most one DuckDB vector's worth of a batch.
struct Window {
    const arrow::RecordBatch& rows;
    std::int64_t begin;
    std::int64_t count;
};

struct Column {
    std::string name;
    Type type;
    std::function<void(const Window&, duckdb_vector)> fill;  // Called only if the query needs the column.
};

// Gives batches, then null.
using NextRows = std::function<Rows()>;

struct Table {
    std::vector<Column> columns;
    std::function<NextRows()> open;
};

class Connection;

class Database {
public:
    // With an empty `spill`, what does not fit in memory is an error. DuckDB makes that folder when it needs it.
    // The files that `attach` attaches stay within reach.
    Database(std::uint64_t memory_bytes, const std::filesystem::path& spill,
             const std::function<void(Connection&)>& attach = {});

    // One for the process, started at first use and never closed. A forked child gets its own.
    static Database& shared();
    // Opened before a fork, so that its locks may be held by threads that this process does not have.
    [[nodiscard]] bool inherited() const;

private:
    friend class Connection;
    int process_;
    Owned<duckdb_database, duckdb_close> handle_;
};

// Must not outlive its Connection, which has one at a time.
class Result {
public:
    explicit Result(Connection& connection) : connection_(connection) {}
    Result(const Result&) = delete;
    Result& operator=(const Result&) = delete;
    ~Result() { duckdb_destroy_result(&result_); }

    // Null at the end.
    Chunk next();
    duckdb_result* get() { return &result_; }

private:
    Connection& connection_;
    duckdb_result result_{};
};

// Driven by one thread at a time. Throws what a Table threw, or else Failure.
class Connection {
public:
    explicit Connection(Database& database);
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    // Returns what to write after FROM to read it.
    std::string add(Table table);

    void run(const std::string& sql);
    // The result of an SQL function from text to text.
    std::string call(std::string_view function, std::string_view argument);
    Statement prepare(const std::string& sql);
    std::unique_ptr<Result> execute(const Statement& statement);
    // Rows are computed as they are asked for. The caller passes a later stop on through interrupt().
    std::unique_ptr<Result> stream(const Statement& statement, const std::stop_token& stop);
    bool has_table(const std::string& database, const std::string& schema, const std::string& table);
    // From any thread.
    void interrupt() { duckdb_interrupt(handle_.get()); }

private:
    friend class Result;
    friend struct Scan;
    friend struct Refusal;
    [[noreturn]] void fail(const char* report, duckdb_error_type type = DUCKDB_ERROR_INVALID);
    [[noreturn]] void fail(Result& result);

    std::vector<Table> tables_;
    std::exception_ptr table_failure_;  // An exception cannot cross the C API.
    Owned<duckdb_connection, duckdb_disconnect> handle_;
};

// SQL for `value`, which fails the query with the text `reason` in any row where that is not NULL and the value is
// used.
std::string unless_refused(std::string_view value, std::string_view reason);

// Throws Failure if there is one, and frees it.
void check_error(duckdb_error_data error);

}  // namespace tailrace::duck
