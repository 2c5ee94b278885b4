// position := sum-of-offsets " " format (" " topic ":" partition ":" offset | " " topic ":" id)*
#include "connectors/kafka/source_offsets.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "records/properties.h"

namespace tailrace::kafka {
namespace {

constexpr std::string_view offsets_format = "1";

}  // namespace

Offsets Offsets::decode(const Position& position) {
    Offsets offsets;
    const std::vector<std::string> words = records::split_on(position.encoded, ' ');
    if (!words.empty() && (words.size() < 2 || words[1] != offsets_format))
        throw Error{ErrorKind::needs_person, "the log is of another kind of source, or of a newer tailrace",
                    "Give another --name or --data."};
    for (std::size_t index = 2; index < words.size(); ++index) {
        const std::vector<std::string> parts = records::split_on(words[index], ':');
        if (parts.size() == 2) {
            offsets.topic_ids[parts[0]] = parts[1];
            continue;
        }
        offsets.next[{parts.at(0), parse_number<int>(parts.at(1)).value()}] =
            parse_number<std::int64_t>(parts.at(2)).value();
    }
    return offsets;
}

Position Offsets::encode() const {
    std::int64_t sum = 0;
    std::string list;
    for (const auto& [partition, offset] : next) {
        sum += offset;
        fmt::format_to(std::back_inserter(list), " {}:{}:{}", partition.topic, partition.number, offset);
    }
    for (const auto& [topic, id] : topic_ids) fmt::format_to(std::back_inserter(list), " {}:{}", topic, id);
    return {fmt::format("{} {}{}", sum, offsets_format, list)};
}

bool Offsets::is_before(const Offsets& other) const {
    return std::ranges::any_of(other.next, [&](const auto& each) {
        return (next.contains(each.first) ? next.at(each.first) : 0) < each.second;
    });
}

}  // namespace tailrace::kafka
