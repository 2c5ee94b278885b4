#include "connectors/mysql/binlog_link.h"

#include <fmt/format.h>
#include <zlib.h>

#include <limits>

#include "base/buffer.h"
#include "base/text.h"
#include "connectors/mysql/binlog_bytes.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql {
namespace {

constexpr std::uint8_t dump_command = 18;
constexpr std::uint8_t dump_gtid_command = 30;
constexpr std::uint32_t first_offset = 4;
constexpr std::size_t checksum_bytes = 4;

// MySQL 8 reads the first spelling of each until 8.0.26, and the second from then on.
constexpr const char* dump_settings =
    "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, "
    "@master_heartbeat_period = 500000000, @source_heartbeat_period = 500000000, @mariadb_slave_capability = 4";

bool checksum_holds(std::string_view event) {
    const std::size_t size = event.size() - checksum_bytes;
    return crc32_z(0, reinterpret_cast<const Bytef*>(event.data()), size) == load<std::uint32_t>(event.data() + size);
}

}  // namespace

BinlogLink::BinlogLink(const Address& address, const DumpRequest& request, const std::stop_token& stop)
    : connection_(address, stop, {.longest_silence = request.longest_silence}), server_id_(request.server_id) {
    connection_.execute(dump_settings);
    has_checksums_ = connection_.value("SELECT @master_binlog_checksum") != "NONE";
    if (!request.by_gtid) {
        ask_by_place(request.from.place);
    } else if (connection_.is_mariadb()) {
        connection_.execute("SET @slave_connect_state = " + literal(request.from.gtids.text()));
        ask_by_place({"", first_offset});
    } else {
        ask_by_gtid(request.from.gtids);
    }
}

// An offset that the command cannot hold is reached from the file's start.
void BinlogLink::ask_by_place(const FilePlace& place) {
    Buffer arguments;
    arguments.put(place.offset <= std::numeric_limits<std::uint32_t>::max() ? static_cast<std::uint32_t>(place.offset)
                                                                            : first_offset);
    arguments.put<std::uint16_t>(server_id_ == 0 ? 1 : 0);
    arguments.put(server_id_);
    arguments.append(place.file);
    connection_.send_command(dump_command, arguments.view());
}

void BinlogLink::ask_by_gtid(const GtidSet& gtids) {
    const std::string set = gtids.wire();
    Buffer arguments;
    arguments.put<std::uint16_t>(server_id_ == 0 ? 1 : 0);
    arguments.put(server_id_);
    arguments.put<std::uint32_t>(0);  // The length of a file's name.
    arguments.put<std::uint64_t>(first_offset);
    arguments.put(static_cast<std::uint32_t>(set.size()));
    arguments.append(set);
    connection_.send_command(dump_gtid_command, arguments.view());
}

std::optional<Event> BinlogLink::next() {
    std::string_view packet;
    try {
        packet = connection_.read_packet();
    } catch (const Error& error) {
        throw explained(error);
    }
    if (packet[0] != 0) return std::nullopt;
    std::string_view event = packet.substr(1);
    const bool describes_file = Event{event}.type == EventType::format_description;
    if (!describes_file && !has_checksums_) return Event{event};
    if (event.size() < event_header_bytes + checksum_bytes + (describes_file ? 1 : 0)) undecodable("it ends too soon");
    // The server changes a description as it sends it, and does not always mend its checksum.
    if (describes_file) {
        has_checksums_ = event[event.size() - checksum_bytes - 1] == 1;
    } else if (!checksum_holds(event)) {
        undecodable("its checksum is wrong");
    }
    event.remove_suffix(checksum_bytes);
    return Event{event};
}

Error BinlogLink::explained(const Error& error) const {
    const std::string said = lower_case(error.message());
    if (said.contains("same server_uuid/server_id") || said.contains("same server_id")) {
        // In a cluster it may be the last owner, which has yet to learn that it is.
        return {connection_.reached().badge.empty() ? ErrorKind::needs_person : ErrorKind::passing,
                fmt::format("another reader of the binlog has connected with server id {}, which ends this one",
                            server_id_),
                "Stop that one, or give each its own, with ?server_id=NUMBER in the address."};
    }
    if (error.code() != error_number::cannot_read_binlog) return error;
    return history_gap("the server cannot send its binlog from the log's position: " + error.message());
}

}  // namespace tailrace::mysql
