#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "change/batch.h"
#include "connectors/mysql/position.h"
#include "connectors/mysql/tokens.h"

// Single events. Bytes that make no sense are an Error with error_code::history_gap.
namespace tailrace::mysql {

enum class EventType : std::uint8_t {
    query = 2,
    stop = 3,
    rotate = 4,
    intvar = 5,
    append_block = 9,
    delete_file = 11,
    rand = 13,
    user_var = 14,
    format_description = 15,
    xid = 16,
    begin_load_query = 17,
    execute_load_query = 18,
    table_map = 19,
    write_rows_v1 = 23,
    update_rows_v1 = 24,
    delete_rows_v1 = 25,
    incident = 26,
    heartbeat = 27,
    ignorable = 28,
    rows_query = 29,
    write_rows = 30,
    update_rows = 31,
    delete_rows = 32,
    gtid = 33,
    anonymous_gtid = 34,
    previous_gtids = 35,
    transaction_context = 36,
    view_change = 37,
    xa_prepare = 38,
    partial_update_rows = 39,
    transaction_payload = 40,
    tagged_gtid = 42,
    // MariaDB's.
    annotate_rows = 160,
    checkpoint = 161,
    mariadb_gtid = 162,
    gtid_list = 163,
    start_encryption = 164,
    compressed_query = 165,
    compressed_write_rows_v1 = 166,
    compressed_update_rows_v1 = 167,
    compressed_delete_rows_v1 = 168,
    compressed_write_rows = 169,
    compressed_update_rows = 170,
    compressed_delete_rows = 171,
};

inline constexpr std::size_t event_header_bytes = 19;

// A view of an event whose checksum has been taken off.
struct Event {
    explicit Event(std::string_view event);

    [[nodiscard]] bool is_rows() const;
    [[nodiscard]] bool is_query() const;
    [[nodiscard]] bool may_be_of_temporary_table() const { return (flags & 0x4U) != 0; }
    [[nodiscard]] bool is_ignorable() const { return (flags & 0x80U) != 0; }
    // Of a table map or of rows. It means something only within the statement.
    [[nodiscard]] std::uint64_t table_number() const;

    std::string_view bytes;
    std::string_view body;
    std::uint32_t seconds = 0;
    EventType type = EventType::ignorable;
    std::uint32_t server_id = 0;
    std::uint32_t size = 0;  // In the file.
    std::uint32_t end = 0;   // The low bits of the offset after it, or zero.
    std::uint16_t flags = 0;
};

// The event that begins a transaction or a statement.
struct Opening {
    explicit Opening(const Event& event);

    std::optional<Gtid> gtid;
    Timestamp commit_time;
    bool is_begin = false;  // MariaDB logs no BEGIN.
    bool is_xa = false;
    bool is_void = false;  // An ALTER that has only begun, or is rolled back.
};

struct Query {
    // `room` may hold the text afterwards.
    Query(const Event& event, std::string& room);

    std::string_view database;
    std::string_view text;
    std::optional<std::uint64_t> collation;  // Of the text.
    Dialect dialect;
    bool is_strict = false;
    // Those that it used, through triggers and functions too. Empty if the server does not say, as MariaDB never does.
    std::vector<std::string_view> databases;
};

struct RowsEvent {
    // `room` may hold the rows afterwards.
    RowsEvent(const Event& event, std::string& room);

    Op op = Op::insert;
    bool has_partial_json = false;
    std::uint64_t width = 0;
    std::string_view old_columns;  // A bit for each column that the image has.
    std::string_view new_columns;
    std::string_view rows;
};

TableName table_of_map(const Event& event);

// Hands over the events of a compressed transaction, holding one at a time.
void unpack_payload(const Event& event, const std::function<void(const Event&)>& receive);

}  // namespace tailrace::mysql
