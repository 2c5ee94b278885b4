#include "pipeline/delivery_start.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "pipeline/capture_desk.h"
#include "pipeline/split.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto look_period = 100ms;

// Then the user has brought the targets' rows some other way, and a copy would go against that.
bool began_without_copies(const Log& log) {
    const auto reader = log.read_from(Offset{});
    while (const auto stored = reader->next()) {
        for (const Mark& mark : FrameDecoder::decode_without_changes(stored->payload()).marks) {
            if (std::holds_alternative<mark::CopySkipped>(mark)) return true;
            if (std::holds_alternative<mark::SnapshotBegun>(mark) || std::holds_alternative<mark::SinkAwaited>(mark) ||
                std::holds_alternative<mark::CopyRequested>(mark))
                return false;
            if (const auto* ended = std::get_if<mark::SnapshotEnded>(&mark)) return ended->snapshot == SnapshotId{};
        }
    }
    return false;
}

class StartFinder {
public:
    StartFinder(const StartInquiry& inquiry, const std::stop_token& stop)
        : in_(inquiry), stop_(stop), capture_(CaptureState::read(inquiry.log)) {
        const auto found = capture_.joins.find(in_.options.name);
        if (found != capture_.joins.end()) join_ = found->second;
    }

    [[nodiscard]] bool is_awaited() const {
        return std::ranges::contains(capture_.awaited, in_.options.name, &mark::SinkAwaited::sink);
    }

    // Nothing if the sink is new, and must ask to join.
    std::optional<DeliveryStart> find() {
        if (in_.state.checkpoint) return from_checkpoint(*in_.state.checkpoint);
        if (in_.state.has_predecessor) {
            if (join_is_unused() && predecessor_is_as_awaited()) return at_join();
            detached("the target was last written from another data directory, or one that was lost",
                     "Use that data directory. If it is lost, copy to the target again with");
        }
        if (join_is_unused() && join_->awaited_at.encoded.empty()) return at_join();
        if (in_.options.desk != nullptr && (in_.late || in_.log.whole_from() > Offset{})) return std::nullopt;
        if (in_.log.whole_from() > Offset{}) freed(Offset{});
        return DeliveryStart{{*in_.log.cursor_at(Offset{}), {}}};
    }

private:
    DeliveryStart from_checkpoint(const Checkpoint& checkpoint) {
        const Offset offset = checkpoint.cursor.offset;
        const bool is_freed = offset < in_.log.whole_from();
        const bool is_ours = in_.log.cursor_at(offset) == checkpoint.cursor;
        if (is_ours || is_freed ? join_is_retained() && join_->offset >= offset : join_is_unused()) return at_join();
        if (is_freed) freed(offset);
        if (!is_ours) {
            detached(
                fmt::format("the target's checkpoint (entry {}) is not in this log: the data directory was restored "
                            "or copied, and another log wrote to the target",
                            std::to_underlying(offset)),
                "Use the data directory that last wrote to this target. If it is lost, copy to the target again with");
        }
        return {checkpoint, join_ && (capture_.snapshot_open || offset <= capture_.settled_at)};
    }

    [[nodiscard]] bool join_is_retained() const { return join_ && join_->offset >= in_.log.whole_from(); }
    // A join is the user's word that the target may be overwritten, and it is good for one time.
    [[nodiscard]] bool join_is_unused() const { return join_is_retained() && in_.known_to_have <= join_->offset; }

    bool predecessor_is_as_awaited() {
        if (join_->awaited_at.encoded.empty()) return true;
        const std::optional<SinkState> left = in_.sink.predecessor(in_.options.feed, stop_);
        return left && left->checkpoint && left->checkpoint->position == join_->awaited_at;
    }

    [[nodiscard]] DeliveryStart at_join() const {
        const std::optional<Cursor> cursor = in_.log.cursor_at(join_->offset);
        if (!cursor) freed(join_->offset);
        return {{*cursor, {}}, true, true};
    }

    [[noreturn]] void freed(Offset offset) const {
        detached(
            fmt::format("the target needs the log from entry {}, but retention has freed, or compacted, all before {}",
                        std::to_underlying(offset), std::to_underlying(in_.log.whole_from())),
            "The target needs a new copy. Ask for it with");
    }

    [[noreturn]] void detached(std::string message, std::string_view remedy) const {
        throw Error{ErrorKind::needs_person, std::move(message),
                    fmt::format("{} `tailrace snapshot --sink {}`.", remedy, in_.options.name), error_code::detached};
    }

    const StartInquiry& in_;
    const std::stop_token& stop_;
    const CaptureState capture_;
    std::optional<Join> join_;
};

DeliveryStart join(const StartInquiry& inquiry, const std::stop_token& stop) {
    CopyRequest request{.sink = inquiry.options.name, .rejoin = true};
    for (const auto& [id, table] : CaptureState::read(inquiry.log).tables) {
        if (!inquiry.options.shapes.is_plain() && find_shape(inquiry.options.shapes, *table.schema))
            request.tables.push_back(id);
    }
    std::future<Offset> answer = inquiry.options.desk->request_copy(std::move(request));
    while (answer.wait_for(look_period) != std::future_status::ready) {
        if (stop.stop_requested()) throw Stopped{};
    }
    const std::optional<Cursor> cursor = inquiry.log.cursor_at(answer.get());
    if (!cursor) throw Error{ErrorKind::passing, "the log was freed while the sink joined it"};
    return {{*cursor, {}}, true, true};
}

}  // namespace

bool is_late_for(const Log& log) {
    return log.whole_from() > Offset{} || (CaptureState::read(log).first_copy_done && !began_without_copies(log));
}

DeliveryStart find_start(const StartInquiry& inquiry, const std::stop_token& log_complete,
                         const std::stop_token& stop) {
    while (true) {
        const bool complete = log_complete.stop_requested();
        StartFinder finder{inquiry, stop};
        if (!finder.is_awaited()) {
            const std::optional<DeliveryStart> start = finder.find();
            return start ? *start : join(inquiry, stop);
        }
        if (complete) {
            throw Error{ErrorKind::needs_person, "capture ended before the log reached the target's checkpoint",
                        "Get the source going, and run again."};
        }
        sleep_for(look_period, stop);
    }
}

}  // namespace tailrace
