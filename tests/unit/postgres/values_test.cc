// Values are exact: from Postgres's text into a cell, out again as text or binary, and into a target's column.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <bit>
#include <chrono>
#include <cmath>
#include <limits>

#include "change/support.h"
#include "connectors/postgres/sink_fit.h"
#include "connectors/postgres/value_binary.h"
#include "connectors/postgres/value_input.h"
#include "connectors/postgres/value_output.h"
#include "property.h"

namespace tailrace::postgres {
namespace {

using enum ValueKind;

constexpr ValueType numeric(std::uint8_t precision, std::uint8_t scale) { return {decimal, precision, scale}; }

Cells through_a_frame(const std::vector<ValueType>& types, const std::function<void(std::span<ColumnBuilder>)>& add) {
    FrameBuilder builder;
    add(builder.add(make_schema(1, types), Op::insert, 0).columns());
    const Frame frame = decode_frame(builder.finish_frame().view());
    return cells_of({frame.batches.at(0).columns, 0}, types.size());
}

OwnedCell parsed(ValueType type, std::string_view text) {
    return through_a_frame({type}, [&](std::span<ColumnBuilder> columns) { add_value_text(columns[0], text); })[0];
}

std::string printed(ValueType type, const OwnedCell& cell) {
    Buffer out;
    write_text(out, type, {cell.state, cell.bytes});
    return std::string(out.view());
}

template <typename T>
OwnedCell cell_of(T value) {
    return {CellState::value, {reinterpret_cast<const char*>(&value), sizeof value}};
}

struct Example {
    ValueType type;
    std::vector<std::string_view> texts;
};

TEST(Values, ComeBackAsTheyWereWritten) {
    const std::vector<Example> examples{
        {{boolean}, {"t", "f"}},
        {{int16}, {"-32768", "0", "32767"}},
        {{int32}, {"-2147483648", "2147483647"}},
        {{int64}, {"-9223372036854775808", "9223372036854775807"}},
        {{float32}, {"NaN", "Infinity", "-Infinity", "-0", "0.1", "1e-45", "1.1754944e-38", "3.4028235e+38"}},
        {{float64}, {"NaN", "Infinity", "-Infinity", "-0", "0.30000000000000004", "5e-324", "1.7976931348623157e+308"}},
        {numeric(5, 2), {"0.00", "0.05", "-0.05", "999.99", "-100.00"}},
        {numeric(38, 0), {"0", "99999999999999999999999999999999999999", "-99999999999999999999999999999999999999"}},
        {numeric(38, 38), {"0.99999999999999999999999999999999999999", "-0.00000000000000000000000000000000000001"}},
        {{date}, {"4714-11-24 BC", "0001-12-31 BC", "0001-02-29 BC", "0001-01-01", "2000-02-29", "5874897-12-31"}},
        {{time}, {"00:00:00", "00:00:00.000001", "23:59:59.999999"}},
        {{timestamp}, {"4714-11-24 00:00:00 BC", "1969-12-31 23:59:59.999999", "294247-01-10 04:00:54.775807"}},
        {{timestamptz}, {"0001-12-31 23:59:59.999999+00 BC", "2024-02-29 12:00:00+00"}},
        {{uuid}, {"00000000-0000-0000-0000-000000000000", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380aff"}},
        {{binary}, {"\\x", "\\x00ff7f80"}},
        {{string}, {"", " é\t\\N ", "NULL"}},
    };
    for (const auto& [type, texts] : examples) {
        for (const std::string_view text : texts) {
            const OwnedCell cell = parsed(type, text);
            EXPECT_EQ(cell.state, CellState::value) << text;
            EXPECT_EQ(printed(type, cell), text);
        }
    }
}

TEST(Values, ThatArrowCannotHoldAreKeptAsText) {
    const std::vector<Example> examples{
        {{int16}, {"32768", ""}},
        {numeric(5, 2), {"NaN", "Infinity", "-Infinity", "1000.00", "1.5", "1.234"}},
        {numeric(38, 0), {"NaN", "100000000000000000000000000000000000000"}},
        {{date}, {"infinity", "-infinity", "5877616-01-01 BC"}},
        {{time}, {"24:00:00"}},
        {{timestamp}, {"290300-01-01 00:00:00 BC"}},
        {{timestamp}, {"infinity", "-infinity", "294247-01-10 04:00:54.775808", "294276-12-31 23:59:59.999999"}},
        {{timestamptz}, {"infinity", "294276-12-31 23:59:59.999999+00", "2024-01-01 00:00:00+05:30"}},
        {{interval},
         {"infinity", "-infinity", "2562047:47:16.854776", "2562047788:00:54.775807", "-2562047788:00:54.775808"}},
        {{uuid}, {"a0eebc99", "g0eebc99-9c0b-4ef8-bb6d-6bb9bd380aff"}},
        {{binary}, {"abc", "\\x0", "\\x0g"}},
    };
    for (const auto& [type, texts] : examples) {
        for (const std::string_view text : texts) {
            const OwnedCell cell = parsed(type, text);
            EXPECT_EQ(cell.state, CellState::text) << text;
            EXPECT_EQ(printed(type, cell), text);
        }
    }
}

// A round trip alone would pass with any epoch or unit.
TEST(Values, MeanWhatArrowSaysTheyMean) {
    EXPECT_EQ(parsed({date}, "1969-12-31"), cell_of(std::int32_t{-1}));
    EXPECT_EQ(parsed({date}, "0001-12-31 BC"), cell_of(std::int32_t{-719'163}));
    EXPECT_EQ(parsed({time}, "01:00:00.5"), cell_of(std::int64_t{3'600'500'000}));
    EXPECT_EQ(parsed({timestamptz}, "2001-09-09 01:46:40.25+00"), cell_of(std::int64_t{1'000'000'000'250'000}));
    EXPECT_EQ(parsed(numeric(5, 2), "-1.50"), cell_of(Int128{-150}));
    EXPECT_EQ(parsed({float64}, "-0"), cell_of(-0.0));
    EXPECT_EQ(parsed({float32}, "1e-45"), cell_of(std::numeric_limits<float>::denorm_min()));
}

TEST(Values, AnIntervalKeepsItsThreePartsApart) {
    constexpr auto most = std::numeric_limits<std::int32_t>::max();
    constexpr auto least = std::numeric_limits<std::int32_t>::min();
    const std::vector<std::pair<std::string_view, IntervalValue>> examples{
        {"00:00:00", {0, 0, 0}},
        {"-00:00:00.000001", {0, 0, -1000}},
        {"1 year 2 mons -3 days +04:05:06.7", {14, -3, 14'706'700'000'000}},
        {"1 mon 1 day -25:00:00", {1, 1, -90'000'000'000'000}},
        {"178956970 years 7 mons 2147483647 days 2562047:47:16.854775", {most, most, 9'223'372'036'854'775'000}},
        {"-178956970 years -8 mons -2147483648 days -2562047:47:16.854775", {least, least, -9'223'372'036'854'775'000}},
    };
    for (const auto& [text, value] : examples) {
        EXPECT_EQ(parsed({interval}, text), cell_of(value)) << text;
        EXPECT_EQ(parsed({interval}, printed({interval}, cell_of(value))), cell_of(value)) << text;
    }
    // Without its own sign, Postgres could take the time for negative too.
    EXPECT_EQ(printed({interval}, cell_of(IntervalValue{-1, -2, 3'000'000'000})), "-1 mons -2 days +00:00:03");
}

TEST(Values, AnyCellSurvivesBeingPrinted) {
    EXPECT_TRUE(holds([] {
        const auto survives = [](ValueType type, const OwnedCell& cell) {
            if (parsed(type, printed(type, cell)) != cell) fail_invariant("changed: " + printed(type, cell));
        };
        const std::int64_t bits = *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::int64_t>());
        const auto low = static_cast<std::int32_t>(bits);
        if (!std::isnan(std::bit_cast<double>(bits))) survives({float64}, cell_of(bits));
        if (!std::isnan(std::bit_cast<float>(low))) survives({float32}, cell_of(low));
        if (low >= earliest_day) survives({date}, cell_of(low));
        survives({time}, cell_of(*between(0, micros_per_day)));
        if (bits >= earliest_day * micros_per_day) survives({timestamptz}, cell_of(bits));
        survives({interval}, cell_of(IntervalValue{low, ~low, bits / 1000 * 1000}));
        survives(numeric(38, static_cast<std::uint8_t>(*between(0, 39))),
                 cell_of(Int128{bits} * *between(0, 1LL << 62)));
    }));
}

TEST(Calendar, AgreesWithChrono) {
    const auto agrees = [](int days) {
        const std::chrono::year_month_day known{std::chrono::sys_days{std::chrono::days{days}}};
        const CivilDate ours = civil_date(days);
        return ours.year == int{known.year()} && ours.month == unsigned{known.month()} &&
               ours.day == unsigned{known.day()} && days_since_1970(ours) == days;
    };
    // Every day of one 400-year cycle, around the year 0, and then a sample of all that chrono has.
    for (int days = -800'000; days < -650'000; ++days) ASSERT_TRUE(agrees(days)) << days;
    for (int days = -12'000'000; days < 11'000'000; days += 997) ASSERT_TRUE(agrees(days)) << days;
}

// In hexadecimal, two bytes to a group.
std::string sent(ValueType type, std::string_view text) {
    const OwnedCell cell = parsed(type, text);
    Buffer out;
    write_binary(out, type, {cell.state, cell.bytes});
    std::string hex;
    for (std::size_t i = 0; i < out.size(); ++i) {
        hex += fmt::format("{}{:02x}", i > 0 && i % 2 == 0 ? " " : "", static_cast<unsigned char>(out.view()[i]));
    }
    return hex;
}

// The count of digits, the weight of the first, the sign, the scale, then digits in base 10,000.
TEST(BinaryValues, NumericsHaveTheKnownBytes) {
    EXPECT_EQ(sent(numeric(10, 3), "12345.678"), "0003 0001 0000 0003 0001 0929 1a7c");
    EXPECT_EQ(sent(numeric(5, 4), "-0.0001"), "0001 ffff 4000 0004 0001");
    EXPECT_EQ(sent(numeric(5, 0), "10001"), "0002 0001 0000 0000 0001 0001");
    EXPECT_EQ(sent(numeric(9, 5), "1.00002"), "0003 0000 0000 0005 0001 0000 07d0");
    EXPECT_EQ(sent(numeric(20, 0), "18446744073709551616"), "0005 0004 0000 0000 0734 1a58 02e1 03bb 0650");
    EXPECT_EQ(sent(numeric(38, 38), "0." + std::string(37, '0') + "1"), "0001 fff6 0000 0026 0064");
    EXPECT_EQ(sent(numeric(38, 0), "-" + std::string(38, '9')),
              "000a 0009 4000 0000 0063 270f 270f 270f 270f 270f 270f 270f 270f 270f");
}

TEST(BinaryValues, AreBigEndianAndCountFrom2000) {
    EXPECT_EQ(sent({boolean}, "t"), "01");
    EXPECT_EQ(sent({int16}, "-2"), "fffe");
    EXPECT_EQ(sent({float32}, "1"), "3f80 0000");
    EXPECT_EQ(sent({float64}, "-0"), "8000 0000 0000 0000");
    EXPECT_EQ(sent({date}, "1999-12-31"), "ffff ffff");
    EXPECT_EQ(sent({time}, "00:00:01"), "0000 0000 000f 4240");
    EXPECT_EQ(sent({timestamp}, "2000-01-01 00:00:00.000001"), "0000 0000 0000 0001");
    EXPECT_EQ(sent({interval}, "3 mons 2 days 00:00:00.000001"), "0000 0000 0000 0001 0000 0002 0000 0003");
}

// `fields` are the big-endian parts of one value in COPY's binary format.
template <typename... Fields>
OwnedCell received(Oid type, ValueType as, Fields... fields) {
    Buffer row;
    row.put_big_endian(std::int16_t{1});
    row.put_big_endian(static_cast<std::int32_t>((sizeof fields + ... + 0)));
    (row.put_big_endian(fields), ...);
    const BinaryCopyDecoder decoder{{type}};
    return through_a_frame({as}, [&](std::span<ColumnBuilder> columns) { decoder.add_row(columns, row.view()); })[0];
}

TEST(BinaryValues, ANumericLargerThanItsColumnIsRefused) {
    const auto one_digit = [](ValueType type, std::int16_t weight, std::uint16_t digit) {
        return printed(type, received(native_type(decimal).oid, type, std::int16_t{1}, weight, std::int32_t{0}, digit));
    };
    EXPECT_EQ(one_digit(numeric(38, 0), 9, 99), "99" + std::string(36, '0'));
    EXPECT_EQ(one_digit(numeric(5, 2), 0, 999), "999.00");
    EXPECT_EQ(one_digit(numeric(2, 2), -1, 9900), "0.99");
    EXPECT_EQ(one_digit(numeric(2, 2), 0, 0), "0.00");
    EXPECT_TRUE(refuses([&] { one_digit(numeric(38, 0), 9, 100); }, ErrorKind::bug, "more digits"));
    EXPECT_TRUE(refuses([&] { one_digit(numeric(38, 2), 1000, 1); }, ErrorKind::bug, "more digits"));
    EXPECT_TRUE(refuses([&] { one_digit(numeric(5, 2), 0, 1000); }, ErrorKind::bug, "more digits"));
    EXPECT_TRUE(refuses([&] { one_digit(numeric(9, 0), 0, 10'000); }, ErrorKind::bug, "more digits"));
}

TEST(BinaryValues, ThatNoServerSendsAreRefused) {
    const auto refused = [](Oid type, ValueKind kind, auto... fields) {
        return refuses([&] { received(type, {kind}, fields...); }, ErrorKind::needs_person, "protocol");
    };
    EXPECT_TRUE(refused(jsonb_oid, string));
    EXPECT_TRUE(refused(native_type(date).oid, date, std::numeric_limits<std::int32_t>::max() - 1));
    EXPECT_TRUE(refused(native_type(time).oid, time, std::int64_t{-1}));
    EXPECT_TRUE(refused(native_type(time).oid, time, micros_per_day + 1));
}

Cells copied(std::size_t columns, std::string line) {
    return through_a_frame(std::vector<ValueType>(columns),
                           [&](std::span<ColumnBuilder> builders) { add_copy_line(builders, line); });
}

TEST(CopyLines, AreUnescaped) {
    const auto value = [](const char* text) { return OwnedCell{CellState::value, text}; };
    EXPECT_EQ(copied(4, "\\N\t\\\\N\t\tN\n"), (Cells{{}, value("\\N"), value(""), value("N")}));
    EXPECT_EQ(copied(2, "\\b\\f\\n\\r\\t\\v\\\\\t\\\\t\n"), (Cells{value("\b\f\n\r\t\v\\"), value("\\t")}));
    EXPECT_EQ(copied(1, "\n"), Cells{value("")});
    EXPECT_EQ(copied(0, "\n"), Cells{});
}

TEST(CopyLines, OfTheWrongShapeAreRefused) {
    EXPECT_TRUE(refuses([] { copied(2, "a\n"); }, ErrorKind::bug, "too few"));
    EXPECT_TRUE(refuses([] { copied(1, "a\t\n"); }, ErrorKind::bug, "too many"));
    EXPECT_TRUE(refuses([] { copied(1, "a"); }, ErrorKind::bug, "its end"));
}

TEST(Types, OnlyANumericThatFitsIsADecimal) {
    const auto of = [](int precision, int scale) {
        return value_type_of(1700, (precision << 16) + (scale & 0x7FF) + 4);
    };
    EXPECT_TRUE(of(38, 38) == numeric(38, 38));
    for (const ValueType type : {of(39, 0), of(3, 5), of(5, -2), value_type_of(1700, -1)}) EXPECT_EQ(type.kind, string);
}

TEST(Types, ATargetColumnMayBeWiderButNeverNarrower) {
    struct Pair {
        ValueKind kind;
        const char* narrow;
        const char* wide;
    };
    for (const auto& [kind, narrow, wide] : std::vector<Pair>{
             {int16, "smallint", "integer"},
             {int32, "integer", "bigint"},
             {int64, "bigint", "numeric(19,0)"},
             {int32, "integer", "numeric"},
             {decimal, "numeric(10,2)", "numeric(12,4)"},
             {decimal, "numeric(10,2)", "numeric"},
             {string, "character varying(5)", "character varying(6)"},
             {string, "character varying(5)", "text"},
             {string, "bit varying(3)", "bit varying"},
             {timestamptz, "timestamp(3) with time zone", "timestamp with time zone"},
         }) {
        EXPECT_TRUE(holds_every_value(narrow, {.type = {kind}, .source_type = narrow})) << narrow;
        EXPECT_TRUE(holds_every_value(wide, {.type = {kind}, .source_type = narrow})) << narrow << " in " << wide;
        EXPECT_FALSE(holds_every_value(narrow, {.type = {kind}, .source_type = wide})) << wide << " in " << narrow;
    }
}

TEST(Types, ATargetColumnThatWouldChangeAValueIsRefused) {
    const auto fits = [](ValueKind kind, const char* source, const char* target) {
        return holds_every_value(target, {.type = {kind}, .source_type = source});
    };
    EXPECT_FALSE(fits(decimal, "numeric(10,2)", "numeric(10,4)"));
    EXPECT_FALSE(fits(decimal, "numeric(10,2)", "numeric(20,1)"));
    EXPECT_FALSE(fits(int64, "bigint", "numeric(18,0)"));
    EXPECT_FALSE(fits(int64, "bigint", "double precision"));
    EXPECT_FALSE(fits(timestamptz, "timestamp with time zone", "timestamp without time zone"));
    EXPECT_FALSE(fits(interval, "interval", "interval day"));
    EXPECT_FALSE(fits(string, "character(3)", "character(5)"));
    EXPECT_FALSE(fits(string, "json", "jsonb"));
    EXPECT_FALSE(fits(binary, "bytea", "text"));
}

}  // namespace
}  // namespace tailrace::postgres
