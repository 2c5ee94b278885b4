#include "topics/captured_lookahead.h"

#include <algorithm>
#include <limits>

#include "change/frame.h"

namespace tailrace::captured {
namespace {

constexpr std::size_t near_bytes = std::size_t{64} << 20U;
constexpr std::size_t any_bytes = std::numeric_limits<std::size_t>::max();

using Answer = std::optional<bool>;

struct Search {
    Offset from{};
    Offset end{};
    std::size_t most_bytes = any_bytes;
    bool if_far = false;
    bool if_none = false;
};

// The first answer that a mark for every consumer gives.
template <typename Ask>
bool first_answer(const Log& log, const Search& search, Ask ask) {
    const auto reader = log.read_from(search.from);
    for (std::size_t bytes = 0; bytes < search.most_bytes;) {
        const std::optional<StoredFrame> stored = reader->next();
        if (!stored || stored->offset >= search.end) return search.if_none;
        bytes += stored->size;
        const Frame frame = FrameDecoder::decode_without_changes(stored->payload());
        if (!frame.audience.empty()) continue;
        for (const Mark& mark : frame.marks) {
            if (const Answer answer = ask(mark)) return *answer;
        }
    }
    return search.if_far;
}

template <typename... Kinds>
bool is_any_of(const Mark& mark) {
    return (std::holds_alternative<Kinds>(mark) || ...);
}

bool waits_for_copy(const TableMoment& moment) {
    return moment.needs_copy && std::ranges::none_of(moment.copies, [](const auto& each) { return each.second.begun; });
}

}  // namespace

// Only a table that waits is copied whole. Chunks prove nothing, since the user may ask for them at any time.
bool is_streaming_at(const TableMoment& moment, Offset offset) {
    const bool at_end = !waits_for_copy(moment);
    if (offset >= moment.end) return at_end;
    if (moment.only_first_snapshot && !moment.needs_copy) return true;
    const Search search{.from = offset, .end = moment.end, .most_bytes = near_bytes, .if_far = true, .if_none = at_end};
    return first_answer(*moment.log, search, [&](const Mark& mark) -> Answer {
        using namespace mark;
        if (table_of(mark) != moment.schema->id) return std::nullopt;
        if (is_any_of<CopyBegun>(mark)) return false;
        const bool ends_search =
            is_any_of<TableStale, TableRemoved, TableDropped, CopyFinished, ChunksBegun, ChunkAdded, ChunksEnded>(mark);
        return ends_search ? Answer{true} : std::nullopt;
    });
}

bool is_abandoned_later(const TableMoment& moment, CopyId copy, Offset offset) {
    return first_answer(*moment.log, {.from = offset, .end = moment.end}, [&](const Mark& mark) -> Answer {
        const auto* ended = std::get_if<mark::ChunksEnded>(&mark);
        return ended != nullptr && ended->copy == copy ? Answer{ended->abandoned} : std::nullopt;
    });
}

bool is_copied_after(const TableMoment& moment, Offset offset) {
    const Search search{.from = offset, .end = moment.end};
    return waits_for_copy(moment) || first_answer(*moment.log, search, [&](const Mark& mark) -> Answer {
               if (table_of(mark) != moment.schema->id) return std::nullopt;
               const auto* request = std::get_if<mark::CopyRequested>(&mark);
               const bool is_sure = request != nullptr && !request->optional && request->audience.empty() &&
                                    request->condition.empty() && request->keys.empty();
               return is_sure || is_any_of<mark::CopyBegun>(mark) ? Answer{true} : std::nullopt;
           });
}

bool begins_with_snapshot(const Log& log) {
    if (log.begin() != Offset{}) return false;
    return first_answer(log, {.end = log.end(), .most_bytes = near_bytes}, [](const Mark& mark) -> Answer {
        if (is_any_of<mark::CopySkipped>(mark)) return false;
        return is_any_of<mark::CopyBegun>(mark) ? Answer{true} : std::nullopt;
    });
}

}  // namespace tailrace::captured
