// position := time " " format " " as_of " " changes " " streams-as-JSON
#include "connectors/dynamodb/position.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <set>

#include "base/error_code.h"
#include "base/text.h"

namespace tailrace::dynamodb {
namespace {

constexpr std::uint64_t position_format = 1;
// A shard that one listing leaves out must not look new in the next.
constexpr auto finished_kept_for = stream_retention + std::chrono::hours{6};

// Every entry of the log has the position, and most of the shards in it are finished.
std::string digest_of(const std::string& shard) { return fmt::format("{:x}", XXH3_64bits(shard.data(), shard.size())); }

std::int64_t seconds_of(ServerTime time) { return time.time_since_epoch().count(); }
ServerTime time_in(const Json& seconds) { return ServerTime{std::chrono::seconds{seconds.get<std::int64_t>()}}; }

[[noreturn]] void refuse_position() {
    throw Error{ErrorKind::needs_person, "the log is of another kind of source, or of a newer tailrace",
                "Give another --name or --data."};
}

Stamp take_stamp(std::string_view& rest) {
    const auto word = [&] {
        const std::size_t space = rest.find(' ');
        if (space == std::string_view::npos) refuse_position();
        return parse_number<std::uint64_t>(std::exchange(rest, rest.substr(space + 1)).substr(0, space));
    };
    word();
    const auto format = word();
    const auto as_of = word();
    const auto changes = word();
    if (format != position_format || !as_of || !changes) refuse_position();
    return {*as_of, *changes};
}

}  // namespace

// The pages of a listing are from different moments, so a parent may show as open beside its child.
StreamPlace StreamPlace::at_start(std::string arn, const Listing& listing, ServerTime now) {
    StreamPlace place{.arn = std::move(arn), .read_to = now};
    for (const Shard& shard : listing.shards) {
        if (shard.is_closed) place.finish(shard.id, now);
        if (!shard.parent.empty()) place.finish(shard.parent, now);
    }
    place.admit(listing, now);
    return place;
}

void StreamPlace::finish(const std::string& shard, ServerTime now) {
    finished[digest_of(shard)] = now;
    open.erase(shard);
}

std::string StreamPlace::admit(const Listing& listing, ServerTime now) {
    std::set<std::string> listed;
    for (const Shard& shard : listing.shards) listed.insert(digest_of(shard.id));
    std::string missing;
    for (const Shard& shard : listing.shards) {
        if (open.contains(shard.id) || finished.contains(digest_of(shard.id))) continue;
        if (shard.parent.empty() || finished.contains(digest_of(shard.parent))) {
            open[shard.id] = {};
        } else if (!open.contains(shard.parent) && !listed.contains(digest_of(shard.parent))) {
            missing = shard.parent;
        }
    }
    std::erase_if(finished, [&](const auto& each) {
        return !listed.contains(each.first) && now - each.second > finished_kept_for;
    });
    return missing;
}

Stamp Stamp::of(const Position& position) {
    std::string_view rest = position.encoded;
    return rest.empty() ? Stamp{} : take_stamp(rest);
}

Position encode_position(Stamp stamp, const StreamPlaces& places) {
    Json streams = Json::array();
    for (const auto& [table, place] : places) {
        Json finished = Json::object();
        for (const auto& [shard, when] : place.finished) finished[shard] = seconds_of(when);
        streams.push_back({{"table", std::to_underlying(table)},
                           {"arn", place.arn},
                           {"open", place.open},
                           {"finished", std::move(finished)},
                           {"read_to", seconds_of(place.read_to)},
                           {"scanned_to", seconds_of(place.scanned_to)},
                           {"copied_to", seconds_of(place.copied_to)},
                           {"from", seconds_of(place.from)},
                           {"awaits_copy", place.awaits_copy}});
    }
    const ServerTime time{std::chrono::seconds{static_cast<std::int64_t>(stamp.as_of / 1000)}};
    return {fmt::format("{:%FT%TZ} {} {} {} {}", time, position_format, stamp.as_of, stamp.changes, streams.dump())};
}

StreamPlaces places_in(const Position& position) {
    std::string_view rest = position.encoded;
    if (rest.empty()) return {};
    take_stamp(rest);
    try {
        StreamPlaces places;
        for (const Json& stream : Json::parse(rest)) {
            StreamPlace& place = places[TableId{stream.at("table").get<std::uint64_t>()}];
            stream.at("arn").get_to(place.arn);
            stream.at("open").get_to(place.open);
            for (const auto& [shard, when] : stream.at("finished").items()) place.finished[shard] = time_in(when);
            place.read_to = time_in(stream.at("read_to"));
            place.scanned_to = time_in(stream.at("scanned_to"));
            place.copied_to = time_in(stream.at("copied_to"));
            place.from = time_in(stream.at("from"));
            stream.at("awaits_copy").get_to(place.awaits_copy);
        }
        return places;
    } catch (const Json::exception&) {
        refuse_position();
    }
}

bool is_later_sequence(std::string_view sequence, std::string_view than) {
    const auto magnitude = [](std::string_view digits) {
        digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
        return std::pair{digits.size(), digits};
    };
    return than.empty() || magnitude(sequence) > magnitude(than);
}

Error history_gap(const std::string& table, const std::string& why) {
    return {ErrorKind::needs_person, fmt::format("the stream of table {} has a gap: {}", table, why),
            "Run with --on-gap recopy (on_gap: recopy), which scans that table again.", error_code::history_gap};
}

void minding_gaps(const std::string& table, const std::string& shard, const std::function<void()>& requests) {
    try {
        requests();
    } catch (const Error& error) {
        if (error.code() == refusal::trimmed)
            throw history_gap(table, "DynamoDB has trimmed shard " + shard + " past the log's place");
        if (error.code() == refusal::not_found)
            throw history_gap(table, "shard " + shard + " went before it had been read to its end");
        throw;
    }
}

void expect_untrimmed(const std::string& table, Clock::duration unread_for) {
    if (unread_for > stream_retention)
        throw history_gap(table, "it has not been read for over 24 hours, which is all that DynamoDB keeps");
}

}  // namespace tailrace::dynamodb
