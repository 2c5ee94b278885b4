#include "query/duck.h"

#include <arrow/record_batch.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <format>

#include "base/error.h"

namespace tailrace::duck {
namespace {

constexpr const char* scan_function = "tailrace_scan";
constexpr const char* refusal_function = "tailrace_unless";
constexpr std::uint64_t shared_memory_bytes = std::uint64_t{1} << 30U;

using Text = std::unique_ptr<char, decltype(&duckdb_free)>;

// The connection that this thread is preparing or running a statement on. DuckDB binds on the calling thread, so a
// statement can reach the tables of its own connection and no others.
thread_local Connection* binding = nullptr;

class Binding {
public:
    explicit Binding(Connection* connection) : outer_(std::exchange(binding, connection)) {}
    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;
    ~Binding() { binding = outer_; }

private:
    Connection* outer_;
};

std::string text_at(duckdb_vector vector, idx_t row) {
    duckdb_string_t* text = static_cast<duckdb_string_t*>(duckdb_vector_get_data(vector)) + row;
    return {duckdb_string_t_data(text), duckdb_string_t_length(*text)};
}

template <typename T>
void destroy(void* object) {
    delete static_cast<T*>(object);
}

}  // namespace

// One reading of a Table, and the table function that does it. DuckDB's own Arrow scan is not used: it gave wrong
// answers to filtered queries.
struct Scan {
    Connection* connection;
    std::size_t table;
    std::vector<idx_t> columns;
    NextRows next;
    Rows rows;
    std::int64_t position = 0;
    bool finished = false;

    static void bind(duckdb_bind_info info) {
        const Owned<duckdb_value, duckdb_destroy_value> argument{duckdb_bind_get_parameter(info, 0)};
        const std::size_t table = duckdb_get_uint64(argument.get());
        if (binding == nullptr || table >= binding->tables_.size()) {
            duckdb_bind_set_error(info, "no such table");
            return;
        }
        for (const Column& column : binding->tables_[table].columns) {
            duckdb_bind_add_result_column(info, column.name.c_str(), column.type.get());
        }
        duckdb_bind_set_bind_data(info, new Scan{binding, table}, destroy<Scan>);
    }

    static void start(duckdb_init_info info) {
        auto scan = std::make_unique<Scan>(*static_cast<const Scan*>(duckdb_init_get_bind_data(info)));
        for (idx_t i = 0; i < duckdb_init_get_column_count(info); ++i) {
            scan->columns.push_back(duckdb_init_get_column_index(info, i));
        }
        duckdb_init_set_init_data(info, scan.release(), destroy<Scan>);
    }

    static void produce(duckdb_function_info info, duckdb_data_chunk output) {
        Scan& scan = *static_cast<Scan*>(duckdb_function_get_init_data(info));
        try {
            duckdb_data_chunk_set_size(output, scan.fill(output));
        } catch (...) {
            scan.connection->table_failure_ = std::current_exception();
            duckdb_function_set_error(info, "the table could not be read");
        }
    }

    idx_t fill(duckdb_data_chunk output) {
        const Table& source = connection->tables_[table];
        if (!next) next = source.open();
        while (!finished && (!rows || position == rows->num_rows())) {
            rows = next();
            position = 0;
            finished = !rows;
        }
        if (finished) return 0;
        const auto capacity = static_cast<std::int64_t>(duckdb_vector_size());
        const Window window{*rows, position, std::min(capacity, rows->num_rows() - position)};
        for (idx_t i = 0; i < columns.size(); ++i) {
            // A query that needs no column asks for one that does not exist.
            if (columns[i] >= source.columns.size()) continue;
            source.columns[columns[i]].fill(window, duckdb_data_chunk_get_vector(output, i));
        }
        position += window.count;
        return static_cast<idx_t>(window.count);
    }

    static void register_with(const Connection& connection) {
        const Owned<duckdb_table_function, duckdb_destroy_table_function> function{duckdb_create_table_function()};
        duckdb_table_function_set_name(function.get(), scan_function);
        duckdb_table_function_add_parameter(function.get(), Type{duckdb_create_logical_type(DUCKDB_TYPE_BIGINT)}.get());
        duckdb_table_function_set_bind(function.get(), bind);
        duckdb_table_function_set_init(function.get(), start);
        duckdb_table_function_set_function(function.get(), produce);
        duckdb_table_function_supports_projection_pushdown(function.get(), true);
        check(duckdb_register_table_function(connection.handle_.get(), function.get()) == DuckDBSuccess,
              "DuckDB refused the table function");
    }
};

// The function behind unless_refused(). DuckDB's own error() is volatile, which would keep every condition from being
// moved below it, so that rows which the query leaves out would fail it too.
struct Refusal {
    static void apply(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output) {
        duckdb_vector reasons = duckdb_data_chunk_get_vector(input, 0);
        std::uint64_t* valid = duckdb_vector_get_validity(reasons);
        const idx_t count = duckdb_data_chunk_get_size(input);
        std::fill_n(static_cast<bool*>(duckdb_vector_get_data(output)), count, true);
        for (idx_t i = 0; i < count; ++i) {
            if (!duckdb_validity_row_is_valid(valid, i)) continue;
            // Kept on the connection, where the query's TRY() cannot swallow it.
            if (binding != nullptr)
                binding->table_failure_ = std::make_exception_ptr(Failure{text_at(reasons, i).c_str()});
            duckdb_scalar_function_set_error(info, "a value was refused");
            return;
        }
    }

    static void register_with(const Connection& connection) {
        const Owned<duckdb_scalar_function, duckdb_destroy_scalar_function> function{duckdb_create_scalar_function()};
        duckdb_scalar_function_set_name(function.get(), refusal_function);
        duckdb_scalar_function_add_parameter(function.get(),
                                             Type{duckdb_create_logical_type(DUCKDB_TYPE_VARCHAR)}.get());
        duckdb_scalar_function_set_return_type(function.get(),
                                               Type{duckdb_create_logical_type(DUCKDB_TYPE_BOOLEAN)}.get());
        duckdb_scalar_function_set_special_handling(function.get());
        duckdb_scalar_function_set_function(function.get(), apply);
        check(duckdb_register_scalar_function(connection.handle_.get(), function.get()) == DuckDBSuccess,
              "DuckDB refused a function");
    }
};

std::string unless_refused(std::string_view value, std::string_view reason) {
    return std::format("CASE WHEN {}({}) THEN {} END", refusal_function, reason, value);
}

Failure::Failure(const char* report, duckdb_error_type type) : type_(type) {
    std::string_view text = report != nullptr ? report : "DuckDB gave no reason";
    constexpr std::string_view label_end = " Error: ";
    if (const std::size_t at = text.substr(0, 40).find(label_end); at != std::string_view::npos) {
        text.remove_prefix(at + label_end.size());
    }
    text = text.substr(0, text.rfind("\n\nLINE "));
    message_ = text.substr(0, text.find_last_not_of(" \n") + 1);
}

void check_error(duckdb_error_data error) {
    const Owned<duckdb_error_data, duckdb_destroy_error_data> owned{error};
    if (owned && duckdb_error_data_has_error(error)) throw Failure{duckdb_error_data_message(error)};
}

Database::Database(std::uint64_t memory_bytes, const std::filesystem::path& spill,
                   const std::function<void(Connection&)>& attach)
    : process_(getpid()) {
    duckdb_config made = nullptr;
    duckdb_create_config(&made);
    const Owned<duckdb_config, duckdb_destroy_config> config{made};
    const std::string memory = std::format("{}B", memory_bytes);
    for (const auto& [name, value] : {std::pair{"temp_directory", spill.c_str()},
                                      {"memory_limit", memory.c_str()},
                                      {"threads", "1"},
                                      {"autoinstall_known_extensions", "false"},
                                      {"autoload_known_extensions", "false"},
                                      {"allow_community_extensions", "false"}}) {
        check(duckdb_set_config(made, name, value) == DuckDBSuccess, "DuckDB refused a setting");
    }
    duckdb_database opened = nullptr;
    char* report = nullptr;
    if (duckdb_open_ext(nullptr, &opened, made, &report) != DuckDBSuccess)
        throw Failure{Text{report, duckdb_free}.get()};
    handle_.reset(opened);

    Connection connection{*this};
    Scan::register_with(connection);
    Refusal::register_with(connection);
    // That step takes `a_timestamptz::varchar <> 'x'` for NULL, and so drops every row.
    connection.run("SET disabled_optimizers = 'expression_rewriter'");
    if (attach) attach(connection);
    // Zone and calendar would follow the environment. Access is turned off only now, because DuckDB then makes an
    // exception for its spill folder.
    connection.run(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; "
        "SET enable_external_access = false; SET lock_configuration = true");
}

Database& Database::shared() {
    // No lock, since a fork could copy it while it is held.
    static std::atomic<Database*> current = nullptr;
    Database* seen = current.load();
    if (seen != nullptr && !seen->inherited()) return *seen;
    auto made = std::make_unique<Database>(shared_memory_bytes, std::filesystem::path{});
    return current.compare_exchange_strong(seen, made.get()) ? *made.release() : *seen;
}

bool Database::inherited() const { return process_ != getpid(); }

Chunk Result::next() {
    const Binding bound{&connection_};
    Chunk chunk{duckdb_fetch_chunk(result_)};
    // A failure looks like the end.
    if (connection_.table_failure_ || (!chunk && duckdb_result_error(&result_) != nullptr)) connection_.fail(*this);
    return chunk;
}

Connection::Connection(Database& database) {
    duckdb_connection made = nullptr;
    if (duckdb_connect(database.handle_.get(), &made) != DuckDBSuccess) throw Failure{"cannot connect to DuckDB"};
    handle_.reset(made);
}

std::string Connection::add(Table table) {
    tables_.push_back(std::move(table));
    return std::format("{}({})", scan_function, tables_.size() - 1);
}

void Connection::run(const std::string& sql) {
    const Binding bound{this};
    Result result{*this};
    if (duckdb_query(handle_.get(), sql.c_str(), result.get()) != DuckDBSuccess) fail(result);
}

std::string Connection::call(std::string_view function, std::string_view argument) {
    const Statement statement = prepare(std::format("SELECT {}(?::VARCHAR)::VARCHAR", function));
    duckdb_bind_varchar_length(statement.get(), 1, argument.data(), argument.size());
    const Chunk chunk = execute(statement)->next();
    check(chunk != nullptr, "a function gave no row");
    return text_at(duckdb_data_chunk_get_vector(chunk.get(), 0), 0);
}

Statement Connection::prepare(const std::string& sql) {
    const Binding bound{this};
    duckdb_prepared_statement made = nullptr;
    const duckdb_state state = duckdb_prepare(handle_.get(), sql.c_str(), &made);
    Statement statement{made};
    if (state != DuckDBSuccess) fail(duckdb_prepare_error(made));
    return statement;
}

std::unique_ptr<Result> Connection::execute(const Statement& statement) {
    const Binding bound{this};
    auto result = std::make_unique<Result>(*this);
    if (duckdb_execute_prepared(statement.get(), result->get()) != DuckDBSuccess) fail(*result);
    return result;
}

std::unique_ptr<Result> Connection::stream(const Statement& statement, const std::stop_token& stop) {
    const Binding bound{this};
    duckdb_pending_result made = nullptr;
    const duckdb_state state = duckdb_pending_prepared_streaming(statement.get(), &made);
    const Owned<duckdb_pending_result, duckdb_destroy_pending> pending{made};
    if (state != DuckDBSuccess) fail(duckdb_pending_error(made));
    // Starting a statement forgets any interrupt that came before.
    if (stop.stop_requested()) throw Stopped{};
    auto result = std::make_unique<Result>(*this);
    if (duckdb_execute_pending(made, result->get()) != DuckDBSuccess) fail(*result);
    return result;
}

bool Connection::has_table(const std::string& database, const std::string& schema, const std::string& table) {
    duckdb_table_description made = nullptr;
    const duckdb_state state =
        duckdb_table_description_create_ext(handle_.get(), database.c_str(), schema.c_str(), table.c_str(), &made);
    duckdb_table_description_destroy(&made);
    return state == DuckDBSuccess;
}

void Connection::fail(const char* report, duckdb_error_type type) {
    if (table_failure_) std::rethrow_exception(std::exchange(table_failure_, nullptr));
    throw Failure{report, type};
}

void Connection::fail(Result& result) {
    fail(duckdb_result_error(result.get()), duckdb_result_error_type(result.get()));
}

}  // namespace tailrace::duck
