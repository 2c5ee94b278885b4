// Views that have lost their state are built as if each had been replaced by its own SQL. That takes a result which
// knows what has been published, and one is made up for each: for a stream from the places in the outline, and for a
// table from the views' log. So a stream sends no event again, and a table only what differs.
//
// network := inputs count (definition has-result [shape events] filled-from published-at inlets)*
#include "base/random.h"
#include "views/network.h"

namespace tailrace::views {

void Network::outline(Encoder& out) {
    inputs_.outline(out);
    out.number(views_.size());
    for (const auto& [name, view] : views_) {
        out.string(encode_definitions({{view.built ? view.built->definition() : view.wanted}}));
        out.number(view.result != nullptr);
        if (view.result) {
            view.result->shape().encode(out);
            out.number(view.result->shape().is_stream ? view.result->held().rows : 0);
        }
        encode_places_of(view, out);
    }
}

void Network::rebuild(Decoder& in, const Log& log, Offset next_round) {
    const bool has_all_inputs = inputs_.open_as_outlined(in);
    for (std::size_t left = in.count(); left > 0; --left) {
        const ViewDefinition definition = decode_definitions(in.view()).views.at(0);
        View& view = views_[definition.name] = {definition};
        if (in.number() != 0) {
            view.result = Result::make(store_, ResultShape::decode(in));
            view.result->count_events(in.number<std::int64_t>());
        }
        decode_places_of(view, in);
    }
    const std::set<TableId> recalled = recall_tables(log, next_round);
    for (auto& [name, view] : views_) {
        if (!view.result || view.result->shape().is_stream || recalled.contains(view.table())) continue;
        // The log no longer says what its sinks have, so they get a copy.
        ResultShape shape = view.result->shape();
        shape.generation = random_hex(shape.generation.size());
        shape.since = recorder_.state().offset;
        view.result->release();
        view.result = Result::make(store_, std::move(shape));
    }
    // An input that was opened later would start at its log's end, past the rounds that are to be read again.
    while (has_all_inputs && bring_up_to_date()) continue;
}

std::set<TableId> Network::recall_tables(const Log& log, Offset end) {
    std::map<TableId, View*> tables;
    Offset from = end;
    for (auto& [name, view] : views_) {
        if (!view.result || view.result->shape().is_stream) continue;
        tables[view.table()] = &view;
        from = std::min(from, view.result->shape().since);
    }
    std::set<TableId> begun;
    std::set<TableId> whole;
    FrameDecoder decoder;
    const std::unique_ptr<LogReader> reader = log.read_from(std::max(from, log.whole_from()));
    for (std::optional<StoredFrame> stored; (stored = reader->next()) && stored->offset < end;) {
        if (stop_.stop_requested()) throw Stopped{};
        const Frame frame = decoder.decode(stored->bytes, stored->size);
        if (!frame.audience.empty()) continue;
        for (const ChangeBatch& batch : frame.batches) {
            if (begun.contains(batch.schema->id)) tables.at(batch.schema->id)->result->recall(batch);
        }
        for (const Mark& mark : frame.marks) {
            const auto table = tables.find(table_of(mark).value_or(TableId{}));
            if (table == tables.end() || stored->offset < table->second->result->shape().since) continue;
            if (std::holds_alternative<mark::CopyBegun>(mark)) {
                table->second->result->begin_afresh();
                begun.insert(table->first);
                whole.erase(table->first);
            } else if (std::holds_alternative<mark::CopyFinished>(mark) && begun.contains(table->first)) {
                whole.insert(table->first);
            }
        }
    }
    return whole;
}

}  // namespace tailrace::views
