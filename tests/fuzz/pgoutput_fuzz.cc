// What a source sends: pgoutput's messages and COPY's rows, decoded into a frame and printed again as for a target.
//
// An input is a series of messages, each after its length in two bytes. Besides pgoutput's letters, `t` is a row of
// COPY's text format and `b` one of its binary format. Rows are of the last relation described. RowDecoder, which
// matches relations with a live catalog, is left out.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/value_binary.h"
#include "connectors/postgres/value_input.h"
#include "connectors/postgres/value_output.h"
#include "target.h"

namespace tailrace::fuzz {
namespace {

using namespace postgres;

std::string printed(ValueType type, const Cell& cell) {
    Buffer text;
    write_text(text, type, cell);
    return std::string(text.view());
}

// As a sink would. Binary values take another path than text, and it must not overflow either.
void send(ValueType type, const Cell& cell) {
    show_cell(type, cell);
    Buffer bytes;
    if (cell.state == CellState::value) write_binary(bytes, type, cell);
}

class Stream {
public:
    void take(std::string_view message) {
        WireReader in{message};
        switch (const char type = in.letter()) {
            case 'B': frame_.begin({std::to_string(read_begin(in).xid)}); break;
            case 'C': read_commit(in); break;
            case 'M': read_logical_message(in); break;
            case 'T': read_truncate(in); break;
            case 'R': describe(read_relation(in)); break;
            case 'I':
            case 'U':
            case 'D': add_change(type, in); break;
            case 't':
            case 'b': add_copied(type, std::string(message.substr(1))); break;
            default: WireReader::malformed();
        }
    }

    Frame finish() { return FrameDecoder{}.decode_copy(frame_.finish_entry({}).view()); }

private:
    void describe(const RelationMessage& relation) {
        TableSchema schema{.id = TableId{relation.oid}, .name = relation.name};
        types_.clear();
        for (const RelationMessage::Column& column : relation.columns) {
            schema.columns.push_back({.name = column.name, .type = value_type_of(column.type, column.modifier)});
            types_.push_back(column.type);
        }
        schema_ = std::make_shared<const TableSchema>(std::move(schema));
    }

    void add_change(char type, WireReader& in) {
        read_row(type, in, row_);
        BatchBuilder& batch = frame_.add(schema_, type == 'D' ? Op::erase : Op::update, 0);
        add_cells(batch.columns(), type == 'D' ? row_.old_cells : row_.new_cells);
        if (type == 'U' && row_.old != RowMessage::Old::none) add_cells(batch.add_before(), row_.old_cells);
    }

    static void add_cells(std::span<ColumnBuilder> columns, const std::vector<WireCell>& cells) {
        if (cells.size() != columns.size()) WireReader::malformed();
        for (std::size_t i = 0; i < cells.size(); ++i) {
            switch (cells[i].kind) {
                case WireCell::Kind::text: add_value_text(columns[i], cells[i].text); break;
                case WireCell::Kind::null: columns[i].add_null(); break;
                case WireCell::Kind::unchanged: columns[i].add_absent(); break;
            }
        }
    }

    // COPY sends the columns that we asked for, so the product takes another shape for its own mistake.
    void add_copied(char format, std::string row) try {
        const std::span<ColumnBuilder> columns = frame_.add(schema_, Op::read, 0).columns();
        if (format == 't') {
            add_copy_line(columns, row);
            return;
        }
        for (std::size_t i = 0; i < columns.size(); ++i) {
            if (!BinaryCopyDecoder::reads(types_[i], columns[i].type())) WireReader::malformed();
        }
        BinaryCopyDecoder{types_}.add_row(columns, row);
    } catch (const Error&) {
        WireReader::malformed();
    }

    SchemaPtr schema_ = std::make_shared<const TableSchema>();
    std::vector<Oid> types_;
    RowMessage row_;
    FrameBuilder frame_;
};

// What a cell prints must be read as a cell that prints the same.
void check_printing(ValueType type, const Cell& cell) {
    if (cell.state != CellState::value) return;
    const std::string text = printed(type, cell);
    FrameBuilder frame;
    const auto schema = std::make_shared<const TableSchema>(TableSchema{.columns = {{.type = type}}});
    ColumnBuilder& column = frame.add(schema, Op::read, 0).columns()[0];
    add_value_text(column, text);
    const Frame again = FrameDecoder{}.decode_copy(frame.finish_frame().view());
    check(printed(type, again.batches[0].columns[0].at(0)) == text, "a value changed on being printed and read");
}

class Script {
public:
    template <typename... Fields>
    Script& message(char type, const Fields&... fields) {
        Buffer body;
        body.put(type);
        (put(body, fields), ...);
        bytes_.put_big_endian(static_cast<std::uint16_t>(body.size()));
        bytes_.append(body.view());
        return *this;
    }
    [[nodiscard]] std::string bytes() const { return std::string(bytes_.view()); }

private:
    static void put(Buffer& out, std::string_view bytes) { out.append(bytes); }
    static void put(Buffer& out, std::integral auto number) { out.put_big_endian(number); }

    Buffer bytes_;
};

std::string with_length(std::string_view value) {
    Buffer out;
    out.put_big_endian(static_cast<std::uint32_t>(value.size()));
    out.append(value);
    return std::string(out.view());
}

std::string seed_for(Oid type, const std::string& text) {
    constexpr Oid table = 16'384;
    constexpr std::int32_t numeric_38_2 = (38 << 16) + 2 + 4;
    constexpr std::int16_t one = 1;
    const ValueType value_type = value_type_of(type, numeric_38_2);
    const std::string cell = 't' + with_length(text);
    Script script;
    script.message('B', std::uint64_t{1}, std::int64_t{2}, std::uint32_t{3})
        .message('R', table, "public", '\0', "items", '\0', 'd', one, '\1', "id", '\0', type, numeric_38_2)
        .message('I', table, 'N', one, cell)
        .message('U', table, 'K', one, cell, 'N', one, 'u')
        .message('D', table, 'O', one, 'n')
        .message('t', text, '\n');
    if (BinaryCopyDecoder::reads(type, value_type)) {
        ColumnBuilder column{value_type};
        add_value_text(column, text);
        Buffer binary;
        write_binary(binary, value_type, {CellState::value, column.values().view()});
        script.message('b', one, with_length(binary.view()));
    }
    return script.message('T', std::uint32_t{1}, '\0', table)
        .message('M', '\1', std::uint64_t{4}, "prefix", '\0', with_length("content"))
        .message('C', '\0', std::uint64_t{5}, std::uint64_t{6}, std::int64_t{2})
        .bytes();
}

std::string seed_for(ValueKind kind, const std::string& text) { return seed_for(native_type(kind).oid, text); }

}  // namespace

std::vector<std::string> seeds() {
    using enum ValueKind;
    return {seed_for(boolean, "t"),
            seed_for(int16, "-32768"),
            seed_for(int32, "2147483647"),
            seed_for(int64, "-9223372036854775808"),
            seed_for(float32, "1.1754944e-38"),
            seed_for(float64, "-Infinity"),
            seed_for(decimal, "-123456789012345678901234567890.25"),
            seed_for(date, "4714-11-24 BC"),
            seed_for(date, "5874897-12-31"),
            seed_for(time, "23:59:59.999999"),
            seed_for(timestamp, "294247-01-10 04:00:54.775807"),
            seed_for(timestamp, "290000-01-01 00:00:00 BC"),
            seed_for(date, "5877000-01-01 BC"),
            seed_for(timestamptz, "0001-12-31 23:59:59.5+00 BC"),
            seed_for(interval, "1 year 2 mons -3 days +04:05:06.7"),
            seed_for(uuid, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380aff"),
            seed_for(binary, "\\x00ff7f80"),
            seed_for(jsonb_oid, "1"),
            seed_for(string, "a\\tb\\\\")};
}

void examine(std::string_view input) {
    Stream stream;
    for (WireReader in{input}; !in.done();) {
        // A copy of exactly this size, so that the address sanitizer sees any read past its end.
        const std::string_view bytes = in.take(in.number<std::uint16_t>());
        const std::vector<char> message{bytes.begin(), bytes.end()};
        stream.take({message.begin(), message.end()});
    }
    for_each_cell(stream.finish(), [](ValueType type, const Cell& cell) {
        send(type, cell);
        check_printing(type, cell);
    });
}

}  // namespace tailrace::fuzz
