#include "connectors/kafka/log_strays.h"

namespace tailrace::kafka {
namespace {

// A transaction without entries holds a restart point.
bool is_last_under(const LogMark& mark, const rd_kafka_message_t& message) {
    const PieceKey key = decode_piece_key(bytes_at(message.key, message.key_len).value_or(""));
    if (key.start + message.len != key.frame.stored_bytes) return false;
    if (mark.recent.offset == mark.end.offset) return key.is_restart;
    return !key.is_restart && key.frame.ends_entry && next(key.frame.offset) == mark.end.offset;
}

}  // namespace

std::optional<Strays> find_strays(const LogTopic& topic, const LogMark& mark, std::int64_t end,
                                  const std::stop_token& stop) {
    bool is_past_mark = mark.end.offset == Offset{} && !mark.restart;
    if (is_past_mark && end == 0) return std::nullopt;
    Fetch fetch{topic.brokers(), topic.name(), frames_partition, mark.recent.position};
    while (const Consumer::Message message = fetch.next(stop, end)) {
        if (is_past_mark) return Strays{message->offset, end};
        is_past_mark = is_last_under(mark, *message);
        // Only its transaction's marker is left.
        if (message->offset + 2 >= end) break;
    }
    if (!is_past_mark) throw topic.damage("the frames of its last transaction are missing");
    return std::nullopt;
}

}  // namespace tailrace::kafka
