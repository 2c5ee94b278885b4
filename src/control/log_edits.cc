#include "control/log_edits.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "control/log_keeper.h"
#include "control/log_upkeep.h"
#include "control/records.h"
#include "control/source_log.h"
#include "control/source_readers.h"
#include "state/scratch_map.h"
#include "topics/compaction.h"
#include "topics/erasure.h"
#include "topics/logged_tables.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_with_sinks = 15s;

// A sink that had taken a row and not yet its delete would keep it for good.
void await_sinks(const LogInHand& hand, Offset last, const std::stop_token& stop) {
    const auto deadline = Clock::now() + (hand.sinks_are_running ? patience_with_sinks : 0s);
    while (true) {
        const std::vector<SinkRecord> sinks = hand.sinks();
        const auto behind = std::ranges::find_if(
            sinks, [&](const SinkRecord& sink) { return retention_floor(hand.log, {sink}) <= last; });
        if (behind == sinks.end()) return;
        if (Clock::now() >= deadline) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("nothing was erased: sink {} has yet to take changes of those rows", behind->name),
                        "Let it catch up, or drop it, and erase again."};
        }
        sleep_for(interrupt_period, stop);
    }
}

void expect_no_copy(const CaptureState& state, TableId id) {
    const CapturedTable* table = state.find(id);
    if (table == nullptr || (!table->needs_copy && !std::ranges::contains(state.jobs, id, &CopyJob::table))) return;
    throw Error{
        ErrorKind::needs_person,
        fmt::format("nothing was erased: {} is being copied, or is waiting for a copy", table->schema->name.display()),
        "Let `tailrace sync` finish the copy, and erase again."};
}

// One table's part in an erasure.
struct TableErasure {
    TableErasure(const captured::LoggedTable& logged, const Order& order, const DataDirectory& directory)
        : table(logged),
          noted(directory.source(order.source) / fmt::format("erasing-{}", std::to_underlying(logged.schema->id))),
          erasure(logged.schema, order.condition) {
        erasure.keys().load(noted);
    }

    const captured::LoggedTable& table;
    const std::filesystem::path noted;
    captured::Erasure erasure;
    std::optional<Offset> last;  // The last entry that has any of the rows.
};

void erase_rows(const DataDirectory& directory, const Order& order, const LogInHand& hand,
                const std::stop_token& stop) {
    if (const std::vector<std::string> readers = readers_of(directory, order.source); !readers.empty()) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("nothing was erased: the logs of the readers of {} may have those rows too", order.source),
            fmt::format("Stop tailrace, `tailrace drop` each of {}, and erase again. They come back empty.",
                        join(readers))};
    }
    CaptureState state;
    hand.while_still([&] {
        seal(hand.log);
        state = CaptureState::at(hand.log.last_restart_point());
    });
    for (const TableId id : order.tables) expect_no_copy(state, id);
    const auto logged = captured::logged_tables(hand.log, state.offset, stop, [&] { hand.curator.keep_up(stop); });
    std::deque<TableErasure> parts;
    std::optional<Offset> last;
    for (const TableId id : order.tables) {
        if (!logged.contains(id)) continue;  // Retention has just freed the last of it.
        TableErasure& part = parts.emplace_back(logged.at(id), order, directory);
        part.last = part.erasure.find(hand.curator, state.offset, stop).last;
        last = std::max(last, part.last);
    }
    if (last) await_sinks(hand, *last, stop);

    const std::filesystem::path store = directory.row_store(order.source);
    for (TableErasure& part : parts) {
        const bool has_found = part.last || part.erasure.keys().size() > 0;
        part.erasure.keys().save(part.noted);
        if ((has_found || &part == &parts.front() || !part.table.end) && std::filesystem::exists(store))
            hand.while_still([&] { part.erasure.erase_from_row_store(store); });
        if (!has_found) continue;
        const Offset end = std::max(part.table.end.value_or(state.offset), part.last ? next(*part.last) : Offset{});
        part.erasure.erase_from_log(hand.curator, part.table.begin, end, stop);
    }
    hand.curator.sweep();
    ScratchMap::remove_abandoned(directory.scratch());
    for (const TableErasure& part : parts) real_file_system().remove(part.noted);
    real_file_system().sync_directory(directory.source(order.source));
}

void compact_log(const DataDirectory& directory, const Order& order, const LogInHand& hand,
                 const std::stop_token& stop) {
    const Timestamp before{std::chrono::microseconds{parse_number<std::int64_t>(order.condition).value_or(0)}};
    hand.while_still([&] { seal(hand.log); });
    const Offset end = std::min(hand.log.offset_for_time(before), retention_floor(hand.log, hand.sinks()));
    captured::compact(hand.curator, end, directory.scratch(), stop);
}

}  // namespace

void edit_log(const DataDirectory& directory, const Order& order, const LogInHand& hand, const std::stop_token& stop) {
    (order.kind == Order::Kind::erase ? erase_rows : compact_log)(directory, order, hand, stop);
}

void edit_log_at_rest(const DataDirectory& directory, const Order& order, const std::stop_token& stop) {
    const std::unique_ptr<Log> log = find_source_log(directory, order.source, stop);
    if (!log) throw unknown_part(order.source, {});
    Curator curator = curator_of(*log, directory, order.source, stop);
    edit_log(directory, order,
             {*log, curator, [](const auto& work) { work(); },
              [&] { return Catalog{directory.catalog(), Catalog::Access::read}.sinks_of(order.source); }},
             stop);
}

}  // namespace tailrace
