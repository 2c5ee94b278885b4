#include "connectors/postgres/source_spool.h"

#include <fmt/format.h>

#include <array>

#include "connectors/postgres/source_history.h"
#include "log/format.h"

namespace tailrace::postgres {
namespace {

constexpr std::uint64_t spool_format = 1;
constexpr const char* extent_name = "extent";
constexpr const char* messages_name = "messages";

constexpr std::size_t header_bytes = 8;
constexpr std::size_t block_target_bytes = std::size_t{1} << 20U;
// The copy needs the disk more than the spool does, and the log will need room for what the spool holds.
constexpr std::uint64_t spare_bytes = std::uint64_t{256} << 20U;

std::string header_of(std::string_view bytes) {
    Buffer header;
    header.put(static_cast<std::uint32_t>(bytes.size()));
    header.put(local_log::checksum(bytes));
    return std::string(header.view());
}

void write_extent(const std::filesystem::path& folder, const SpoolExtent& extent) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(spool_format);
    out.string(extent.identity);
    out.number(extent.from);
    out.string(extent.end.encode().encoded);
    out.number(extent.messages);
    replace_file_durably(folder / extent_name, header_of(bytes.view()).append(bytes.view()));
}

}  // namespace

std::optional<SpoolExtent> read_spool_extent(const std::filesystem::path& folder) {
    const std::optional<std::string> stored = folder.empty() ? std::nullopt : read_whole_file(folder / extent_name);
    if (!stored || stored->size() < header_bytes) return std::nullopt;
    const std::string_view bytes = std::string_view{*stored}.substr(header_bytes);
    if (!stored->starts_with(header_of(bytes))) return std::nullopt;
    Decoder in{bytes};
    in.expect_version(spool_format, "the spool");
    return SpoolExtent{in.string(), in.number<Lsn>(), WalPosition::decode({in.string()}), in.number()};
}

// An extent must never outlast its messages.
void discard_spool(const std::filesystem::path& folder) {
    FileSystem& files = real_file_system();
    if (folder.empty() || files.list(folder).empty()) return;
    files.remove(folder / extent_name);
    files.sync_directory(folder);
    files.remove(folder / messages_name);
}

SpoolWriter::SpoolWriter(std::filesystem::path folder, std::string identity, const WalPosition& from)
    : folder_(std::move(folder)), reached_{std::move(identity), from.lsn, from}, synced_end_(from.lsn) {
    discard_spool(folder_);
    make_private_directories(folder_);
    file_ = real_file_system().open_to_write(folder_ / messages_name);
    real_file_system().sync_directory(folder_);
}

void SpoolWriter::append(std::string_view message) {
    Encoder{block_}.string(message);
    ++appended_;
    if (block_.size() >= block_target_bytes) write_block();
}

void SpoolWriter::reach(Lsn lsn) {
    if (lsn <= reached_.end.lsn) return;
    reached_.end = WalPosition::after_copy(lsn, reached_.end.timeline, reached_.end.from_standby);
    reached_.messages = appended_;
}

Lsn SpoolWriter::sync() {
    if (reached_.end.lsn == synced_end_) return synced_end_;
    if (block_.size() > 0) write_block();
    file_->sync();
    // If the next step fails, either extent may be the one that lasts.
    synced_bytes_ = bytes_;
    write_extent(folder_, reached_);
    return synced_end_ = reached_.end.lsn;
}

void SpoolWriter::abandon() { file_->truncate(synced_bytes_); }

void SpoolWriter::write_block() {
    std::error_code unknown;
    if (const auto space = std::filesystem::space(folder_, unknown);
        !unknown && space.available < bytes_ + spare_bytes) {
        throw Error{ErrorKind::needs_person, fmt::format("the disk that holds {} is nearly full", folder_.string()),
                    "Free space on it."};
    }
    file_->write_at(bytes_, header_of(block_.view()), block_.view());
    bytes_ += header_bytes + block_.size();
    block_.clear();
}

SpoolReader::SpoolReader(const std::filesystem::path& folder, const SpoolExtent& extent)
    : path_(folder / messages_name), file_(real_file_system().open_to_read(path_)), left_(extent.messages) {}

std::optional<std::string_view> SpoolReader::next() {
    if (left_ == 0) return std::nullopt;
    if (messages_.remaining() == 0) read_block();
    --left_;
    return messages_.view();
}

void SpoolReader::read_block() {
    const auto damaged = [&] {
        return history_gap(fmt::format("the spool {} is damaged at byte {}, and the source no longer has its changes",
                                       path_.string(), next_byte_));
    };
    std::array<char, header_bytes> header{};
    if (!file_ || file_->read_at(next_byte_, header) < header_bytes) throw damaged();
    const auto size = load<std::uint32_t>(header.data());
    if (size == 0 || next_byte_ + header_bytes + size > file_->size()) throw damaged();
    block_.resize(size);
    if (file_->read_at(next_byte_ + header_bytes, block_) < size ||
        header_of(block_) != std::string_view{header.data(), header.size()}) {
        throw damaged();
    }
    next_byte_ += header_bytes + size;
    messages_ = Decoder{block_};
}

}  // namespace tailrace::postgres
