#include "connectors/cassandra/folder.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/text.h"

namespace tailrace::cassandra {
namespace {

constexpr std::string_view segment_prefix = "CommitLog-";
constexpr std::string_view claim_suffix = ".tailrace";
constexpr std::string_view claim_heading = "format 1\n";
constexpr int heartbeat_format = 1;
constexpr std::size_t most_kept_without_remark = 2;
// An index that stays empty was left so by a crash.
constexpr std::chrono::seconds longest_rewrite{2};

std::optional<struct stat> status_of(const std::filesystem::path& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0) return status;
    if (errno == ENOENT) return std::nullopt;
    throw file_error("examine", path, errno);
}

std::optional<Reach> parse_index(const std::filesystem::path& path, std::string_view text, std::uint64_t file_size) {
    if (text.empty()) return std::nullopt;
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::optional<std::uint64_t> offset = parse_number<std::uint64_t>(text.substr(0, end));
    if (!offset) {
        throw Error{ErrorKind::needs_person, fmt::format("{} does not start with an offset", path.string()),
                    "Move it away with its segment, and run with --on-gap recopy."};
    }
    const bool is_final = text.contains("COMPLETED");
    // A node that replays a segment after a crash writes the size of the file.
    return Reach{*offset, is_final, is_final && *offset == file_size};
}

}  // namespace

std::optional<std::pair<SegmentId, SegmentFile>> SegmentFile::named_by(std::string_view name) {
    if (!name.starts_with(segment_prefix)) return std::nullopt;
    const std::string_view stem = name.substr(0, name.find_first_of("._"));
    const std::optional<SegmentId> id = parse_number<SegmentId>(stem.substr(stem.rfind('-') + 1));
    if (!id || stem.contains('/')) return std::nullopt;
    return std::pair{*id, SegmentFile{std::string{stem}}};
}

Listing list_segments(const std::filesystem::path& folder) {
    if (!status_of(folder)) {
        throw Error{ErrorKind::needs_person, fmt::format("there is no folder {}", folder.string()),
                    "Give the folder that cdc_raw_directory in cassandra.yaml names, as this machine sees it."};
    }
    Listing listing;
    std::vector<SegmentId> left_by_node;
    SegmentId newest = 0;
    for (const std::string& name : real_file_system().list(folder)) {
        auto named = SegmentFile::named_by(name);
        if (!named || name != named->second.name()) continue;
        const std::optional<struct stat> status = status_of(folder / name);
        if (!status) continue;
        SegmentFile& segment = listing.segments.insert(std::move(*named)).first->second;
        listing.bytes += static_cast<std::uint64_t>(status->st_size);
        const std::filesystem::path index = folder / segment.index_name();
        const std::optional<std::string> text = read_whole_file(index);
        if (!text) continue;
        segment.reach = parse_index(index, *text, static_cast<std::uint64_t>(status->st_size));
        if (segment.reach) {
            newest = std::max(newest, named->first);
            if (status->st_nlink == 1 && !segment.reach->is_final) left_by_node.push_back(named->first);
        } else if (const std::optional<struct stat> written = status_of(index)) {
            listing.is_whole &= wall_time() - Timestamp{std::chrono::seconds{written->st_mtime}} > longest_rewrite;
        }
    }
    // A crash can leave an index unfinished for good. The node has then let go of its own link, and gone on.
    for (const SegmentId id : left_by_node) {
        if (id < newest && !status_of(folder / heartbeat_name)) listing.segments[id].reach = Reach{0, true, true};
    }
    return listing;
}

std::string index_text(const Reach& reach) {
    return fmt::format("{}{}", reach.offset, reach.is_final ? "\nCOMPLETED" : "");
}

Claim::Claim(std::filesystem::path folder, std::string_view reader, std::string_view owner)
    : folder_(std::move(folder)),
      name_(fmt::format("{}-{:08x}{}", reader, XXH32(owner.data(), owner.size(), 0), claim_suffix)) {}

void Claim::release(const std::map<SegmentId, SegmentFile>& done) {
    FileSystem& files = real_file_system();
    std::string text{claim_heading};
    for (const SegmentFile& segment : done | std::views::values) text += segment.name() + "\n";
    if (text != written_ || !is_there()) replace_file(folder_ / name_, text);
    written_ = std::move(text);
    laggards_.clear();
    if (done.empty()) return;

    std::map<SegmentId, SegmentFile> unwanted = done;
    for (const std::string& name : files.list(folder_)) {
        const std::optional<std::string> theirs =
            name.ends_with(claim_suffix) && name != name_ ? read_whole_file(folder_ / name) : std::nullopt;
        if (!theirs) continue;
        std::size_t kept = 0;
        for (const auto& [id, segment] : done) {
            if (theirs->contains(segment.name())) continue;
            unwanted.erase(id);
            ++kept;
        }
        if (kept > most_kept_without_remark) laggards_.push_back(folder_ / name);
    }
    for (const SegmentFile& segment : unwanted | std::views::values) {
        files.remove(folder_ / segment.name());
        files.remove(folder_ / segment.index_name());
    }
}

bool Claim::is_there() const {
    std::error_code unreachable;
    return std::filesystem::exists(folder_ / name_, unreachable);
}

void Claim::withdraw() { real_file_system().remove(folder_ / name_); }

std::string Heartbeat::encode() const {
    return nlohmann::json{
        {"format", heartbeat_format}, {"looked_at", looked_at}, {"held_bytes", held_bytes}, {"lost", lost}}
        .dump();
}

std::optional<Heartbeat> Heartbeat::decode(const std::string& text) {
    try {
        const nlohmann::json json = nlohmann::json::parse(text);
        if (json.at("format") != heartbeat_format)
            throw Error{ErrorKind::needs_person, "an agent is of a newer tailrace", "Upgrade this tailrace."};
        return Heartbeat{json.at("looked_at").get<std::int64_t>(), json.at("held_bytes").get<std::uint64_t>(),
                         json.at("lost").get<std::string>()};
    } catch (const nlohmann::json::exception&) {
        return std::nullopt;  // A power cut may leave it empty.
    }
}

}  // namespace tailrace::cassandra
