#include "connectors/mysql/verify_scanner.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "change/value_parser.h"
#include "connectors/mysql/source_courtesy.h"
#include "connectors/mysql/sql.h"
#include "pipeline/verify_errors.h"

namespace tailrace::mysql {
namespace {

constexpr std::size_t keys_per_read = 500;

}  // namespace

void TableScanner::use(const std::function<void(Connection&)>& work) {
    try {
        if (!connection_) connection_ = connect_();
        work(*connection_);
    } catch (const Error& error) {
        connection_.reset();
        if (error.code() == error_number::unknown_column || error.code() == error_number::no_such_table)
            throw changed_while_compared();
        throw;
    }
}

std::string TableScanner::has_key_among(std::span<const KeyText> keys) const {
    const TableSchema& schema = *table_.schema;
    Buffer sql;
    Buffer room;
    sql.append("FALSE");
    for (const KeyText& key : keys) {
        sql.append(" OR TRUE");
        for (const auto& [column, text] : std::views::zip(schema.key, key)) {
            const Slot& slot = table_.slots[column];
            sql.append(fmt::format(" AND {} = ", slot.quoted()));
            slot.write_operand(sql, parse_cell(room, schema.columns[column].type, text));
        }
    }
    return std::string(sql.view());
}

void TableScanner::scan(std::span<const KeyText> keys, const std::function<void(const Texts&)>& receive,
                        const std::function<void(Connection&)>& first) {
    std::vector<std::string> selected;
    selected.reserve(table_.slots.size());
    for (const Slot& slot : table_.slots) selected.push_back(slot.selected());
    const std::string select =
        fmt::format("SELECT {} FROM {} WHERE {}", join(selected), quote(table_.name), table_.filter);
    Texts row(table_.slots.size());
    const auto take = [&](std::span<const Field> fields) {
        for (std::size_t column = 0; column < row.size(); ++column)
            row[column] = table_.slots[column].printed(fields[column], table_.nulls_impossible_dates);
        receive(row);
    };
    // A collation may find one row under two keys, and it must not come twice.
    const bool is_narrowed = table_.schema->key_kind == KeyKind::strict && !keys.empty();
    const auto take_among = [&](std::span<const KeyText> wanted, std::span<const Field> fields) {
        KeyText key;
        for (const std::uint32_t column : table_.schema->key)
            key.push_back(table_.slots[column].printed(fields[column]).value_or("NULL"));
        if (std::ranges::contains(wanted, key)) take(fields);
    };
    use([&](Connection& connection) {
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
        connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
        if (first) first(connection);
        const Courtesy courtesy{connection, table_.name};
        try {
            if (!is_narrowed) connection.stream(select, take);
            for (std::span<const KeyText> rest = keys; is_narrowed && !rest.empty();) {
                const std::span<const KeyText> some = rest.first(std::min(rest.size(), keys_per_read));
                connection.stream(fmt::format("{} AND ({})", select, has_key_among(some)),
                                  std::bind_front(take_among, some));
                rest = rest.subspan(some.size());
            }
            connection.execute("COMMIT");
        } catch (const Error&) {
            courtesy.explain_failure();
            throw;
        }
    });
}

}  // namespace tailrace::mysql
