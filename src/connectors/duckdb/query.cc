#include "connectors/duckdb/query.h"

#include <fmt/format.h>

#include "connectors/duckdb/open_file.h"
#include "query/duck_output.h"
#include "query/sql_text.h"

namespace tailrace::duckdb {
namespace {

class FileQuery final : public RowStream {
public:
    FileQuery(const Address& address, const std::string& sql, const std::stop_token& stop)
        : stop_(stop), file_(address, Access::read, std::nullopt, stop) {
        const bool has_public =
            !file_
                 .query(fmt::format("SELECT '' FROM duckdb_schemas() WHERE database_name = {} AND {}",
                                    literal(file_.database()), is_named("schema_name", "public")))
                 .empty();
        file_.run(fmt::format("USE {}.{}", quoted_name(file_.database()), has_public ? "public" : "main"));
        explained([&] {
            statement_ = file_.connection().prepare(sql);
            if (duckdb_prepared_statement_type(statement_.get()) != DUCKDB_STATEMENT_TYPE_SELECT)
                throw invalid_query("the query is not a SELECT", "To change the file, open it in DuckDB itself.");
            result_ = file_.connection().stream(statement_, stop_);
            output_.emplace(*result_);
        });
    }

    [[nodiscard]] RowSchema schema() const override { return output_->schema(); }

    Rows next() override {
        Rows rows;
        explained([&] {
            if (const duck::Chunk chunk = finished_ ? nullptr : result_->next()) rows = output_->convert(chunk);
        });
        finished_ = !rows;
        return rows;
    }

private:
    void explained(const std::function<void()>& work) const {
        try {
            work();
        } catch (const duck::Failure& failure) {
            if (!stop_.stop_requested())
                throw invalid_query("the query failed: " + failure.message(),
                                    "Correct the query. Its dialect is DuckDB's.");
        }
        if (stop_.stop_requested()) throw Stopped{};
    }

    const std::stop_token stop_;
    OpenFile file_;
    duck::Statement statement_;
    std::unique_ptr<duck::Result> result_;
    std::optional<duck::Output> output_;
    bool finished_ = false;
};

}  // namespace

std::unique_ptr<RowStream> run_query(const Address& address, const std::string& sql, const std::stop_token& stop) {
    check_sql_text(sql, "query", max_query_bytes);
    if (std::error_code unreadable; !std::filesystem::exists(address.path(), unreadable))
        throw Error{ErrorKind::needs_person, address.label() + " does not exist", "Sync to it first."};
    return std::make_unique<FileQuery>(address, sql, stop);
}

}  // namespace tailrace::duckdb
