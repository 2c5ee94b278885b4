#include "pipeline/shape_memory.h"

#include "base/encoding.h"

namespace tailrace {
namespace {

// A source's own note starts with its format, which is never zero.
constexpr std::string_view memory_marker{"\0shape", 6};
// Format 2 is format 1, and stands for has_met_partial_row.
constexpr std::uint64_t memory_format = 2;

}  // namespace

std::string ShapeMemory::encode() const {
    Buffer bytes;
    bytes.append(memory_marker);
    Encoder out{bytes};
    out.number(has_met_partial_row ? memory_format : 1);
    out.string(entry);
    out.number(digest);
    out.string(as);
    out.number(mode);
    out.string(source ? encode_schema(*source) : "");
    out.string(note);
    out.number(copy);
    for (const bool flag : {copied, adopted, has_rows_kept, is_copied_again, follows_meanwhile, is_unfit})
        out.number(flag);
    out.number(offset_base);
    return std::string(bytes.view());
}

bool ShapeMemory::is_in(const SinkState::Table& table) { return table.note.starts_with(memory_marker); }

// The sink may have given up a copy by itself, as when it took the table over from another log.
ShapeMemory ShapeMemory::of(const SinkState::Table& table) {
    if (!is_in(table)) {
        const Copy in_chunks = table.copied ? Copy::some_rows : Copy::all_rows;
        const Copy otherwise = table.copied ? Copy::none : Copy::whole;
        return {.source = table.schema,
                .note = table.note,
                .copied = table.copied,
                .copy = table.in_chunks ? in_chunks : otherwise};
    }
    Decoder in{std::string_view{table.note}.substr(memory_marker.size())};
    const std::uint64_t format = in.version_up_to(memory_format, "the target's record of a shaped table");
    ShapeMemory memory{in.string(), in.number(), in.string(), in.choice(TableShape::Mode::history)};
    if (const std::string_view schema = in.view(); !schema.empty()) memory.source = decode_schema(schema);
    memory.note = in.string();
    memory.copy = in.choice(Copy::some_rows);
    for (bool* flag : {&memory.copied, &memory.adopted, &memory.has_rows_kept, &memory.is_copied_again,
                       &memory.follows_meanwhile, &memory.is_unfit})
        *flag = in.choice(true);
    memory.offset_base = in.number();
    memory.has_met_partial_row = format == 2;
    memory.copied &= table.copied;
    if (table.in_chunks || memory.mode == TableShape::Mode::changelog) return memory;
    if (memory.copy > Copy::whole) memory.copy = Copy::none;
    memory.follows_meanwhile = false;
    return memory;
}

SinkState::Table ShapeMemory::unshaped(const SinkState::Table& table) const {
    return {source ? source->name : table.name, copied, copy > Copy::whole, table.held_at, source, note};
}

SinkState unshaped(SinkState state) {
    for (auto& [id, table] : state.tables) table = ShapeMemory::of(table).unshaped(table);
    return state;
}

}  // namespace tailrace
