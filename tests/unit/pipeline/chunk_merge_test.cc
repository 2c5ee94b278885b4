#include "pipeline/chunk_merge.h"

#include <gmock/gmock.h>

#include <map>

#include "change/frame.h"
#include "property.h"

namespace tailrace {
namespace {

// Each value names the transaction that wrote it. An update may leave the body out, as Postgres does with a large one.
struct Values {
    std::string count;
    std::optional<std::string> body;

    bool operator==(const Values&) const = default;
};
using Rows = std::map<std::string, Values>;

SchemaPtr keyed_schema() {
    TableSchema schema{.id = TableId{1}, .name = {"public", "items"}, .key_kind = KeyKind::strict, .key = {0}};
    for (const char* name : {"id", "count", "body"})
        schema.columns.push_back({.id = ColumnId(schema.columns.size() + 1), .name = name});
    return std::make_shared<const TableSchema>(std::move(schema));
}

void put_cells(std::span<ColumnBuilder> columns, const std::string& key, const Values& values) {
    columns[0].add({CellState::value, key});
    columns[1].add({CellState::value, values.count});
    columns[2].add(values.body ? Cell{CellState::value, *values.body} : Cell{CellState::absent});
}

std::vector<ChangeBatch> batches_of(FrameBuilder& frame) {
    return FrameDecoder{}.decode_copy(frame.finish_frame().view()).batches;
}

// What a sink does during a chunked copy: it upserts, and passes over a partial row that it lacks.
void apply_leniently(std::span<const ChangeBatch> batches, Rows& sink) {
    for (const ChangeBatch& batch : batches) {
        for (Change change{&batch}; change.index < batch.size; ++change.index) {
            if (change.op() == Op::truncate) sink.clear();
            const auto old = sink.extract(std::string{change.origin()[0].bytes});
            const Row row = change.row();
            const bool whole = row[2].state != CellState::absent;
            if (change.op() == Op::erase || change.op() == Op::truncate || (!whole && !old)) continue;
            sink[std::string{row[0].bytes}] = {std::string{row[1].bytes},
                                               whole ? std::string{row[2].bytes} : old.mapped().body};
        }
    }
}

void write_at_random(const SchemaPtr& schema, int number, Rows& source, FrameBuilder& stream) {
    const std::string stamp = std::to_string(number);
    const std::string key = std::to_string(*between(0, 6));
    const std::string other = std::to_string(*between(0, 6));
    const std::int64_t choice = *between(0, 20);
    stream.begin({stamp});
    if (choice == 0) {
        source.clear();
        put_cells(stream.add(schema, Op::truncate, 0).columns(), key, {});
    } else if (!source.contains(key)) {
        put_cells(stream.add(schema, Op::insert, 0).columns(), key, source[key] = {stamp, stamp});
    } else if (choice < 4) {
        source.erase(key);
        put_cells(stream.add(schema, Op::erase, 0).columns(), key, {});
    } else {
        const std::string to = choice < 10 && !source.contains(other) ? other : key;
        const Values sent{stamp, choice % 3 == 0 ? std::optional{stamp} : std::nullopt};
        const Values old = source.extract(key).mapped();
        source[to] = {stamp, sent.body ? sent.body : old.body};
        BatchBuilder& batch = stream.add(schema, Op::update, 0);
        put_cells(batch.columns(), to, sent);
        if (to != key) put_cells(batch.add_before(), key, {});
    }
}

TEST(ChunkMerge, AChunkFromAnyMomentLeavesOnlyTheKeysToRevisitWrong) {
    EXPECT_TRUE(holds([] {
        const SchemaPtr schema = keyed_schema();
        Rows source{{"0", {"-", "-"}}, {"1", {"-", "-"}}, {"2", {"-", "-"}}, {"3", {"-", "-"}}};
        FrameBuilder stream;
        FrameBuilder read;
        const auto read_after = static_cast<int>(*between(0, 12));
        for (int number = 0; number < 12; ++number) {
            for (const auto& [key, values] : number == read_after ? source : Rows{})
                put_cells(read.add(schema, Op::read, 0).columns(), key, values);
            write_at_random(schema, number, source, stream);
        }

        // A read may have seen more than it can vouch for.
        const auto vouched = static_cast<int>(*between(0, read_after + 1));
        const auto was_seen = [&](const Transaction& transaction) { return std::stoi(transaction.id) < vouched; };
        const std::vector<ChangeBatch> streamed = batches_of(stream);
        FrameBuilder chunk;
        const MergedChunk merged = merge_chunk(schema, batches_of(read), streamed, was_seen, chunk);

        Rows sink;
        apply_leniently(streamed, sink);
        apply_leniently(batches_of(chunk), sink);
        for (const Change& change : merged.to_revisit) {
            for (Rows* rows : {&source, &sink}) rows->erase(std::string{change.row()[0].bytes});
        }
        RC_ASSERT(sink == source);
    }));
}

}  // namespace
}  // namespace tailrace
