#include <arrow/array/array_nested.h>
#include <arrow/array/array_run_end.h>
#include <arrow/array/util.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/json/from_string.h>

#include "change/arrow_support.h"
#include "change/cell_notes.h"
#include "formats/support.h"

namespace tailrace {
namespace {

using ArrayPtr = std::shared_ptr<arrow::Array>;
using TypePtr = std::shared_ptr<arrow::DataType>;
using arrow::field;
using arrow::TimeUnit;

ArrayPtr values(const TypePtr& type, const std::string& json) {
    return must(arrow::json::ArrayFromJSONString(type, json));
}

ArrayPtr retyped(const ArrayPtr& array, const TypePtr& type) {
    const auto data = array->data()->Copy();
    data->type = type;
    return arrow::MakeArray(data);
}

FileRows one_column(const ArrayPtr& array) {
    const RowSchema schema = arrow::schema({field("v", array->type())});
    return {schema, {arrow::RecordBatch::Make(schema, array->length(), {array})}};
}

FileRows rows_of(const arrow::FieldVector& fields, const std::string& json) {
    const RowSchema schema = arrow::schema(fields);
    const ArrayPtr rows = values(arrow::struct_(fields), json);
    return {schema, {arrow::RecordBatch::Make(schema, rows->length(), rows->data()->child_data)}};
}

// `printed` has the JSON of each value, and is also what reading our own JSON and CSV must give back.
void expect_printed_and_read_back(const ArrayPtr& array, const std::vector<std::string>& printed) {
    SCOPED_TRACE(array->type()->ToString());
    for (const std::size_t start : {0U, 1U}) {
        std::string expected;
        for (std::size_t i = start; i < printed.size(); ++i) expected += "{\"v\":" + printed[i] + "}\n";
        EXPECT_EQ(print(one_column(array->Slice(static_cast<std::int64_t>(start)))), expected);
    }
    const FileRows file = one_column(array);
    for (const OutputFormat format : {OutputFormat::json, OutputFormat::csv}) {
        const FileRows again =
            read_file(print(file, {format}), {.columns = file.schema, .empty_rows = EmptyRows::keep});
        ASSERT_EQ(again.batches.size(), 1);
        EXPECT_TRUE(again.batches[0]->column(0)->Equals(
            array, arrow::EqualOptions{}.nans_equal(true).signed_zeros_equal(false)))
            << print(again);
    }
}

struct Case {
    TypePtr type;
    std::string json;  // For Arrow's reader. A null is added.
    std::vector<std::string> printed;
};

TEST(Output, PrintsEveryTypeSoThatItReadsBack) {
    const arrow::FieldVector members{field("n", arrow::int8()), field("s", arrow::utf8())};
    const Case cases[] = {
        {arrow::null(), "null", {"null"}},
        {arrow::boolean(), "true, false", {"true", "false"}},
        {arrow::int8(), "-128", {"-128"}},
        {arrow::int64(), "-9223372036854775808", {"-9223372036854775808"}},
        {arrow::uint64(), "18446744073709551615", {"18446744073709551615"}},
        {arrow::float16(), "1.5, 0.1", {"1.5", "0.099975586"}},
        {arrow::float32(), "0.1, 1e-45", {"0.1", "1e-45"}},
        {arrow::float64(), "1, -0.0, 1e300, NaN, -Inf", {"1.0", "-0.0", "1e+300", R"("NaN")", R"("-Infinity")"}},
        {arrow::decimal32(9, 2), R"("-0.05")", {"-0.05"}},
        {arrow::decimal64(18, 0), R"("-999999999999999999")", {"-999999999999999999"}},
        {arrow::decimal128(38, 10), R"("0.0000000001")", {"0.0000000001"}},

        {arrow::decimal256(76, 0), "\"-" + std::string(76, '9') + "\"", {"-" + std::string(76, '9')}},
        {arrow::utf8(),
         R"("", " a,\"b\"\r\n", "\u0000\u001b é")",
         {R"("")", R"(" a,\"b\"\r\n")", R"("\u0000\u001b é")"}},
        {arrow::large_utf8(), R"("NULL", "a;b")", {R"("NULL")", R"("a;b")"}},
        {arrow::utf8_view(), R"("a", "longer than twelve")", {R"("a")", R"("longer than twelve")"}},
        {arrow::binary(), R"("", "hi")", {R"("")", R"("aGk=")"}},
        {arrow::large_binary(), R"("hi")", {R"("aGk=")"}},
        {arrow::binary_view(), R"("hi")", {R"("aGk=")"}},
        {arrow::fixed_size_binary(2), R"("hi")", {R"("aGk=")"}},
        {arrow::date32(),
         "19782, -719529, 2147483646, -2147483648, 2147483647, -2147483647",
         {R"("2024-02-29")", R"("-0001-12-31")", R"("+5881580-07-10")", R"("-5877641-06-23")", R"("infinity")",
          R"("-infinity")"}},
        {arrow::date64(), "-86400000", {R"("1969-12-31")"}},
        {arrow::time32(TimeUnit::MILLI), "86399999", {R"("23:59:59.999")"}},
        {arrow::time64(TimeUnit::NANO), "1", {R"("00:00:00.000000001")"}},
        {arrow::timestamp(TimeUnit::SECOND),
         "9223372036854775806, -9223372036854775807",
         {R"("+292277026596-12-04T15:30:06")", R"("-infinity")"}},
        {arrow::timestamp(TimeUnit::MICRO, "No/Where"),
         "-1, 9223372036854775807",
         {R"("1969-12-31T23:59:59.999999Z")", R"("infinity")"}},
        {arrow::timestamp(TimeUnit::NANO), "-9223372036854775808", {R"("1677-09-21T00:12:43.145224192")"}},
        {arrow::duration(TimeUnit::MILLI), "0, -500, 90061001", {R"("PT0S")", R"("PT-0.500S")", R"("PT25H1M1.001S")"}},
        {arrow::duration(TimeUnit::SECOND), "-9223372036854775808", {R"("PT-2562047788015215H-30M-8S")"}},
        {arrow::month_interval(), "-14", {R"("P-1Y-2M")"}},
        {arrow::day_time_interval(), "[1, -60000]", {R"("P1DT-1M")"}},
        {arrow::month_day_nano_interval(), "[1, -2, 3]", {R"("P1M-2DT0.000000003S")"}},
        {arrow::list(arrow::utf8()), R"([], ["a", null])", {"[]", R"(["a",null])"}},
        {arrow::large_list(arrow::int8()), "[1], [2, 3]", {"[1]", "[2,3]"}},
        {arrow::list_view(arrow::int8()), "[1], [2, 3]", {"[1]", "[2,3]"}},
        {arrow::large_list_view(arrow::int8()), "[1], [2, 3]", {"[1]", "[2,3]"}},
        {arrow::fixed_size_list(arrow::int8(), 2), "[1, 2], [3, 4]", {"[1,2]", "[3,4]"}},
        {arrow::struct_(members), R"([1, "a"], [null, null])", {R"({"n":1,"s":"a"})", R"({"n":null,"s":null})"}},
        {arrow::map(arrow::utf8(), arrow::int8()),
         R"([], [["a", 1]], [["a", 1], ["a", 2]])",
         {"{}", R"({"a":1})", R"([["a",1],["a",2]])"}},
        {arrow::map(arrow::int8(), arrow::int8()), "[[1, null]]", {"[[1,null]]"}},
        {arrow::sparse_union(members, {3, 7}), R"([3, 1], [7, "1"])", {R"({"n":1})", R"({"s":"1"})"}},
        {arrow::dense_union(members, {3, 7}), R"([3, 1], [7, "1"])", {R"({"n":1})", R"({"s":"1"})"}},
        {arrow::dictionary(arrow::int8(), arrow::utf8()), R"("a", "b", "a")", {R"("a")", R"("b")", R"("a")"}},
    };
    for (Case each : cases) {
        each.printed.emplace_back("null");
        expect_printed_and_read_back(values(each.type, "[" + each.json + ", null]"), each.printed);
    }
    expect_printed_and_read_back(retyped(values(arrow::int32(), "[0, 12]"), arrow::decimal32(5, -2)), {"0", "1200"});
    expect_printed_and_read_back(must(arrow::RunEndEncodedArray::Make(4, values(arrow::int16(), "[2, 3, 4]"),
                                                                      values(arrow::int8(), "[7, null, 8]"))),
                                 {"7", "7", "null", "8"});
    expect_printed_and_read_back(
        retyped(values(arrow::fixed_size_binary(16), R"([null, "0123456789abcdef"])"), arrow::extension::uuid()),
        {"null", R"("30313233-3435-3637-3839-616263646566")"});
    expect_printed_and_read_back(
        retyped(values(arrow::utf8(), R"([null, "null", "[1, 2]"])"), arrow::extension::json()),
        {"null", R"("null")", R"("[1, 2]")"});
}

TEST(Output, JsonIsValidWhateverTheBytesAndNames) {
    EXPECT_EQ(print(one_column(retyped(values(arrow::binary(), "[\"a\xFF\"]"), arrow::utf8()))),
              "{\"v\":\"a\\ufffd\"}\n");
    const auto a = field("a", arrow::int8());
    EXPECT_EQ(print(rows_of({a, a, field("a_1", arrow::int8())}, "[[1, 2, 3]]")), "{\"a\":1,\"a_2\":2,\"a_1\":3}\n");
}

TEST(Output, CsvKeepsARowOfNulls) {
    const FileRows file = rows_of({field("s", arrow::utf8()), field("n", arrow::int8()), field("t", arrow::utf8())},
                                  R"([[null, null, null], ["", null, null]])");
    const std::string csv = print(file, {OutputFormat::csv});
    EXPECT_EQ(csv, "s,n,t\n,\"\",\n\"\",,\n");
    EXPECT_TRUE(read_file(csv, {.columns = file.schema}).batches.at(0)->Equals(*file.batches[0]));
}

TEST(Output, CsvNeutralisesFormulasOnRequest) {
    const FileRows file = rows_of({field("=h", arrow::utf8()), field("n", arrow::int8())},
                                  R"([["=1+1", -5], ["  @a", 0], ["\tb", 0], ["-5", 0], ["a=b", 0]])");
    EXPECT_EQ(print(file, {OutputFormat::csv, true}),
              "\"'=h\",n\n\"'=1+1\",-5\n\"'  @a\",0\n\"'\tb\",0\n\"'-5\",0\na=b,0\n");
    EXPECT_TRUE(print(file, {OutputFormat::csv}).starts_with("=h,n\n=1+1,-5\n"));
}

TEST(Output, AbsentAndTextCellsNeverPassForNull) {
    const auto n = field("n", arrow::int8());
    const auto s = field("s", arrow::utf8());
    const FileRows file = rows_of(
        {n, s, field("_before", arrow::struct_({n, s})), absent_cells_field("_absent"), text_cells_field("_text")},
        R"([[null, null, [null, null], ["s", "_before.n"], [["n", "NaN"], ["_before.s", "odd"]]],
                    [null, null, null, null, null]])");
    EXPECT_EQ(print(file), R"({"n":"NaN","_before":{"s":"odd"},"_absent":["s","_before.n"]})"
                           "\n"
                           R"({"n":null,"s":null,"_before":null})"
                           "\n");
    EXPECT_EQ(print(file, {OutputFormat::csv}),
              "n,s,_before,_absent\n"
              R"(NaN,,"{""s"":""odd""}","[""s"",""_before.n""]")"
              "\n\"\",,,\n");
    EXPECT_EQ(print(file, {OutputFormat::table}),
              "   n  s         _before\n"
              "----  --------  -----------\n"
              " NaN  (absent)  {\"s\":\"odd\"}\n"
              "NULL  NULL      NULL\n");
    EXPECT_EQ(print(read_file(print(file, {OutputFormat::parquet}))), print(file));
}

TEST(Output, TableIsAlignedAndHarmless) {
    const FileRows file = rows_of({field("s", arrow::utf8()), field("n", arrow::int8())},
                                  R"([["日本", 1], ["e\u0301", 10], ["NULL", null], ["", 3], ["\u001b\u009b\n", 4]])");
    EXPECT_EQ(print(file, {OutputFormat::table}),
              "s                n\n"
              "------------  ----\n"
              "日本             1\n"
              "e\u0301               10\n"
              "\"NULL\"        NULL\n"
              "\"\"               3\n"
              "\\x1b\\u009b\\n     4\n");
}

TEST(Output, RowsAreHandedOverOnFlushAndWithoutIt) {
    const FileRows file = one_column(values(arrow::utf8(), "[\"" + std::string(100, 'x') + "\"]"));
    for (const OutputFormat format : {OutputFormat::table, OutputFormat::json, OutputFormat::csv}) {
        std::string printed;
        const auto writer = make_row_writer({format}, file.schema, [&](std::string_view bytes) { printed += bytes; });
        writer->write(file.batches[0]);
        writer->flush();
        EXPECT_EQ(printed, print(file, {format}));
        for (int i = 0; i < 10'000; ++i) writer->write(file.batches[0]);
        EXPECT_GT(printed.size(), 500'000);
    }
}

TEST(Output, NoRowsStillGiveTheColumns) {
    const FileRows file{arrow::schema({field("a", arrow::utf8())})};
    EXPECT_EQ(print(file), "");
    EXPECT_EQ(print(file, {OutputFormat::csv}), "a\n");
    EXPECT_EQ(print(file, {OutputFormat::table}), "a\n-\n");
    EXPECT_TRUE(read_file(print(file, {OutputFormat::parquet})).schema->Equals(*file.schema));
}

TEST(Output, OnlyJsonAndTheTableFollowAChangeOfColumns) {
    FileRows file = rows_of({field("a", arrow::int8())}, "[[1]]");
    file.batches.push_back(rows_of({field("b", arrow::int8())}, "[[2]]").batches[0]);
    EXPECT_EQ(print(file), "{\"a\":1}\n{\"b\":2}\n");
    EXPECT_EQ(print(file, {OutputFormat::table}), "a\n-\n1\n\nb\n-\n2\n");
    for (const OutputFormat format : {OutputFormat::csv, OutputFormat::parquet}) {
        EXPECT_TRUE(refuses([&] { print(file, {format}); }, ErrorKind::needs_person, "the columns have changed"));
    }
}

TEST(Output, ParquetRefusesWhatItCannotHold) {
    const auto parquet_of = [](const ArrayPtr& array) {
        return [array] { print(one_column(array), {OutputFormat::parquet}); };
    };
    EXPECT_TRUE(refuses(parquet_of(values(arrow::month_interval(), "[1]")), ErrorKind::usage, "column 'v'"));
    EXPECT_TRUE(refuses(parquet_of(values(arrow::timestamp(TimeUnit::SECOND), "[9223372036854775807]")),
                        ErrorKind::usage, "column 'v' is out of range"));
}

}  // namespace
}  // namespace tailrace
