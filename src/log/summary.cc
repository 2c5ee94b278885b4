#include "log/summary.h"

#include <algorithm>
#include <utility>

#include "base/encoding.h"

namespace tailrace::local_log {
namespace {

constexpr std::string_view summary_magic = "TAILRSUM";
constexpr std::uint32_t summary_version = 1;
constexpr std::size_t summary_header_bytes = 24;
constexpr std::size_t stretch_bytes = std::size_t{256} << 10U;
// An entry is never split between segments, so without this a summary would grow with the largest transaction.
constexpr std::size_t most_key_bytes_per_entry = std::size_t{2} << 20U;
// Holds the whole index of most summaries.
constexpr std::size_t first_read_bytes = std::size_t{32} << 10U;

void encode_place(const FramePlace& place, Encoder& out) {
    out.number(place.position);
    out.number(place.index);
    out.number(place.entry_epoch);
    out.number(place.boundary.position);
    out.number(place.boundary.offset);
    out.number(place.boundary.epoch);
    out.number(place.boundary.time.time_since_epoch().count());
}

FramePlace decode_place(Decoder& in, Offset segment) {
    return {in.number(),
            in.number<std::uint32_t>(),
            in.number<Epoch>(),
            {segment, in.number(), in.number<Offset>(), in.number<Epoch>(),
             Timestamp{std::chrono::microseconds{in.number<std::int64_t>()}}}};
}

// Searches count on this order, and a jump backwards would repeat frames.
bool comes_before(const FramePlace& one, const FramePlace& other) {
    return one.position < other.position && one.boundary.time <= other.boundary.time &&
           std::pair{one.boundary.offset, one.index} < std::pair{other.boundary.offset, other.index};
}

std::string read_range(const File& file, std::uint64_t position, std::size_t length) {
    std::string bytes(std::min(length, file.size() - std::min(position, file.size())), '\0');
    if (!bytes.empty()) bytes.resize(file.read_at(position, bytes));
    return bytes;
}

}  // namespace

std::filesystem::path summary_path(const std::filesystem::path& segment) {
    return std::filesystem::path{segment}.replace_extension(".summary");
}

std::string Summary::make(SegmentReader& segment, Digester& digester, const std::stop_token& stop) {
    Buffer index;
    Encoder out{index};
    out.number(segment.first());
    out.number(segment.header().created.time_since_epoch().count());
    std::string keys;
    std::size_t keys_before_entry = 0;
    digester.finish();  // Of a summary that was cut short.
    segment.limit_to_file_size();
    while (!segment.at_limit()) {
        if (stop.stop_requested()) throw Stopped{};
        encode_place(segment.place(), out);
        for (std::size_t bytes = 0; bytes < stretch_bytes && !segment.at_limit();) {
            const StoredFrame frame = segment.read_frame();
            bytes += frame_header_bytes + frame.size;
            digester.add(frame);
            if (frame.ends_entry) keys_before_entry = keys.size();
        }
        Digest digest = digester.finish();
        if (keys.size() - keys_before_entry >= most_key_bytes_per_entry) digest.keys.clear();
        out.string(digest.contents);
        out.number(digest.keys.size());
        keys += digest.keys;
    }
    encode_place(segment.place(), out);

    Buffer bytes;
    bytes.append(summary_magic);
    bytes.put(summary_version);
    bytes.put(static_cast<std::uint32_t>(index.size()));
    bytes.put(checksum(index.view()));
    bytes.put(checksum(keys));
    return std::string{bytes.view()}.append(index.view()).append(keys);
}

std::optional<Summary> Summary::read(std::unique_ptr<File> file, Timestamp revision) {
    if (!file) return std::nullopt;
    std::string bytes = read_range(*file, 0, first_read_bytes);
    if (bytes.size() < summary_header_bytes || !bytes.starts_with(summary_magic)) return std::nullopt;
    const auto field = [&](std::size_t number) {
        return load<std::uint32_t>(&bytes[summary_magic.size() + (number * sizeof(std::uint32_t))]);
    };
    if (field(0) != summary_version) return std::nullopt;
    const std::size_t index_end = summary_header_bytes + field(1);
    if (index_end > bytes.size()) bytes += read_range(*file, bytes.size(), index_end - bytes.size());
    const std::string_view index = std::string_view{bytes}.substr(summary_header_bytes, field(1));
    if (index.empty() || checksum(index) != field(2)) return std::nullopt;

    Summary summary;
    if (!summary.decode_index(index, revision)) return std::nullopt;
    summary.file_ = std::move(file);
    summary.keys_position_ = index_end;
    summary.keys_checksum_ = field(3);
    return summary;
}

bool Summary::decode_index(std::string_view index, Timestamp revision) {
    try {
        Decoder in{index};
        const auto segment = in.number<Offset>();
        if (in.number<std::int64_t>() != revision.time_since_epoch().count()) return false;
        end_ = decode_place(in, segment);
        if (end_.position != 0 || end_.index != 0 || end_.boundary.offset != segment) return false;
        for (std::size_t keys_begin = 0; in.remaining() > 0; keys_begin += stretches_.back().keys_bytes) {
            stretches_.push_back({end_, in.string(), keys_begin, in.number<std::uint32_t>()});
            end_ = decode_place(in, segment);
            if (!comes_before(stretches_.back().start, end_)) return false;
        }
    } catch (const Error&) {
        return false;
    }
    return !stretches_.empty();
}

std::string_view Summary::keys_of(const Stretch& stretch) {
    if (!keys_) {
        const std::size_t bytes = stretches_.back().keys_begin + stretches_.back().keys_bytes;
        keys_ = read_range(*file_, keys_position_, bytes);
        if (keys_->size() != bytes || checksum(*keys_) != keys_checksum_) keys_->clear();
    }
    return keys_->empty() ? "" : std::string_view{*keys_}.substr(stretch.keys_begin, stretch.keys_bytes);
}

const FramePlace& Summary::before(Offset offset) const {
    const auto later = std::ranges::partition_point(
        stretches_, [&](const Stretch& stretch) { return stretch.start.is_at_or_before(offset); });
    return (later == stretches_.begin() ? later : std::prev(later))->start;
}

const FramePlace& Summary::before(Timestamp time) const {
    const auto later = std::ranges::partition_point(
        stretches_, [&](const Stretch& stretch) { return stretch.start.boundary.time < time; });
    return (later == stretches_.begin() ? later : std::prev(later))->start;
}

}  // namespace tailrace::local_log
