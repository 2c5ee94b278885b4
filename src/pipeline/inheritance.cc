#include "pipeline/inheritance.h"

#include <algorithm>

#include "pipeline/copy_queue.h"

namespace tailrace {
namespace {

// Two sinks whose tables have the same definition have been told of the same changes to it.
std::string digest(const TableSchema& schema, const std::string& note) { return encode_schema(schema) + note; }

bool is_whole(const SinkState::Table& table) {
    return table.copied && !table.in_chunks && !table.held_at && table.schema && !table.note.empty();
}

}  // namespace

// The log starts where the sink that is furthest behind stands, with that sink's tables. Others join as it reaches
// them.
std::optional<Inheritance> inherit(const Source& source, const std::string& source_identity,
                                   const std::map<std::string, SinkState>& sinks) {
    std::vector<mark::SinkAwaited> awaited;
    for (const auto& [name, sink] : sinks) {
        if (!sink.checkpoint || sink.checkpoint->position.encoded.empty()) continue;
        awaited.push_back({name, sink.checkpoint->position});
        for (const auto& [id, table] : sink.tables) {
            if (is_whole(table)) awaited.back().tables.emplace_back(id, digest(*table.schema, table.note));
        }
    }
    if (awaited.empty()) return std::nullopt;
    std::ranges::stable_sort(
        awaited, [&](const Position& a, const Position& b) { return source.is_before(a, b); },
        &mark::SinkAwaited::position);

    Inheritance inheritance{.marks = {mark::SourceBound{source_identity}}};
    inheritance.marks.insert(inheritance.marks.end(), awaited.begin(), awaited.end());
    for (const auto& [id, table] : sinks.at(awaited.front().sink).tables) {
        if (!is_whole(table)) continue;
        inheritance.marks.emplace_back(mark::TableDefined{table.schema, 0, table.note});
        inheritance.marks.emplace_back(mark::CopySkipped{table.schema});
    }
    inheritance.marks.emplace_back(mark::SnapshotEnded{});
    for (const Mark& mark : inheritance.marks) inheritance.state.apply(mark);
    inheritance.state.position = awaited.front().position;
    return inheritance;
}

void start_log(Log& log, const Inheritance& inheritance) {
    SharedProgress unused;
    Recorder recorder{log, unused};
    check(recorder.state().position.encoded.empty(), "a log that has begun cannot inherit");
    for (const Mark& mark : inheritance.marks) recorder.mark(mark);
    recorder.advance(inheritance.state.position);
    recorder.drain();
}

void join_awaited_sink(Recorder& recorder) {
    const CaptureState& state = recorder.state();
    const mark::SinkAwaited awaited = state.awaited.front();
    std::vector<TableId> kept;
    for (const auto& [id, its_digest] : awaited.tables) {
        const CapturedTable* table = state.find(id);
        if (table != nullptr && !table->needs_copy && digest(*table->schema, table->note) == its_digest)
            kept.push_back(id);
    }
    recorder.end_entry();
    join_sink(recorder, awaited.sink, true, kept);
    recorder.end_entry();
}

}  // namespace tailrace
