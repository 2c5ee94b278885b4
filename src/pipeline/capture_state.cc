#include "pipeline/capture_state.h"

#include <algorithm>

#include "base/encoding.h"
#include "change/frame.h"
#include "log/log.h"

namespace tailrace {
namespace {

constexpr std::uint64_t state_format = 1;

CaptureState decode(std::string_view bytes) {
    CaptureState state;
    if (bytes.empty()) return state;
    Decoder in{bytes};
    in.expect_version(state_format, "the log's restart point");
    state.source_identity = in.string();
    state.position.encoded = in.string();
    state.last_snapshot = in.number<SnapshotId>();
    state.snapshot_open = in.choice(true);
    for (auto left = in.count(); left > 0; --left) {
        CapturedTable table{decode_schema(in.view()), in.string(), in.choice(true), in.choice(true)};
        const TableId id = table.schema->id;
        state.tables.emplace(id, std::move(table));
    }
    return state;
}

}  // namespace

void CaptureState::apply(const Mark& mark) {
    std::visit(Overloaded{
                   [&](const mark::SourceBound& bound) { source_identity = bound.identity; },
                   [&](const mark::TableDefined& defined) {
                       CapturedTable& table = tables[defined.schema->id];
                       table.schema = defined.schema;
                       table.note = defined.note;
                   },
                   [&](const mark::TableStale& stale) { tables.at(stale.table).needs_copy = true; },
                   [&](const mark::TableRemoved& removed) { tables.erase(removed.table); },
                   [&](const mark::SnapshotBegun& begun) {
                       last_snapshot = begun.snapshot;
                       snapshot_open = true;
                   },
                   [](const mark::CopyBegun&) {},
                   [&](const mark::CopyFinished& finished) {
                       CapturedTable& table = tables.at(finished.schema->id);
                       table.in_log = true;
                       table.needs_copy = false;
                   },
                   [&](const mark::SnapshotEnded&) { snapshot_open = false; },
                   [](const mark::Message&) {},
               },
               mark);
}

const CapturedTable* CaptureState::find(TableId table) const {
    const auto found = tables.find(table);
    return found != tables.end() ? &found->second : nullptr;
}

std::vector<TableId> CaptureState::awaiting_copy() const {
    std::vector<TableId> waiting;
    for (const auto& [id, table] : tables) {
        if (table.needs_copy) waiting.push_back(id);
    }
    return waiting;
}

bool CaptureState::any_in_log() const {
    return std::ranges::any_of(tables, [](const auto& entry) { return entry.second.in_log; });
}

std::string CaptureState::encode() const {
    Buffer bytes;
    Encoder out{bytes};
    out.number(state_format);
    out.string(source_identity);
    out.string(position.encoded);
    out.number(last_snapshot);
    out.number(snapshot_open);
    out.number(tables.size());
    for (const auto& [id, table] : tables) {
        out.string(encode_schema(*table.schema));
        out.string(table.note);
        out.number(table.in_log);
        out.number(table.needs_copy);
    }
    return std::string(bytes.view());
}

CaptureState CaptureState::at(const RestartPoint& restart) { return decode(restart.state); }

CaptureState CaptureState::read(const Log& log) {
    const RestartPoint restart = log.last_restart_point();
    CaptureState state = decode(restart.state);
    const auto reader = log.read_from(restart.offset);
    while (const auto stored = reader->next()) {
        Frame frame = FrameDecoder::decode_without_changes(stored->payload());
        for (const Mark& mark : frame.marks) state.apply(mark);
        if (stored->ends_entry) state.position = std::move(frame.position);
    }
    return state;
}

}  // namespace tailrace
