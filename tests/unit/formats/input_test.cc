#include "base/error_code.h"
#include "formats/support.h"

namespace tailrace {
namespace {

using namespace std::string_literals;
using TypePtr = std::shared_ptr<arrow::DataType>;

const std::string two_people = "{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2,\"name\":\"Bo\"}\n";

InputOptions people() {
    return {.columns = arrow::schema({arrow::field("id", arrow::int32(), false), arrow::field("name", arrow::utf8())})};
}

InputOptions column_of(const TypePtr& type) { return {.columns = arrow::schema({arrow::field("v", type)})}; }

std::string as_json(std::string_view contents, const InputOptions& options = {}) {
    return print(read_file(contents, options));
}

testing::AssertionResult refused(std::string_view contents, std::string_view phrase, const InputOptions& options = {}) {
    return refuses([&] { read_file(contents, options); }, ErrorKind::usage, phrase) << " (wanted: " << phrase << ")";
}

std::string repeated(std::string_view text, std::size_t times) {
    std::string whole;
    for (std::size_t i = 0; i < times; ++i) whole += text;
    return whole;
}

std::string utf16(std::u16string_view text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
        bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
        bytes += static_cast<char>(big_endian ? unit : unit >> 8);
    }
    return bytes;
}

TEST(Input, ReadsFilesAsPeopleSaveThem) {
    const std::string files[] = {
        "id,name\n1,Zoë\n2,Bo\n",
        "\xEF\xBB\xBFid,name\r\n1,Zoë\r\n2,Bo",
        "id,name\r1,Zoë\r2,Bo\r",
        "id;name\n1;Zoë\n2;Bo\n",
        "id\tname\n1\tZoë\n2\tBo\n",
        "id|name\n1|Zoë\n2|Bo\n",
        "sep=^\nid^name\n1^Zoë\n2^Bo\n",
        "\"id\",\"name\"\n\"1\",\"Zoë\"\n\"2\",\"Bo\"\n",
        "id, name\n1, Zoë\n2, \"Bo\"\n",
        "\"id\", \"name\"\n1, Zoë\n2, Bo\n",
        " id ,name \n1,Zoë\n2,Bo\n",
        "\nid,name\n\n1,Zoë\n  \n,\n2,Bo\n,\n\n",
        "id,name,,\n1,Zoë,,\n2,Bo,,\n",
        "id,name\n1,Zoë,\n2,Bo,\n",
        ",id,name\n,1,Zoë\n,2,Bo\n",
        "People\n\nid,name\n1,Zoë\n2,Bo\n",
        "People;\nid;name\n1;Zoë\n2;Bo\n",
        "People, all of them\n\nid;name\n1;Zoë\n2;Bo\n",
        utf16(u"\uFEFFid\tname\r\n1\tZoë\r\n2\tBo\r\n", false),
        utf16(u"\uFEFFid,name\n1,Zoë\n2,Bo\n", true),
        utf16(u"id,name\n1,Zoë\n2,Bo\n", false),
        utf16(u"id,name\n1,Zoë\n2,Bo\n", true),
        two_people,
        "\xEF\xBB\xBF{\"id\":1,\"name\":\"Zo\\u00eb\"}\r\n\r\n{\"name\":\"Bo\",\"id\":2}",
        "[\n {\n  \"id\": 1,\n  \"name\": \"Zoë\"\n },\n {\"id\": 2, \"name\": \"Bo\"}\n]\n",
        "{\n  \"id\": 1 ,\n  \"name\": \"Zoë\"\n}\n{\n  \"id\": 2,\n  \"name\": \"Bo\"\n}\n",
        utf16(u"{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2,\"name\":\"Bo\"}", false),
    };
    for (const std::string& file : files) {
        SCOPED_TRACE(file);
        EXPECT_NO_THROW(EXPECT_EQ(as_json(file), two_people));
        EXPECT_NO_THROW(EXPECT_EQ(as_json(file, people()), two_people));
    }
}

TEST(Input, MatchesNamesToTheTopics) {
    EXPECT_EQ(as_json("ID , Name\n1, Zoë\n2, Bo\n", people()), two_people);
    EXPECT_EQ(as_json("{\"Name\":\"Zoë\",\"ID\":1}{\"id\":\"2\",\"name\":\"Bo\"}", people()), two_people);
    EXPECT_EQ(as_json("id\n1\n", people()), "{\"id\":1}\n");
    const InputOptions prices{.columns = arrow::schema({arrow::field("unit_price", arrow::int8())})};
    EXPECT_EQ(as_json("Unit Price\n3\n", prices), "{\"unit_price\":3}\n");

    for (const char* file : {"id,nmae\n1,a\n", "{\"id\":1,\"nmae\":\"a\"}"}) {
        const auto error = error_from([&] { read_file(file, people()); });
        ASSERT_TRUE(error);
        EXPECT_EQ(error->code(), error_code::schema_mismatch);
        EXPECT_EQ(error->remedy(), "Did you mean 'name'?");
    }
}

TEST(Input, RefusesWhatIsMalformedOrAmbiguous) {
    const std::pair<std::string, const char*> cases[] = {
        {"", "is empty"},
        {"\n,,\n", "is empty"},
        {"id,name\n", "a header but no row"},
        {"id,name\n1,a\n2\n", "line 3: '2' has 1 field, but the header on line 1 has 2"},
        {"id,name\r\n1,\"a\r\nb\"\r\n2,b,c\r\n", "line 4: '2,b,c' has 3 fields"},
        {"id,name\n1,a\n1,234,\n3,c\n", "line 3"},
        {"a,b\n1,2,3\n4,5,6\n", "line 2"},
        {"a,b\nx,y,z\n4,5,6\n", "line 2"},
        {"name\nSmith,John\nDoe,Jane\n", "line 2"},
        {"People\nfirst;last\nJo;Doe\n", "line 2"},
        {"id,name\n1,\"a\n2,b\n", "line 2: the quote in field 2 is never closed"},
        {"id,name\n1,\"a\"b\n", "line 2: field 2 goes on after its closing quote"},
        {"id,ID\n1,2\n", "'ID' appears twice"},
        {",a\n0,x\n", "field 1 is '0', but the header on line 1 has no name"},
        {"1,Zoë\n2,Bo\n", "looks like a value"},
        {"size,weight\ncm,kg\n1,2\n3,4\n", "line 2: this may be a second heading"},
        {"id,n\n1,2\n3,4\nTotal,6\n", "line 4: the last row looks like totals"},
        {"id,n\n1,2\nid,n\n3,4\n", "line 3: the header appears again"},
        {"a;b,c\nd;e,f\n", "the delimiter could be ',' or ';'"},
        {"v\n1\n\n2\n", "line 3: in a single column"},
        {"a;b\n1;2\n2;12,5\n", "line 3, column 'b': '12,5' is ambiguous"},
        {"a;b\n1;1.234\n", "'1.234' is ambiguous"},
        {"a,b\n1,\"1,234.5\"\n", "'1,234.5' is ambiguous"},
        {"id,name\n1,Zo\xEB\n", "line 2: the text is not valid UTF-8"},
        {"{\"a\":1}\n{\"a\":\"\xEB\"}", "line 2: the text is not valid UTF-8"},
        {"\xFF\xFEv\0\n\0\x00\xD8v\0"s, "line 2: the text is not valid UTF-16LE"},
        {"\x1F\x8B\x08", "gzip"},
        {"PK\x03\x04", "xlsx"},
        {"PAR1\x15\x04 cut off", "cannot be read as Parquet"},
        {"{\"a\":1,\"a\":2}", "'a' appears twice"},
        {"{\"a\":{\"b\":1,\"b\":2}}", "column 'a': the name 'b' appears twice"},
        {"{\"a\":1}\n{\"a\":\"x\"}", "line 2, column 'a': 'x' is of another kind"},
        {"{\"a\":1}\n{\"a\":2", "line 2: the object is never closed"},
        {"{\"a\":1}\n{\"a\":2,}", "line 2"},
        {"{\"a\":1 2}", "not valid JSON"},
        {"{\"a\":[1}]", "not valid JSON"},
        {"{\"a\":01}", "'01' is not valid JSON"},
        {"{\"a\":\"\\ud800\"}", "not valid JSON"},
        {"{\"a\":1}\n7\n", "line 2: expected a JSON object"},
        {"[{\"a\":1},", "ends inside an array"},
        {"{\"a\":1e999}", "no type holds '1e999'"},
        {"[]", "no keys"},
    };
    for (const auto& [file, phrase] : cases) EXPECT_TRUE(refused(file, phrase)) << file;
    EXPECT_TRUE(refused("{\"id\":1,\"ID\":2}", "appears twice", people()));
    EXPECT_TRUE(refused("{\"name\":\"a\"}", "column 'id': there is no value", people()));
    EXPECT_TRUE(refused("{\"id\":1,\"name\":7}", "column 'name': '7' does not fit string", people()));
    EXPECT_TRUE(refuses([] { read_rows("/no/such.csv", {}); }, ErrorKind::usage, "cannot read /no/such.csv"));
}

TEST(Input, OptionsSettleWhatIsOpen) {
    EXPECT_EQ(as_json("id,name\n1,Zo\xEB\n2,Bo\n", {.encoding = "windows-1252"}), two_people);
    EXPECT_EQ(as_json("a;b,c\nd;e,f\n", {.delimiter = ";"}), "{\"a\":\"d\",\"b,c\":\"e,f\"}\n");
    EXPECT_EQ(as_json("\"Title\nx,2020\na,1\n", {.header_line = 2}), "{\"x\":\"a\",\"2020\":1}\n");
    EXPECT_EQ(as_json("v\n1\n\n2\n", {.empty_rows = EmptyRows::skip}), "{\"v\":1}\n{\"v\":2}\n");
    EXPECT_EQ(as_json("v\r\na\r\n\r\n", {.empty_rows = EmptyRows::keep}), "{\"v\":\"a\"}\n{\"v\":null}\n");
    EXPECT_EQ(as_json("a;b;c\n1,5;1.234;x,y\n", {.decimal_mark = ','}), "{\"a\":1.5,\"b\":\"1.234\",\"c\":\"x,y\"}\n");
    EXPECT_EQ(as_json("a\n\"1,234\"\n", {.decimal_mark = '.'}), "{\"a\":\"1,234\"}\n");
    EXPECT_TRUE(refused("a\n1\n", "not a known encoding", {.encoding = "latin1//IGNORE"}));
    EXPECT_TRUE(refused("a\n1\n", "cannot be a delimiter", {.delimiter = "::"}));

    InputOptions amounts = column_of(arrow::float64());
    EXPECT_TRUE(refused("v;\n1.234;\n", "line 2, column 'v': '1.234' does not fit double: the point may", amounts));
    EXPECT_EQ(as_json("v;\n1.234;\n0.5;\n", amounts), "{\"v\":1.234}\n{\"v\":0.5}\n");
    amounts.decimal_mark = '.';
    EXPECT_EQ(as_json("v;\n1.234;\n", amounts), "{\"v\":1.234}\n");
}

TEST(Input, InfersTypesThatLoseNothing) {
    struct Case {
        const char* values;
        const char* type;
        const char* printed = values;
    };
    const Case cases[] = {
        {"1\n-9223372036854775808\n", "int64"},
        {"1\n007\n", "string"},
        {"1\n+1555\n", "string"},
        {"1\nNA\nnull\n", "string"},
        {"1\n12E5\n", "string"},
        {"1\n\"\"\n", "string"},
        {"1\n\"1,2,3\"\n", "string"},
        {"\"1,234\"\nmany\n", "string"},
        {"1\n1234567890123456789012345\n", "decimal128(38, 0)"},
        {"1\n1234567890123456789012345678901234567890\n", "string"},
        {"0.1\n0.30000000000000004\n1e-07\n-0.0\nNaN\n", "double"},
        {"0.1\n3\n", "double", "0.1\n3.0\n"},
        {"19.90\n0.25\n", "decimal128(20, 2)"},
        {"0.10000000000000001\n", "decimal128(35, 17)"},
        {"0.5\n9007199254740993\n", "decimal128(19, 1)", "0.5\n9007199254740993.0\n"},
        {"NaN\n", "string"},
        {"TRUE\nfalse\n", "bool", "true\nfalse\n"},
        {"2024-02-29\n", "date32[day]"},
        {"2023-02-29\n01/02/2024\n", "string"},
        {"2024-01-31T10:00:00.250\n", "timestamp[us]"},
        {"2024-01-31T10:00:00.000000001Z\n", "timestamp[ns, tz=UTC]"},
        {"2024-01-31T10:00:00+02:00\n", "string"},
        {"2024-01-31T10:00:00Z\n2024-01-31T10:00:00\n", "string"},
    };
    for (const Case& each : cases) {
        const FileRows file = read_file("v\n"s + each.values);
        EXPECT_EQ(file.schema->field(0)->type()->ToString(), each.type) << each.values;
        EXPECT_EQ(print(file, {OutputFormat::csv}), "v\n"s + each.printed);
    }
    EXPECT_EQ(as_json("a,b,c\n,\"\",x\n"), "{\"a\":null,\"b\":\"\",\"c\":\"x\"}\n");
    EXPECT_EQ(as_json(R"({"a":[],"b":{},"c":"7","d":NaN} {"a":[{"x":1234567890123456789012345}],"d":1.5})"),
              "{\"a\":[],\"b\":{},\"c\":\"7\",\"d\":\"NaN\"}\n"
              "{\"a\":[{\"x\":1234567890123456789012345}],\"b\":null,\"c\":null,\"d\":1.5}\n");
}

TEST(Input, InfersFromTheWholeFileAndStreamsIt) {
    // Rows of an odd length put the ends of the chunks that are read at many places in a row.
    const std::string csv = "a,b\r\n" + repeated("1,\"x\"\"\r\nyz\"\r\n", 70'000) + "007,z\r\n";
    const FileRows file = read_file(csv, {.empty_rows = EmptyRows::keep});
    EXPECT_GT(file.batches.size(), 1);
    const std::string json =
        repeated("{\"a\":\"1\",\"b\":\"x\\\"\\r\\nyz\"}\n", 70'000) + "{\"a\":\"007\",\"b\":\"z\"}\n";
    EXPECT_TRUE(print(file) == json);
    EXPECT_TRUE(as_json(json) == json);
    EXPECT_TRUE(refused(csv + "1\r\n", "line 140003:"));
}

TEST(Input, ParsesToAColumnsTypeExactlyOrNotAtAll) {
    const TypePtr zoned = arrow::timestamp(arrow::TimeUnit::MILLI, "Europe/Paris");
    const TypePtr local = arrow::timestamp(arrow::TimeUnit::NANO);
    const std::tuple<TypePtr, const char*, const char*> taken[] = {
        {arrow::int8(), " 12.0 ", "12"},
        {arrow::int64(), "9.007199254740993e15", "9007199254740993"},
        {arrow::float64(), "0.10000000000000001", "0.1"},
        {arrow::float32(), "0.10000000149011612", "0.1"},
        {arrow::float64(), "-inf", "\"-Infinity\""},
        {arrow::decimal128(30, 2), "1234567890123456789012345.6", "1234567890123456789012345.60"},
        {arrow::boolean(), "1", "true"},
        {arrow::date32(), "2024-01-31 00:00:00", "\"2024-01-31\""},
        {zoned, "2024-01-31 00:30+01", "\"2024-01-30T23:30:00Z\""},
        {arrow::duration(arrow::TimeUnit::SECOND), "-P1DT1S", "\"PT-24H-1S\""},
        {arrow::list(arrow::int8()), "[1, null]", "[1,null]"},
    };
    for (const auto& [type, text, json] : taken) {
        EXPECT_EQ(as_json("v\n\""s + text + "\"\n", column_of(type)), "{\"v\":"s + json + "}\n");
    }
    const std::tuple<TypePtr, const char*, const char*> refusals[] = {
        {arrow::int8(), "128", "line 2, column 'v': '128' does not fit int8: it is out of range"},
        {arrow::uint64(), "-1", "out of range"},
        {arrow::int32(), "1.5", "not a whole number"},
        {arrow::int32(), "1.000", "thousands"},
        {arrow::int32(), "1,234", "thousands"},
        {arrow::int32(), "NA", "not a number"},
        {arrow::float64(), "1.234,5", "thousands"},
        {arrow::float64(), "9007199254740993", "rounded"},
        {arrow::float64(), "1e-999", "rounded"},
        {arrow::float32(), "16777217", "rounded"},
        {arrow::float16(), "2049", "rounded"},
        {arrow::decimal128(5, 2), "1.005", "rounded"},
        {arrow::decimal128(5, 2), "1000", "out of range"},
        {arrow::boolean(), "yes", "neither true nor false"},
        {arrow::date32(), "01/02/2024", "ambiguous"},
        {arrow::date32(), "45322", "not a valid"},
        {arrow::date32(), "2024-01-31T01:00:00", "more precise"},
        {zoned, "2024-01-31T10:00:00", "ambiguous"},
        {zoned, "2024-01-31T10:00:00.0001Z", "more precise"},
        {local, "2024-01-31T10:00:00Z", "the column has none"},
        {local, "9999-12-31T00:00:00", "out of range"},
        {arrow::time32(arrow::TimeUnit::SECOND), "25:00:00", "not a valid"},
        {arrow::duration(arrow::TimeUnit::SECOND), "P1M", "no fixed length"},
        {arrow::binary(), "hello", "not base64"},
        {arrow::fixed_size_binary(2), "AA==", "it is 1 byte"},
        {arrow::list(arrow::int8()), "[1],[2]", "column 'v': '[1],[2]' is not valid JSON"},
        {arrow::list(arrow::int8()), "[1]] [[2]", "not valid JSON"},
        {arrow::fixed_size_list(arrow::int8(), 2), "[1]", "of length 2"},
    };
    for (const auto& [type, text, phrase] : refusals) {
        EXPECT_TRUE(refused("v\n\""s + text + "\"\n", phrase, column_of(type))) << text;
    }
}

TEST(Input, EndsABatchBeforeADictionaryIsFull) {
    std::string csv = "v\n";
    for (int i = 0; i < 300; ++i) csv += "word" + std::to_string(i) + "\n";
    EXPECT_EQ(print(read_file(csv, column_of(arrow::dictionary(arrow::int8(), arrow::utf8()))), {OutputFormat::csv}),
              csv);
}

TEST(Input, AHeaderAloneIsNoRowsForATopicThatExists) {
    const FileRows file = read_file("id,name\n", people());
    EXPECT_TRUE(file.schema->Equals(*people().columns));
    EXPECT_TRUE(file.batches.empty());
}

TEST(Input, EnforcesTheLimits) {
    const auto nested = [](std::size_t depth) {
        return repeated("{\"a\":", depth) + "1" + repeated("}", depth) + "\n";
    };
    EXPECT_EQ(as_json(nested(max_nesting)), nested(max_nesting));
    EXPECT_TRUE(refused(nested(max_nesting + 1), "limit of 32 levels"));
    EXPECT_TRUE(refused(nested(100'000), "limit of 32 levels"));

    std::string header = "c";
    std::string object = "{\"c\":1";
    for (std::size_t i = 0; i < max_columns; ++i) {
        header += ",c" + std::to_string(i);
        object += ",\"c" + std::to_string(i) + "\":1";
    }
    EXPECT_TRUE(refused(header + "\n", "limit of 4,096"));
    EXPECT_TRUE(refused(object + "}", "limit of 4,096"));

    InputOptions text = column_of(arrow::utf8());
    text.delimiter = ",";
    EXPECT_TRUE(
        refused("v\n\"" + std::string(max_row_bytes + 1, 'x') + "\"", "line 2, column 'v': the row is larger", text));
    EXPECT_TRUE(refused("v\n\"" + std::string(3 * max_row_bytes, 'x'), "line 2: the row is larger", text));
}

}  // namespace
}  // namespace tailrace
