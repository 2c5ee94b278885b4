#include "connectors/sqlite/chunks.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "base/text.h"
#include "change/value_parser.h"
#include "connectors/sqlite/review.h"
#include "connectors/sqlite/rows.h"
#include "connectors/sqlite/tokens.h"
#include "connectors/sqlite/values.h"

namespace tailrace::sqlite {
namespace {

Values key_values(const TableSchema& schema, const KeyText& key) {
    Values values;
    for (const auto& [column, text] : std::views::zip(schema.key, key))
        values.push_back(key_value(schema.columns[column], text));
    return values;
}

class KeyOrderReader final : public ChunkReader {
public:
    KeyOrderReader(const Address& address, const SourceOptions& options, std::stop_token stop)
        : address_(address), options_(options), stop_(std::move(stop)) {}

    // A change is streamed only once it shows, and triggers are added only while no one else writes.
    void wait_out_transactions(TableId /*table*/, bool /*all_running*/) override {}

    ChunkRead read(const ChunkRequest& request, FrameBuilder& rows) override {
        if (!database_) database_ = std::make_unique<Database>(address_.path(), stop_);
        const SchemaPtr& schema = request.table.schema;
        const ReadTransaction transaction{*database_};
        Audit audit{*database_, options_.name};
        if (database_->number("PRAGMA schema_version") != audit.state().schema_version ||
            !has_columns(*database_, *schema))
            return {.table_changed = true};
        // Two commits in one millisecond are one Transaction of the log, so the last may not have been seen whole.
        const AuditPosition end = audit.end();
        ChunkRead result{.position = end.encode(), .sees = [end](const Transaction& each) {
                             return parse_number<std::int64_t>(each.id).value_or(0) <= end.place &&
                                    each.commit_time != Timestamp{std::chrono::milliseconds{end.written}};
                         }};
        masks_ = options_.concealment.masks_of(*schema);
        masks_.resize(schema->columns.size());
        if (request.keys.empty()) {
            result.scanned = read_on(request, rows);
        } else {
            result.keys_read = read_keys(request, rows);
        }
        return result;
    }

private:
    // In the collations of its index, unless they are the application's own.
    std::vector<std::string> key_terms(const TableSchema& schema) {
        std::vector<std::string> terms;
        for (const std::uint32_t column : schema.key) {
            const std::string& name = schema.columns[column].name;
            const std::string collation =
                database_->text(fmt::format("SELECT coll FROM pragma_index_list({}) list, "
                                            "pragma_index_xinfo(list.name) part WHERE origin = 'pk' AND "
                                            "part.name = {} AND upper(coll) IN ('NOCASE', 'RTRIM')",
                                            literal(schema.name.table), literal(name)));
            terms.push_back(fmt::format("{} COLLATE {}", quote(name), collation.empty() ? "BINARY" : collation));
        }
        return terms;
    }

    // Written so that SQLite can start at the key, which it cannot for a row value with collations.
    static std::string is_after(std::span<const std::string> terms) {
        std::string sql;
        for (std::size_t i = terms.size(); i > 0; --i) {
            sql = sql.empty() ? fmt::format("{} > ?{}", terms[i - 1], i)
                              : fmt::format("{0} >= ?{1} AND ({0} > ?{1} OR {2})", terms[i - 1], i, sql);
        }
        return sql;
    }

    void add_read(const SchemaPtr& schema, const Values& row, FrameBuilder& rows) const {
        add_row(rows.add(schema, Op::read, bytes_of(row)).columns(), *schema, row, masks_);
    }

    // True if it has reached the table's end.
    bool read_on(const ChunkRequest& request, FrameBuilder& rows) {
        const SchemaPtr& schema = request.table.schema;
        const std::vector<std::string> terms = key_terms(*schema);
        if (!request.condition.empty()) check_condition(*database_, schema->name, request.condition);
        const std::size_t limit = std::min(limit_, request.most_rows);
        const std::string clauses =
            fmt::format("WHERE {} AND ({}\n) ORDER BY {} LIMIT {}", request.after.empty() ? "1" : is_after(terms),
                        request.condition.empty() ? "1" : request.condition, join(terms), limit);
        std::size_t found = 0;
        std::size_t kept = 0;
        scan(*database_, *schema, clauses, key_values(*schema, request.after), [&](const Values& row) {
            ++found;
            if (rows.bytes() >= request.most_bytes) return;
            ++kept;
            add_read(schema, row, rows);
        });
        limit_ = kept < found ? kept : 2 * limit;
        return found < limit && kept == found;
    }

    // Returns how many keys are done.
    std::size_t read_keys(const ChunkRequest& request, FrameBuilder& rows) {
        const SchemaPtr& schema = request.table.schema;
        const std::string clauses = "WHERE " + join(key_terms(*schema), " = ? AND ") + " = ?";
        std::set<KeyText> done;
        std::size_t count = 0;
        for (; count < request.keys.size() && rows.bytes() < request.most_bytes; ++count) {
            const KeyText& key = request.keys[count];
            if (!done.insert(key).second) continue;
            bool found = false;
            scan(*database_, *schema, clauses, key_values(*schema, key), [&](const Values& row) {
                found = true;
                add_read(schema, row, rows);
            });
            if (!found && request.with_deletes) add_delete(schema, key, rows);
        }
        return count;
    }

    static void add_delete(const SchemaPtr& schema, const KeyText& key, FrameBuilder& rows) {
        const std::span<ColumnBuilder> columns = rows.add(schema, Op::erase, 0).columns();
        Buffer room;
        for (std::uint32_t i = 0; i < columns.size(); ++i) {
            const auto part = static_cast<std::size_t>(std::ranges::find(schema->key, i) - schema->key.begin());
            columns[i].add(part < key.size() ? parse_cell(room, columns[i].type(), key[part])
                                             : Cell{CellState::absent});
        }
    }

    const Address& address_;
    const SourceOptions& options_;
    const std::stop_token stop_;
    std::unique_ptr<Database> database_;
    std::vector<const Mask*> masks_;
    std::size_t limit_ = 128;  // Until the width of the rows is known.
};

}  // namespace

std::unique_ptr<ChunkReader> open_chunk_reader(const Address& address, const SourceOptions& options,
                                               std::stop_token stop) {
    return std::make_unique<KeyOrderReader>(address, options, std::move(stop));
}

// Text that parses both bare and in brackets is one expression, and cannot reach outside its brackets.
void check_condition(Database& database, const TableName& table, const std::string& condition) {
    try {
        const auto is_barred = [](std::string_view token) {
            return std::string_view{";?:@$"}.contains(token[0]) || token[0] == '\0';
        };
        if (std::ranges::any_of(split_tokens(condition), is_barred))
            throw Error{ErrorKind::usage, "it has a semicolon or a parameter"};
        for (const std::string& text : {condition, "(" + condition + "\n)"})
            database.number(fmt::format("EXPLAIN SELECT 1 FROM {} WHERE {}", quote(table.table), text));
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::passing) throw;
        throw Error{ErrorKind::usage,
                    fmt::format("the condition cannot filter {}: {}", table.display(), error.message()),
                    "Write it as it would follow WHERE."};
    }
}

}  // namespace tailrace::sqlite
