#include "connectors/mysql/source_chunks.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "change/value_parser.h"
#include "connectors/mysql/catalog.h"
#include "connectors/mysql/fetch.h"
#include "connectors/mysql/source_courtesy.h"
#include "connectors/mysql/source_table.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t first_limit = 128;  // Until the width of the rows is known.
constexpr std::size_t most_condition_bytes = std::size_t{64} << 10U;

// ENUM and SET sort by their numbers, but compare with a string as text.
std::string ordering_literal(const LayoutColumn& column, const std::string& printed) {
    const ColumnType& type = column.type;
    if (!type.has_labels()) return key_literal(type, printed);
    if (type.family == ColumnType::Family::enumeration) {
        const auto found = std::ranges::find(type.labels, printed);
        if (found != type.labels.end() || printed.empty())
            return std::to_string(found != type.labels.end() ? found - type.labels.begin() + 1 : 0);
    } else {
        std::uint64_t bits = 0;
        for (std::size_t at = 0; at < type.labels.size(); ++at)
            bits |= std::uint64_t{("," + printed + ",").contains("," + type.labels[at] + ",")} << at;
        if (std::popcount(bits) == std::ranges::count(printed, ',') + (printed.empty() ? 0 : 1))
            return std::to_string(bits);
    }
    throw Error{ErrorKind::needs_person,
                fmt::format("the catalog does not show a label of key column {}", quote(column.name)),
                "Use labels within Unicode's basic plane, or another key."};
}

// Spelt out, since the optimiser does not use an index for a comparison of rows.
std::string after_key(const Layout& layout, const KeyText& key) {
    std::string condition;
    for (std::size_t part = key.size(); part-- > 0;) {
        const LayoutColumn& column = layout.at(layout.key[part]);
        const std::string name = quote(column.name);
        const std::string value = ordering_literal(column, key[part]);
        condition = condition.empty() ? fmt::format("{} > {}", name, value)
                                      : fmt::format("{0} > {1} OR ({0} = {1} AND ({2}))", name, value, condition);
    }
    return condition;
}

std::string equals_key(const Layout& layout, const KeyText& key) {
    std::vector<std::string> parts;
    parts.reserve(key.size());
    for (const std::string& text : key) {
        const LayoutColumn& column = layout.at(layout.key[parts.size()]);
        parts.push_back(fmt::format("{} = {}", quote(column.name), key_literal(column.type, text)));
    }
    return "(" + join(parts, " AND ") + ")";
}

KeyText key_of(const TableSchema& schema, std::span<const Cell> cells) {
    KeyText key;
    for (const std::uint32_t column : schema.key) key.push_back(cell_text(schema.columns[column].type, cells[column]));
    return key;
}

// Stands for the collations and the lists of labels by which the key sorts. Empty if it has none.
std::string order_of_key(Connection& connection, const TableName& table, const Layout& layout) {
    std::vector<std::string> collations;
    std::string order;
    for (const ColumnId id : layout.key) {
        const LayoutColumn& column = layout.at(id);
        if (column.type.has_labels()) order += column.type.sql();
        if (column.type.is_text()) collations.push_back(fmt::format("collation({})", quote(column.name)));
    }
    if (!collations.empty()) {
        for (const auto& row :
             connection.query(fmt::format("SELECT {} FROM {} LIMIT 1", join(collations), quote(table))))
            order += join(row);
    }
    return order.empty() ? order : fmt::format("order {:016x}", XXH3_64bits(order.data(), order.size()));
}

void add_delete(const SchemaPtr& schema, const KeyText& key, FrameBuilder& rows) {
    const std::span<ColumnBuilder> columns = rows.add(schema, Op::erase, 0).columns();
    Buffer room;
    for (std::uint32_t column = 0; column < columns.size(); ++column) {
        const auto part = static_cast<std::size_t>(std::ranges::find(schema->key, column) - schema->key.begin());
        columns[column].add(part < key.size() ? parse_cell(room, schema->columns[column].type, key[part])
                                              : Cell{CellState::absent});
    }
}

class KeyOrderReader final : public ChunkReader {
public:
    KeyOrderReader(SourceContext& context, std::stop_token stop) : context_(context), stop_(std::move(stop)) {}

    // Every table's rows are logged at their commit, so a running transaction hides nothing.
    void wait_out_transactions(TableId /*table*/, bool /*all_running*/) override {
        const BinlogPosition streamed = BinlogPosition::decode(context_.streamed.copy());
        while (visible_position(connection(), stop_).is_before(streamed)) sleep_for(1ms, stop_);
    }

    // The snapshot is taken by the first read of rows, which comes after the lock.
    ChunkRead read(const ChunkRequest& request, FrameBuilder& rows) override {
        const TableName& name = request.table.schema->name;
        if (request.condition != checked_condition_ && !request.condition.empty())
            check_condition(connection(), name, request.condition);
        checked_condition_ = request.condition;
        Selection selection{request.table, context_};
        BinlogPosition seen = visible_position(connection(), stop_);
        connection().execute("START TRANSACTION READ ONLY");
        const std::optional<CatalogTable> now = read_table_locked(connection(), name);
        ChunkRead result{.table_changed = !now || !selection.layout().reads_as(now->layout)};
        if (now && !result.table_changed) {
            result.expected_rows = now->expected_rows;
            read_rows(request, now->layout, selection, rows, result);
        }
        connection().execute("COMMIT");
        result.position = end_position(connection()).encode();
        result.sees = [seen = std::move(seen)](const Transaction& transaction) { return seen.is_past(transaction); };
        return result;
    }

private:
    Connection& connection() {
        if (!connection_) connection_ = connect_reader(context_.address, stop_);
        return *connection_;
    }

    void read_rows(const ChunkRequest& request, const Layout& present, Selection& selection, FrameBuilder& rows,
                   ChunkRead& result) {
        const Courtesy courtesy{connection(), request.table.schema->name};
        try {
            if (request.keys.empty()) {
                scan(request, present, selection, rows, result);
            } else {
                result.keys_read = read_keys(request, selection, rows);
            }
        } catch (const Error&) {
            courtesy.explain_failure();
            throw;
        }
    }

    // ALTER TABLE can give the keys another order and leave every row as it was. So the bookmark says in which order
    // it is, and under any other the scan starts again.
    void scan(const ChunkRequest& request, const Layout& layout, Selection& selection, FrameBuilder& rows,
              ChunkRead& result) {
        const TableSchema& schema = *request.table.schema;
        const std::string key_order = order_of_key(connection(), schema.name, layout);
        KeyText after = request.after;
        if ((after.size() > layout.key.size() ? after.back() : "") != key_order) after.clear();
        after.resize(std::min(after.size(), layout.key.size()));
        const std::size_t limit = std::min(limit_, request.most_rows);
        std::vector<std::string> order(layout.key.size());
        std::ranges::transform(layout.key, order.begin(), [&](ColumnId id) { return quote(layout.at(id).name); });
        const std::string sql = fmt::format("{} WHERE ({}\n) AND ({}) ORDER BY {} LIMIT {}", selection.sql(),
                                            request.condition.empty() ? "true" : request.condition,
                                            after.empty() ? "true" : after_key(layout, after), join(order), limit);
        std::size_t sent = 0;
        std::size_t kept = 0;
        connection().stream(sql, [&](std::span<const Field> fields) {
            ++sent;
            if (rows.bytes() >= request.most_bytes) return;
            ++kept;
            const std::span<const Cell> cells = selection.cells_of(fields);
            selection.add(cells, rows.add(request.table.schema, Op::read, bytes_of(cells)).columns());
            if (!key_order.empty()) result.bookmark = key_of(schema, cells);
        });
        if (!result.bookmark.empty()) result.bookmark.push_back(key_order);
        if (kept > 0) limit_ = std::clamp<std::size_t>(kept * request.most_bytes * 9 / 10 / rows.bytes(), 1, kept * 64);
        result.scanned = sent < limit && kept == sent;
    }

    // The server may find a row under another spelling of its key. To the log that is another key, and this one has
    // none.
    std::size_t read_keys(const ChunkRequest& request, Selection& selection, FrameBuilder& rows) {
        const SchemaPtr& schema = request.table.schema;
        const std::span keys = std::span{request.keys}.first(std::min(limit_, request.keys.size()));
        std::set<KeyText> missing{std::from_range, keys};
        std::vector<std::string> alternatives;
        alternatives.reserve(missing.size());
        for (const KeyText& key : missing) alternatives.push_back(equals_key(selection.layout(), key));
        connection().stream(selection.sql() + " WHERE " + join(alternatives, " OR "),
                            [&](std::span<const Field> fields) {
                                const std::span<const Cell> cells = selection.cells_of(fields);
                                if (missing.erase(key_of(*schema, cells)) > 0)
                                    selection.add(cells, rows.add(schema, Op::read, bytes_of(cells)).columns());
                            });
        for (const KeyText& key : request.with_deletes ? missing : std::set<KeyText>{}) add_delete(schema, key, rows);
        return keys.size();
    }

    SourceContext& context_;
    const std::stop_token stop_;
    std::unique_ptr<Connection> connection_;
    std::string checked_condition_;
    std::size_t limit_ = first_limit;
};

}  // namespace

std::unique_ptr<ChunkReader> open_chunk_reader(SourceContext& context, const std::stop_token& stop) {
    return std::make_unique<KeyOrderReader>(context, stop);
}

// Text that parses both bare and in brackets is one expression, and cannot reach outside its brackets.
void check_condition(Connection& connection, const TableName& table, const std::string& condition) {
    const std::string remedy = "Write it as it would follow WHERE in MySQL.";
    if (condition.size() > most_condition_bytes || condition.contains('\0'))
        throw Error{ErrorKind::usage, "a condition takes at most 64 KiB of text", remedy};
    connection.execute("START TRANSACTION READ ONLY");
    try {
        for (const std::string& text : {"(" + condition + "\n)", condition + "\n"})
            connection.query(fmt::format("EXPLAIN SELECT 1 FROM {} WHERE {}", quote(table), text));
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::passing) throw;
        connection.execute("COMMIT");
        throw Error{ErrorKind::usage,
                    fmt::format("the condition cannot filter {}: {}", table.display(), error.message()), remedy};
    }
    connection.execute("COMMIT");
}

}  // namespace tailrace::mysql
