#include "connectors/mysql/sink_parking.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/text.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql::target {
namespace {

// The server may cut its message in the middle of a character, so the texts are bytes too.
constexpr std::string_view parked_columns =
    "log_id varchar(32) NOT NULL, id bigint unsigned NOT NULL, table_id bigint unsigned NOT NULL, "
    "op varchar(8) NOT NULL, lenient bool NOT NULL, cells longblob NOT NULL, row_key longblob NOT NULL, "
    "reason longblob NOT NULL, parked_at datetime NOT NULL, outdated bool NOT NULL, PRIMARY KEY (log_id, id)";

std::uint64_t count_in(const std::string& text) { return parse_number<std::uint64_t>(text).value_or(0); }

std::string bytes_in_sql(std::string_view bytes) { return "_binary" + literal(bytes); }

}  // namespace

ParkedTable::ParkedTable(Writer& writer, const Ledger& ledger, const LogId& log)
    : connection_(writer.connection),
      server_(writer.server),
      table_(quote(ledger.parked())),
      log_(literal(log.hex)),
      exists_(has_table(connection_, ledger.parked())) {}

void ParkedTable::make() {
    if (!std::exchange(exists_, true)) connection_.execute(creation_of_bookkeeping(table_, parked_columns, "parked"));
}

void ParkedTable::keep_only(const std::map<TableId, SinkState::Table>& tables) {
    if (!exists_) return;
    for (const auto& row :
         connection_.query(fmt::format("SELECT DISTINCT table_id FROM {} WHERE log_id = {}", table_, log_))) {
        if (const TableId table{count_in(row[0])}; !tables.contains(table))
            connection_.execute(fmt::format("DELETE FROM {} WHERE {}", table_, is_of_table(table)));
    }
}

void ParkedTable::take_over(const LogId& earlier) {
    if (exists_)
        connection_.execute(
            fmt::format("UPDATE {} SET log_id = {} WHERE log_id = {}", table_, log_, literal(earlier.hex)));
}

std::string ParkedTable::is_of_table(TableId table) const {
    return fmt::format("log_id = {} AND table_id = {}", log_, std::to_underlying(table));
}

std::vector<ParkedRecord> ParkedTable::page_from(std::uint64_t number) {
    return read_page(fmt::format("id >= {}", number));
}

std::vector<ParkedRecord> ParkedTable::page_of(std::span<const std::uint64_t> numbers) {
    return read_page(fmt::format("id IN ({})", fmt::join(numbers, ",")));
}

std::vector<ParkedRecord> ParkedTable::read_page(const std::string& condition) {
    if (!exists_) return {};
    const std::string from = fmt::format("FROM {} WHERE log_id = {} AND {}", table_, log_, condition);
    std::uint64_t last = 0;
    std::uint64_t bytes = 0;
    for (const auto& row :
         connection_.query(fmt::format("SELECT id, length(cells) {} ORDER BY id LIMIT {}", from, rows_per_page))) {
        if (bytes >= bytes_per_page) break;
        last = count_in(row[0]);
        bytes += count_in(row[1]);
    }
    Rows rows = connection_.query(
        fmt::format("SELECT id, table_id, op, lenient, cells, row_key, reason, date_format(parked_at, '%Y-%m-%dT%TZ') "
                    "{} AND id <= {} ORDER BY id",
                    from, last));
    std::vector<ParkedRecord> records;
    records.reserve(rows.size());
    for (std::vector<std::string>& row : rows) {
        records.push_back({count_in(row[0]), TableId{count_in(row[1])}, row[2], row[3] == "1", std::move(row[4]),
                           row[5], row[6], row[7]});
    }
    return records;
}

void ParkedTable::write(const ParkedRecord& record) {
    const std::string sql = fmt::format(
        "INSERT INTO {} VALUES ({}, {}, {}, {}, {}, {}, {}, {}, utc_timestamp(), false) ON DUPLICATE KEY UPDATE "
        "op = VALUES(op), lenient = VALUES(lenient), cells = VALUES(cells), row_key = VALUES(row_key){}",
        table_, log_, record.number, std::to_underlying(record.table), literal(record.op), record.lenient,
        bytes_in_sql(record.cells), bytes_in_sql(record.key), bytes_in_sql(record.reason),
        record.reason.empty() ? "" : ", reason = VALUES(reason)");
    if (sql.size() > server_.largest_statement) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("the change to {} cannot be parked, since it is over the target's max_allowed_packet: {}",
                        record.key, record.reason),
            "Raise that, as with SET GLOBAL max_allowed_packet = 1073741824, and run again."};
    }
    connection_.execute(sql);
}

void ParkedTable::remove(std::uint64_t number) {
    connection_.execute(fmt::format("DELETE FROM {} WHERE log_id = {} AND id = {}", table_, log_, number));
}

void ParkedTable::append_cells(TableId table, const std::string& cells) {
    connection_.execute(fmt::format("UPDATE {} SET cells = concat(cells, {}) WHERE {}", table_, bytes_in_sql(cells),
                                    is_of_table(table)));
}

void ParkedTable::mark_outdated(TableId table) {
    connection_.execute(fmt::format("UPDATE {} SET outdated = true WHERE {}", table_, is_of_table(table)));
}

std::vector<std::uint64_t> ParkedTable::remove_outdated(TableId table) {
    const std::string from = fmt::format("FROM {} WHERE {} AND outdated", table_, is_of_table(table));
    const Rows rows = connection_.query("SELECT id " + from);
    connection_.execute("DELETE " + from);
    return {std::from_range, std::views::transform(rows, [](const auto& row) { return count_in(row[0]); })};
}

}  // namespace tailrace::mysql::target
