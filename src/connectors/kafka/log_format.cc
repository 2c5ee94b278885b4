#include "connectors/kafka/log_format.h"

#include "base/encoding.h"

namespace tailrace::kafka {
namespace {

constexpr std::uint64_t kafka_log_format = 1;
constexpr std::uint64_t mark_format_with_strays = 2;
constexpr std::string_view record_opening = "TAILRLOG";

template <typename Write>
std::string versioned(Write write, std::uint64_t version = kafka_log_format) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(version);
    write(out);
    return std::string{bytes.view()};
}

Decoder past_version(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(kafka_log_format, "a log in Kafka");
    return in;
}

void put_time(Encoder& out, Timestamp time) { out.number(time.time_since_epoch().count()); }
Timestamp take_time(Decoder& in) { return Timestamp{std::chrono::microseconds{in.number<std::int64_t>()}}; }

void put_point(Encoder& out, const LogPoint& point) {
    out.number(point.offset);
    out.number(point.epoch);
    put_time(out, point.time);
    out.number(point.position);
    out.number(point.bytes);
}

LogPoint take_point(Decoder& in) {
    return {in.number<Offset>(), in.number<Epoch>(), take_time(in), in.number<std::int64_t>(), in.number()};
}

}  // namespace

std::string encode(const LogMark& mark) {
    const auto write = [&](Encoder& out) {
        put_point(out, mark.end);
        put_point(out, mark.recent);
        out.number(mark.restart.has_value());
        if (mark.restart) put_point(out, *mark.restart);
        put_time(out, mark.restart_made);
        out.number(mark.epoch_since);
        if (!mark.strays.empty()) out.number(mark.strays.size());
        for (const Strays& strays : mark.strays) {
            out.number(strays.from);
            out.number(strays.until);
        }
    };
    return local_log::with_checksum(versioned(write, mark.strays.empty() ? kafka_log_format : mark_format_with_strays));
}

LogMark decode_log_mark(std::string_view bytes) {
    Decoder in{bytes};
    const bool has_strays = in.version_up_to(mark_format_with_strays, "a log in Kafka") == mark_format_with_strays;
    if (!local_log::without_checksum(bytes)) Decoder::malformed();
    LogMark mark{take_point(in), take_point(in)};
    if (in.choice(true)) mark.restart = take_point(in);
    mark.restart_made = take_time(in);
    mark.epoch_since = in.number<Offset>();
    for (auto left = has_strays ? in.count() : 0; left > 0; --left)
        mark.strays.push_back({in.number<std::int64_t>(), in.number<std::int64_t>()});
    return mark;
}

std::string encode(const LogRestart& restart) {
    return versioned([&](Encoder& out) {
        out.number(restart.points.size());
        for (const LogPoint& point : restart.points) put_point(out, point);
        out.string(restart.state);
    });
}

LogRestart decode_log_restart(std::string_view bytes) {
    Decoder in = past_version(bytes);
    LogRestart restart;
    for (auto left = in.count(); left > 0; --left) restart.points.push_back(take_point(in));
    if (restart.points.empty()) Decoder::malformed();
    restart.state = in.string();
    return restart;
}

std::string encode(const PieceKey& key) {
    std::string bytes = versioned([&](Encoder& out) {
        out.number(key.is_restart);
        out.number(key.start);
    });
    local_log::append_frame_header(bytes, key.frame);
    return bytes;
}

PieceKey decode_piece_key(std::string_view bytes) {
    Decoder in = past_version(bytes);
    PieceKey key{in.choice(true), in.number()};
    const std::optional<local_log::FrameHeader> frame =
        local_log::decode_frame_header(in.take(local_log::frame_header_bytes));
    if (!frame) Decoder::malformed();
    key.frame = *frame;
    return key;
}

std::string encode(const LogRecord& record) {
    return std::string{record_opening} + versioned([&](Encoder& out) {
               out.string(record.id.hex);
               out.string(record.topic);
               out.number(record.edits.compacted_before);
               out.number(record.edits.erased_before);
           });
}

std::optional<LogRecord> decode_log_record(std::string_view bytes) {
    if (!bytes.starts_with(record_opening)) return std::nullopt;
    Decoder in = past_version(bytes.substr(record_opening.size()));
    return LogRecord{{in.string()}, in.string(), {in.number<Offset>(), in.number<Offset>()}};
}

}  // namespace tailrace::kafka
