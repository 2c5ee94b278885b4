// The expected texts are what Postgres 18 prints.

#include <gtest/gtest.h>

#include "change/compound_text.h"
#include "change/value_parser.h"
#include "change/value_printer.h"

namespace tailrace {
namespace {

std::string printed_again(ValueKind kind, std::string_view text) {
    Buffer room;
    const Cell cell = parse_cell(room, {kind}, text);
    EXPECT_EQ(cell.state, CellState::value) << text;
    return show_cell({kind}, cell);
}

TEST(ValueText, IsTheSourcesOwn) {
    for (const char* text : {"999999", "1e+06", "0.0001", "1e-05", "-0", "1.6777216e+07"})
        EXPECT_EQ(printed_again(ValueKind::float32, text), text);
    for (const char* text : {"999999999999999", "1e+15", "0.0001", "9.9e-05", "5e-324"})
        EXPECT_EQ(printed_again(ValueKind::float64, text), text);
    for (const char* text :
         {"00:00:00", "1 day", "-1 days +02:00:00", "-1 years -2 mons +3 days -00:00:00.5", "1 year 1 mon 25:00:00"})
        EXPECT_EQ(printed_again(ValueKind::interval, text), text);
}

TEST(ArrayText, SplitsAndJoins) {
    const std::string text = R"({a,NULL,"NULL","","b c","{,}","\"\\",é})";
    const Texts elements{"a", std::nullopt, "NULL", "", "b c", "{,}", "\"\\", "é"};
    EXPECT_EQ(split_array(text), elements);
    EXPECT_EQ(array_text(elements), text);
    EXPECT_EQ(split_array("{}"), Texts{});
    for (const char* other : {"{{1},{2}}", "[0:0]={1}", "", "{", R"({"a})", R"({"\})"})
        EXPECT_FALSE(split_array(other)) << other;
}

TEST(Content, ComesFromTheSourcesType) {
    const auto of = [](std::string type) { return Content::of({.source_type = std::move(type)}); };
    EXPECT_EQ(of("numeric(10,2)[]"), (Content{{ValueKind::decimal, 10, 2}, false, true}));
    EXPECT_EQ(of("timestamp(3) with time zone[]"), (Content{{ValueKind::timestamptz}, false, true}));
    EXPECT_EQ(of("numeric(3,-2)[]"), (Content{{}, false, true}));
    EXPECT_EQ(of("jsonb"), (Content{{}, true, false}));
    EXPECT_EQ(of("box[]"), Content{});
}

}  // namespace
}  // namespace tailrace
