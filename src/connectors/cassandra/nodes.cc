#include "connectors/cassandra/nodes.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/report.h"
#include "base/text.h"

namespace tailrace::cassandra {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view agent_prefix = "agent ";
constexpr auto longest_silence = 15s;
constexpr std::uint64_t percent_to_warn_at = 50;

std::optional<Heartbeat> heartbeat_in(const std::filesystem::path& folder) {
    return read_whole_file(folder / heartbeat_name).and_then(&Heartbeat::decode);
}

// One that is sending a backlog has no time for heartbeats.
bool is_silent(const std::filesystem::path& inbox) {
    std::error_code failure;
    const auto since = std::filesystem::file_time_type::clock::now() - longest_silence;
    return std::ranges::none_of(real_file_system().list(inbox), [&](const std::string& name) {
        return std::filesystem::last_write_time(inbox / name, failure) > since;
    });
}

// Whoever deletes segments unread takes the oldest first. So while we keep our newest, none has gone.
bool keeps_sentinel(const NodeSettings& settings) { return !settings.blocks_writes || settings.can_spare_a_segment; }

bool is_sentinel(const NodeSettings& settings, const NodeProgress& progress, SegmentId id) {
    return keeps_sentinel(settings) && id == progress.rbegin()->first;
}

Error gone_from(const std::string& place, const std::string& stem) {
    return history_gap(fmt::format("segment {}.log of {} was deleted before all was read", stem, place));
}

// Throws a history gap if one of them was still needed.
void forget_deleted(NodeProgress& progress, const Listing& listing, const NodeSettings& settings,
                    const std::string& place) {
    std::erase_if(progress, [&](const auto& each) {
        if (listing.segments.contains(each.first)) return false;
        if (each.second.finished_in == 0 || is_sentinel(settings, progress, each.first))
            throw gone_from(place, each.second.stem);
        return true;
    });
}

bool has_any_of(const NodeProgress& progress, const std::filesystem::path& folder) {
    return std::ranges::any_of(list_segments(folder).segments,
                               [&](const auto& each) { return progress.contains(each.first); });
}

bool shows_segments(const std::filesystem::path& folder) {
    try {
        return !list_segments(folder).segments.empty();
    } catch (const Error&) {
        return false;
    }
}

void warn_of_claim_left(const SourceOptions& options, const std::string& folder, const std::string& why) {
    report::warning(fmt::format("{}: {} has left the address, and {}", options.name, folder, why),
                    "If that cdc_raw is not in cdc_dir under another path, delete this source's .tailrace file "
                    "there, which keeps every segment. If the node is to have an agent, start that first.");
}

}  // namespace

SourceHealth health_of_folders(const Address& address, const SourceOptions& options, const NodeSettings& settings) {
    SourceHealth health{.held_bytes = 0};
    const auto weigh = [&](const std::string& name, std::uint64_t bytes) {
        health.held_bytes = std::max(health.held_bytes.value_or(0), bytes);
        if (bytes * 100 <= settings.cdc_space * percent_to_warn_at) return;
        health.warnings.push_back(Problem::warning(
            fmt::format("{} has over half of the {} that cdc_raw may hold, and when that is full Cassandra {}", name,
                        human_size(settings.cdc_space),
                        settings.blocks_writes ? "refuses writes to tables with CDC" : "deletes segments unread"),
            "Keep this source and its agents running, or raise cdc_total_space in cassandra.yaml."));
    };
    for (const std::filesystem::path& folder : address.folders) weigh(folder.string(), list_segments(folder).bytes);
    std::size_t heard = 0;
    for (const std::string& name : real_file_system().list(inbox_of(options))) {
        const std::filesystem::path inbox = inbox_of(options) / name;
        if (const std::optional<Heartbeat> heartbeat = heartbeat_in(inbox))
            weigh("node " + name, heartbeat->held_bytes);
        ++heard;
        if (!is_silent(inbox)) continue;
        health.warnings.push_back(Problem::warning(
            fmt::format("the agent of node {} is silent", name),
            fmt::format("Start it. If the node is gone for good, stop this source and delete {}.", inbox.string())));
    }
    if (heard < address.agents) {
        health.warnings.push_back(
            Problem::warning(fmt::format("{} of {} have been heard from", heard, counted(address.agents, "agent")),
                             "Give this tailrace --listen, and run `tailrace agent` on each node."));
    }
    health.room_bytes = settings.cdc_space - std::min(settings.cdc_space, health.held_bytes.value_or(0));
    return health;
}

class Nodes::Node {
public:
    // An agent's inbox has no claim.
    Node(Nodes& all, const std::string& name, std::filesystem::path folder, std::optional<Claim> claim)
        : all_(all), folder_(std::move(folder)), claim_(std::move(claim)), progress_(all.store_.ledger().nodes[name]) {
        if (claim_) claim_->release({});
    }

    [[nodiscard]] bool is_agent() const { return !claim_; }
    [[nodiscard]] bool is_silent_agent() const { return is_agent() && is_silent(folder_); }
    // It has made its claim, and has sent all that its folder then had.
    [[nodiscard]] bool is_working_agent() const { return is_agent() && looked_at_ > 0 && !is_silent(folder_); }
    [[nodiscard]] Stamp looked_at() const { return looked_at_; }
    [[nodiscard]] std::span<const std::filesystem::path> laggards() const {
        return claim_ ? std::span{claim_->laggards()} : std::span<const std::filesystem::path>{};
    }

    void look() {
        // Before the listing, which then has all that it speaks of.
        const Heartbeat heartbeat = is_agent() ? heartbeat_in(folder_).value_or(Heartbeat{})
                                               : Heartbeat{wall_time().time_since_epoch().count()};
        Listing listing = list_segments(folder_);
        if (listing.is_whole) looked_at_ = std::max(looked_at_, heartbeat.looked_at);
        if (const auto lost = SegmentFile::named_by(heartbeat.lost)) expect_all_sent(listing, lost->first);
        forget_deleted(progress_, listing, all_.settings_, place());
        unread_.clear();
        for (auto& [id, file] : listing.segments) {
            if (!file.reach) continue;
            const SegmentProgress& progress = progress_.try_emplace(id, file.stem).first->second;
            const bool has_more = file.reach->is_final || file.reach->offset > progress.place.plain;
            if (progress.finished_in == 0 && has_more) unread_.emplace(id, std::move(file));
        }
    }

    // The next mutation's timestamp.
    std::optional<Stamp> peek() {
        while (!next_ && !unread_.empty()) {
            const auto& [id, file] = *unread_.begin();
            const Reach reach = file.reach.value_or(Reach{});
            SegmentProgress& progress = progress_.at(id);
            if (!reader_) reader_ = open(file, progress.place);
            const std::optional<std::string_view> mutation = reader_->next(reach);
            if (mutation && guarded([&] { return all_.wanted_(*mutation); })) {
                next_ = mutation;
                stamp_ = guarded([&] { return first_stamp(*mutation); });
                break;
            }
            progress.place = reader_->place();
            if (mutation) continue;
            if (reach.is_final) progress.finished_in = all_.store_.coming_batch();
            reader_.reset();
            unread_.erase(unread_.begin());
        }
        return next_ ? std::optional{stamp_} : std::nullopt;
    }

    void pop(const std::function<void(std::string_view)>& take) {
        guarded([&] { take(next_.value_or("")); });
        progress_.at(unread_.begin()->first).place = reader_->place();
        next_.reset();
    }

    void confirm(std::uint64_t batch) {
        std::map<SegmentId, SegmentFile> done;
        for (const auto& [id, segment] : progress_) {
            const bool is_logged = segment.finished_in != 0 && segment.finished_in <= batch;
            if (is_logged && !is_sentinel(all_.settings_, progress_, id)) done[id] = {segment.stem};
        }
        if (claim_) {
            claim_->release(done);
            return;
        }
        FileSystem& files = real_file_system();
        for (const SegmentFile& segment : done | std::views::values) {
            if (!files.size_of(folder_ / segment.name())) continue;
            files.open_to_write(folder_ / segment.receipt_name());
            files.remove(folder_ / segment.name());
            files.remove(folder_ / segment.index_name());
        }
    }

private:
    [[nodiscard]] std::string place() const {
        return is_agent() ? "node " + folder_.filename().string() : folder_.string();
    }
    [[nodiscard]] Error gone(const std::string& stem) const { return gone_from(place(), stem); }

    void expect_all_sent(const Listing& listing, SegmentId lost) const {
        for (const auto& [id, file] : listing.segments) {
            const bool is_last = id == listing.segments.rbegin()->first;
            if (id <= lost && (!file.reach || !file.reach->is_final || is_last) && listing.segments.contains(lost))
                throw gone(file.stem);
        }
    }

    [[nodiscard]] std::unique_ptr<SegmentReader> open(const SegmentFile& file, const Place& place) const {
        std::unique_ptr<File> opened = real_file_system().open_to_read(folder_ / file.name());
        if (!opened) throw gone(file.stem);
        return std::make_unique<SegmentReader>(std::move(opened), folder_ / file.name(), place);
    }

    template <typename Work>
    std::invoke_result_t<Work> guarded(Work work) const {
        try {
            return work();
        } catch (const Malformed& error) {
            throw reader_->damage(error.message());
        }
    }

    Nodes& all_;
    const std::filesystem::path folder_;
    std::optional<Claim> claim_;
    NodeProgress& progress_;
    Stamp looked_at_ = 0;
    std::map<SegmentId, SegmentFile> unread_;
    std::unique_ptr<SegmentReader> reader_;  // Of the first of those.
    std::optional<std::string_view> next_;
    Stamp stamp_ = no_stamp;
};

Nodes::Nodes(const Address& address, const SourceOptions& options, const NodeSettings& settings, Store& store,
             Wanted wanted)
    : address_(address), options_(options), settings_(settings), store_(store), wanted_(std::move(wanted)) {
    if (address.agents > 0) make_private_directories(inbox_of(options));
    sort_out_ledger();
    for (const std::filesystem::path& folder : address.folders)
        nodes_[folder.string()] = std::make_unique<Node>(*this, folder.string(), folder, claim_on(folder, options));
}

Nodes::~Nodes() = default;

void Nodes::sort_out_ledger() {
    auto& known = store_.ledger().nodes;
    std::erase_if(known, [&](const auto& each) {
        return each.first.starts_with(agent_prefix) &&
               !real_file_system().size_of(inbox_of(options_) / each.first.substr(agent_prefix.size()));
    });
    leaving_ = claimed_folders(options_);
    for (const std::string& name : known | std::views::keys) {
        if (!name.starts_with(agent_prefix)) leaving_.emplace(name);
    }
    Folders arrived;
    for (const std::filesystem::path& folder : address_.folders) {
        if (leaving_.erase(folder) == 0 && claim_on(folder, options_).is_there()) arrived.insert(folder);
    }
    const auto follow = [&](const auto& is_same) {
        std::erase_if(leaving_, [&](const std::filesystem::path& former) {
            const auto same = std::ranges::find_if(address_.folders, std::bind_front(is_same, former));
            if (same == address_.folders.end()) return false;
            if (auto progress = known.extract(former.string())) known.try_emplace(*same, std::move(progress.mapped()));
            arrived.erase(*same);
            return true;
        });
    };
    follow([](const auto& former, const auto& folder) {
        std::error_code unreachable;
        return std::filesystem::equivalent(folder, former, unreachable);
    });
    // A new path that has our claim is an old one that has gone. If no segment tells which, the first look finds a gap.
    const auto may_have_moved = [&](const auto& former, const auto& folder) {
        return arrived.contains(folder) && !claim_on(former, options_).is_there();
    };
    follow([&](const auto& former, const auto& folder) {
        return may_have_moved(former, folder) && known.contains(former) && has_any_of(known.at(former), folder);
    });
    follow(may_have_moved);
    save_folders();
}

void Nodes::save_folders() const {
    Folders all = leaving_;
    all.insert(address_.folders.begin(), address_.folders.end());
    save_claimed_folders(options_, all);
}

// Its node may be getting an agent. Until that works, only our claim keeps the segments, and only we can see a gap.
bool Nodes::awaits_agent(const std::filesystem::path& former) const {
    std::size_t working = 0;
    for (const auto& [name, node] : nodes_) {
        if (!node->is_working_agent()) continue;
        if (Claim{former, options_.name, name}.is_there()) return false;
        ++working;
    }
    return working < address_.agents;
}

// A folder that is not mounted just now may come back with the claim, so it stays listed.
bool Nodes::try_to_leave(const std::filesystem::path& former) {
    auto& known = store_.ledger().nodes;
    Claim claim = claim_on(former, options_);
    const bool is_claimed = claim.is_there();
    if (is_claimed && address_.agents > 0 && known.contains(former))
        forget_deleted(known.at(former), list_segments(former), settings_, former);
    if (awaits_agent(former)) return false;
    const bool is_news = known.erase(former) > 0;
    try {
        if (is_claimed) claim.withdraw();
    } catch (const Error& error) {
        if (is_news) warn_of_claim_left(options_, former, error.message());
        return false;
    }
    if (!is_claimed && is_news) warn_of_claim_left(options_, former, "this source's claim is not found there");
    return is_claimed || shows_segments(former);
}

void Nodes::look() {
    for (const std::string& agent : real_file_system().list(inbox_of(options_))) {
        const std::string name = std::string{agent_prefix} + agent;
        if (!nodes_.contains(name))
            nodes_[name] = std::make_unique<Node>(*this, name, inbox_of(options_) / agent, std::nullopt);
    }
    for (const auto& node : nodes_ | std::views::values) node->look();
    if (std::erase_if(leaving_, [&](const auto& former) { return try_to_leave(former); }) > 0) save_folders();
}

bool Nodes::feed(const std::function<void(std::string_view)>& take) {
    Node* first = nullptr;
    Stamp lowest = never;
    for (const auto& node : nodes_ | std::views::values) {
        const std::optional<Stamp> stamp = node->peek();
        if (stamp && (first == nullptr || *stamp < lowest)) std::tie(first, lowest) = std::pair{node.get(), *stamp};
    }
    if (first != nullptr) first->pop(take);
    return first != nullptr;
}

Stamp Nodes::read_up_to(std::size_t spare_nodes) const {
    Stamp all = never;
    Stamp heard = never;
    std::size_t silent = address_.agents;
    std::size_t agents = 0;
    for (const auto& node : nodes_ | std::views::values) {
        all = std::min(all, node->looked_at());
        if (node->is_agent() && ++agents > address_.agents) ++silent;
        if (node->is_silent_agent()) continue;
        heard = std::min(heard, node->looked_at());
        if (node->is_agent()) --silent;
    }
    // Each gets the time to come back after we have been away.
    const bool does_without = silent <= spare_nodes && Clock::now() - started_ > longest_silence;
    const Stamp looked = does_without ? heard : agents < address_.agents ? 0 : all;
    return looked == never ? 0 : looked - std::chrono::microseconds{settings_.sync_delay}.count();
}

void Nodes::confirm(std::uint64_t batch) {
    for (const auto& node : nodes_ | std::views::values) node->confirm(batch);
}

Problems Nodes::warnings() const {
    Problems found;
    for (const std::filesystem::path& former : leaving_) {
        if (!awaits_agent(former) || !store_.ledger().nodes.contains(former)) continue;
        if (!claim_on(former, options_).is_there()) {
            found.push_back(Problem::warning(
                fmt::format("{} has left the address and cannot be reached, so a gap there goes unnoticed",
                            former.string()),
                "Mount it until that node's agent works."));
            continue;
        }
        found.push_back(Problem::warning(
            fmt::format("{} has left the address, and keeps every segment until its agent works", former.string()),
            "Start that node's agent. If it is to have none, start all the others."));
    }
    for (const auto& node : nodes_ | std::views::values) {
        for (const std::filesystem::path& claim : node->laggards()) {
            found.push_back(
                Problem::warning(fmt::format("segments are kept for another reader, which has {}", claim.string()),
                                 "Run that source or agent. If it is gone for good, delete the file."));
        }
    }
    return found;
}

}  // namespace tailrace::cassandra
