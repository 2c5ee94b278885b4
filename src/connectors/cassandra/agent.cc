#include "connectors/cassandra/agent.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/report.h"
#include "connectors/cassandra/folder.h"
#include "storage/http.h"
#include "storage/url.h"

namespace tailrace::cassandra {
namespace {

using namespace std::chrono_literals;

constexpr auto pause = 200ms;
constexpr auto pause_after_failure = 1s;
constexpr std::size_t piece_bytes = std::size_t{2} << 20U;
constexpr std::size_t largest_answer = std::size_t{16} << 20U;

using Sizes = std::map<std::string, std::uint64_t>;

// Lasts until something fails, so it never relies on what a server may have lost.
class Mirror {
public:
    Mirror(const AgentOptions& options, Claim& claim, const std::stop_token& stop)
        : options_(options),
          claim_(claim),
          http_(stop),
          url_(fmt::format("{}/api/v1/sources/{}/inbox/{}", options.server, storage::percent_encoded(options.source),
                           storage::percent_encoded(options.node))) {}

    void bring_up_to_date() {
        const auto [asked_at, inbox] = read_inbox();
        const Listing listing = list_segments(options_.folder);
        Heartbeat heartbeat{looked_at_, listing.bytes};
        std::map<SegmentId, SegmentFile> done;
        std::string newest;
        for (const auto& [name, size] : inbox) {
            const auto named = SegmentFile::named_by(name);
            if (!named) continue;
            const auto& [id, segment] = *named;
            const bool is_here = listing.segments.contains(id);
            if (name == segment.name()) newest = name;
            if (name == segment.receipt_name() && is_here) {
                done.insert(*named);
            } else if (name == segment.receipt_name()) {
                for (const std::string& each : {segment.index_name(), segment.receipt_name()})
                    send("DELETE", "/" + each);
            } else if (name == segment.name() && !is_here && !inbox.contains(segment.receipt_name())) {
                heartbeat.lost = name;
            }
        }
        claim_.release(done);
        // It also marks the folder as an inbox, whose files the source takes as they are.
        if (!inbox.contains(heartbeat_name)) send(heartbeat);
        // Its successors may have gone too, and later segments would hide that from the source.
        if (!newest.empty() && heartbeat.lost == newest) return send(heartbeat);
        std::erase_if(sent_, [&](const auto& each) { return !listing.segments.contains(each.first); });
        for (const auto& [id, segment] : listing.segments) {
            if (segment.reach && !done.contains(id)) send_segment(segment, *segment.reach, sent_[id], inbox);
        }
        if (listing.is_whole) heartbeat.looked_at = looked_at_ = asked_at;
        send(heartbeat);
    }

private:
    struct Sent {
        Place end;
        std::string index;
    };

    std::pair<std::int64_t, Sizes> read_inbox() {
        try {
            const nlohmann::json answer = nlohmann::json::parse(send("GET", ""));
            return {answer.at("time").get<std::int64_t>(), answer.at("files").get<Sizes>()};
        } catch (const nlohmann::json::exception&) {
            throw Error{ErrorKind::needs_person, options_.server + " does not answer as tailrace does", "Check --to."};
        }
    }

    // Whole sections only, since the node is still writing what follows them.
    void send_segment(const SegmentFile& segment, const Reach& reach, Sent& sent, const Sizes& inbox) {
        const std::filesystem::path path = options_.folder / segment.name();
        std::unique_ptr<File> file = real_file_system().open_to_read(path);
        if (!file) throw Error{ErrorKind::passing, path.string() + " was deleted before it was sent"};
        SegmentReader reader{std::move(file), path, sent.end};
        reader.skip(reach);
        sent.end = reader.place();
        const auto there = inbox.find(segment.name());
        for (std::uint64_t at = there != inbox.end() ? there->second : 0; at < sent.end.section; at += piece_.size()) {
            piece_.resize(std::min<std::uint64_t>(piece_bytes, sent.end.section - at));
            if (reader.file().read_at(at, piece_) != piece_.size()) throw reader.damage("the file is cut short");
            send("PUT", fmt::format("/{}?at={}", segment.name(), at), piece_);
        }
        std::string index = index_text({sent.end.plain, reach.is_final});
        if (index != sent.index || !inbox.contains(segment.index_name()))
            send("PUT", "/" + segment.index_name(), index);
        sent.index = std::move(index);
    }

    void send(const Heartbeat& heartbeat) { send("PUT", std::string{"/"} + heartbeat_name, heartbeat.encode()); }

    std::string send(const char* method, const std::string& path, std::string_view body = {}) {
        storage::HttpRequest request{
            .method = method, .url = url_ + path, .body = body, .most_body_bytes = largest_answer};
        request.headers.emplace_back("Content-Type: application/octet-stream");
        if (!options_.secret_token.empty()) request.headers.push_back("Authorization: Bearer " + options_.secret_token);
        storage::HttpResponse response = http_.send(request);
        if (response.is_success()) return std::move(response.body);
        const nlohmann::json answer = nlohmann::json::parse(response.body, nullptr, false);
        const auto said = [&](const char* name, const char* otherwise) {
            const auto found = answer.find(name);
            return found != answer.end() && found->is_string() ? fmt::format("{:.300}", found->get<std::string>())
                                                               : otherwise;
        };
        const std::string message =
            fmt::format("{} answered {}: {}", options_.server, response.status, said("message", "no reason"));
        if (response.status == 401 || response.status == 403)
            throw Error{ErrorKind::needs_person, message,
                        "Give the server's admin token in --token-file or $TAILRACE_TOKEN."};
        // The source may have yet to start, or be starting anew.
        const bool may_pass = response.is_passing() || response.status == 404 || response.status == 409;
        throw Error{may_pass ? ErrorKind::passing : ErrorKind::needs_person, message, said("remedy", "Check --to.")};
    }

    const AgentOptions& options_;
    Claim& claim_;
    storage::HttpClient http_;
    const std::string url_;
    std::map<SegmentId, Sent> sent_;
    std::string piece_;
    std::int64_t looked_at_ = 0;
};

}  // namespace

void run_agent(const AgentOptions& options, const std::stop_token& stop) {
    list_segments(options.folder);
    // Not by the server's address, which may change.
    Claim claim{options.folder, options.source, "agent " + options.node};

    std::string last_said;
    while (true) {
        try {
            for (Mirror mirror{options, claim, stop};; sleep_for(pause, stop)) {
                mirror.bring_up_to_date();
                std::string news = claim.laggards().empty() ? "sending" : claim.laggards()[0].string();
                if (news == last_said) continue;
                if (claim.laggards().empty()) {
                    report::info(fmt::format("sending {} to source {} at {}, as node {}", options.folder.string(),
                                             options.source, options.server, options.node));
                } else {
                    report::warning("segments are kept for another reader, which has " + news,
                                    "Run that source or agent. If it is gone for good, delete the file.");
                }
                last_said = std::move(news);
            }
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::passing) throw;
            if (std::exchange(last_said, error.message()) != error.message())
                report::warning(error.message() + "; trying again", error.remedy());
            sleep_for(pause_after_failure, stop);
        }
    }
}

}  // namespace tailrace::cassandra
