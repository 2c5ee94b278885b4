#include "pipeline/sink_deduper.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/report.h"
#include "base/text.h"
#include "change/value_printer.h"
#include "log/common_files.h"
#include "pipeline/concealment.h"
#include "pipeline/shape_batches.h"

namespace tailrace {
namespace {

// Any other mask makes different values alike. A mask's fingerprint starts with its kind.
void refuse_unless_hashed(const TableSchema& table, const Column& column) {
    const auto concealed = std::ranges::find(table.concealed, column.id, &ConcealedColumn::id);
    if (concealed == table.concealed.end() ||
        concealed->mask.starts_with(fmt::format("{} ", std::to_underlying(Mask::Kind::hash))))
        return;
    throw Error{ErrorKind::needs_person,
                fmt::format("dedupe: column '{}' of table {} is masked, so different rows would count as repeats",
                            column.name, table.name.display()),
                "Take it out of the key, or mask it with a hash."};
}

std::vector<std::uint32_t> dedupe_columns(const Dedupe& dedupe, const TableSchema& table) {
    std::vector<std::uint32_t> columns;
    columns.reserve(dedupe.key.size());
    for (const std::string& name : dedupe.key) {
        const std::optional<std::uint32_t> column = table.index_of(name);
        if (!column) {
            const std::vector<std::string> names{std::from_range, std::views::transform(table.columns, &Column::name)};
            throw lacks_dedupe_column(
                ErrorKind::needs_person, "table " + table.name.display(), name, names,
                "If dedupe is for some tables only, give it to those, under the sink's `tables`.");
        }
        refuse_unless_hashed(table, table.columns[*column]);
        columns.push_back(*column);
    }
    return columns;
}

// By their text, which stays the same when a column is widened. False if one has no value.
bool read_dedupe_key(const Change& change, std::span<const std::uint32_t> columns, std::string& key, Buffer& text) {
    key.clear();
    for (const std::uint32_t index : columns) {
        const Cell cell = change.row()[index];
        if (cell.state != CellState::value) return false;
        const Column& column = change.schema().columns[index];
        text.clear();
        write_text(text, column.type, cell);
        append_key_part(key, column.name, text.view());
    }
    return true;
}

// The row may be one that was left out, or may stand in for some that were. A copy of keys deletes those that it lacks.
void refuse_unless_added(const Change& change, bool is_chunk) {
    if (change.op() == Op::read || change.op() == Op::insert || change.op() == Op::truncate || is_chunk) return;
    throw Error{
        ErrorKind::needs_person,
        fmt::format("table {} has had {}, and with dedupe a target's table can follow only inserts",
                    change.schema().name.display(), change.op() == Op::erase ? "a delete" : "an update"),
        "Remove its `dedupe`, and it is copied again. Or give it `mode: changelog`, with another name in `as`."};
}

Problem keys_would_stay_behind() {
    return {"in a cluster a sink cannot have dedupe, whose keys would stay on one worker",
            "Remove its `dedupe`, or run this source on one machine."};
}

}  // namespace

SinkDeduper::SinkDeduper(const DeliveryOptions& options, const ShapedSession& shaped, const SinkState& state,
                         Offset from)
    : sink_(options.name), shaped_(shaped) {
    const std::filesystem::path folder = dedupe_folder(options.feed, sink_);
    // Keys that have missed a truncate must not count again later.
    if (!options.feed.folder.empty() && (!state.checkpoint || !options.shapes.has_dedupe())) SeenKeys::remove(folder);
    if (!options.shapes.has_dedupe()) return;
    if (common::is_shared(options.feed.folder)) throw keys_would_stay_behind().error();
    SeenKeys& keys = keys_.emplace(folder);
    if (!state.checkpoint) return;
    const Offset delivered_to = std::min(from, state.checkpoint->cursor.offset);
    const bool is_sure = keys.go_back([&](SeenKeys::Table id) {
        const auto table = state.tables.find(TableId{id});
        const Offset held_at = table != state.tables.end() ? table->second.held_at.value_or(from) : from;
        return std::to_underlying(std::min(delivered_to, held_at));
    });
    if (is_sure && !keys.is_new()) return;
    report::warning(fmt::format("{}: dedupe does not know {} keys that were delivered before entry {}", sink_,
                                is_sure ? "the" : "all the", std::to_underlying(delivered_to)),
                    "Expect one more row for each such key that is repeated.");
}

void SinkDeduper::filter(std::vector<ChangeBatch>& batches, bool is_chunk) {
    if (!keys_) return;
    for (ChangeBatch& batch : batches) {
        const ShapePtr shape = shaped_.shape_of(*batch.schema);
        if (shape && can_have_repeats(*shape, *batch.schema)) {
            batch = without_repeats(batch, *shape, is_chunk);
        } else {
            forget(batch.schema->id, batch.offset);
        }
    }
    std::erase_if(batches, [](const ChangeBatch& batch) { return batch.size == 0; });
}

ChangeBatch SinkDeduper::without_repeats(const ChangeBatch& batch, const TableShape& shape, bool is_chunk) {
    const std::vector<std::uint32_t> columns = dedupe_columns(shape.dedupe, *batch.schema);
    std::vector<bool> passes(batch.size, true);
    std::string key;
    Buffer text;
    for (Change change{&batch}; change.index < batch.size; ++change.index) {
        if (shape.dedupes_rows) refuse_unless_added(change, is_chunk);
        if (change.op() == Op::truncate) forget(batch.schema->id, batch.offset);
        if (change.op() == Op::truncate || change.op() == Op::erase || !read_dedupe_key(change, columns, key, text))
            continue;
        const SeenKeys::Sighting sighting{std::to_underlying(batch.schema->id), key, std::to_underlying(batch.offset),
                                          change.transaction().commit_time};
        if (keys_.value().is_first(sighting, shape.dedupe.within)) continue;
        passes[change.index] = false;
        if (change.op() == Op::read && shape.dedupes_rows) warn_of_copy(*batch.schema);
    }
    if (!std::ranges::contains(passes, false)) return batch;
    return keep_changes(batch, [&](const Change& change) { return static_cast<bool>(passes[change.index]); });
}

void SinkDeduper::warn_of_copy(const TableSchema& table) {
    if (!warned_of_.insert(table.id).second) return;
    report::warning(
        fmt::format("{}: the copy of {} keeps one row for each key of dedupe, however far apart they were written",
                    sink_, table.name.display()),
        "If later rows of a key should stay, add a column that tells them apart to the key.");
}

void SinkDeduper::forget(TableId table, Offset offset) {
    if (keys_) keys_->forget(std::to_underlying(table), std::to_underlying(offset));
}

void SinkDeduper::before_commit() {
    if (keys_) keys_->save();
}

void SinkDeduper::after_durable_commit() {
    if (keys_) keys_->free_old();
}

std::filesystem::path dedupe_folder(const Feed& feed, const std::string& sink) { return feed.folder / "dedupe" / sink; }

bool can_have_repeats(const TableShape& shape, const TableSchema& table) {
    if (shape.dedupe.key.empty()) return false;
    const auto is_named = [&](std::uint32_t column) {
        return std::ranges::contains(shape.dedupe.key, table.columns[column].name);
    };
    return !shape.dedupes_rows || table.key_kind != KeyKind::strict || !std::ranges::all_of(table.key, is_named);
}

Problems survey_dedupe(const Shapes& shapes, const Feed& feed, std::span<const SchemaPtr> tables) {
    if (shapes.has_dedupe() && common::is_shared(feed.folder)) return {keys_would_stay_behind()};
    Problems problems;
    for (const SchemaPtr& table : tables) {
        try {
            if (const ShapePtr shape = shapes.find(table->name)) dedupe_columns(shape->dedupe, *table);
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
    }
    return problems;
}

Error lacks_dedupe_column(ErrorKind kind, std::string_view what, const std::string& column,
                          std::span<const std::string> columns, std::string_view otherwise) {
    const std::optional<std::string> near = nearest(column, columns);
    return {kind, fmt::format("dedupe: {} has no column '{}'", what, unless_address(column)),
            near ? fmt::format("Did you mean '{}'?", *near) : std::string{otherwise}};
}

}  // namespace tailrace
