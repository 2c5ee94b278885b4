#include "support.h"

#include <arrow/array.h>
#include <arrow/extension/bool8.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>

#include "change/arrow_support.h"
#include "change/cell_notes.h"

namespace tailrace {

std::shared_ptr<arrow::Array> array_of(const std::shared_ptr<arrow::DataType>& type, std::string_view json) {
    if (type->id() != arrow::Type::EXTENSION) return must(arrow::json::ArrayFromJSONString(type, json));
    const auto& storage = static_cast<const arrow::ExtensionType&>(*type).storage_type();
    return arrow::ExtensionType::WrapArray(type, array_of(storage, json));
}

Rows numbered(const std::vector<TestColumn>& columns) {
    const std::int64_t count = columns.front().values->length();
    std::string ids;
    for (std::int64_t id = 0; id < count; ++id) ids += (id == 0 ? "" : ",") + std::to_string(id);
    arrow::FieldVector fields{arrow::field("id", arrow::int64())};
    arrow::ArrayVector arrays{array_of(arrow::int64(), '[' + ids + ']')};
    for (const TestColumn& column : columns) {
        fields.push_back(arrow::field(column.name, column.values->type()));
        arrays.push_back(column.values);
    }
    return arrow::RecordBatch::Make(arrow::schema(fields), count, arrays);
}

std::string ids_of(const Rows& rows) {
    std::string ids;
    for (std::int64_t row = 0; rows && row < rows->num_rows(); ++row) {
        ids += (row == 0 ? "" : " ") + std::to_string(rows->column_data(0)->GetValues<std::int64_t>(1)[row]);
    }
    return ids;
}

std::vector<TypeSample> samples_of_every_type() {
    using namespace arrow;
    std::vector<TypeSample> samples;
    const auto add = [&](const DataTypeVector& types, const std::string& a, const std::string& b, const char* third) {
        for (const auto& type : types)
            samples.push_back({array_of(type, '[' + a + ",null," + b + ',' + a + ']'), third});
    };
    samples.push_back({array_of(null(), "[null,null,null,null]"), "v is null and id = 2"});
    add({boolean()}, "false", "true", "v");
    add({extension::bool8()}, "0", "7", "v");
    add({int8(), int16(), int32(), int64()}, "1", "-100", "v = -100");
    add({uint8(), uint16(), uint32()}, "1", "255", "v = 255");
    add({uint64()}, "1", "18446744073709551615", "v = 18446744073709551615");
    add({float16(), float32(), float64()}, "1", "-2.5", "v = -2.5");
    add({decimal32(4, 2), decimal32(9, 2), decimal64(18, 2), decimal128(5, 2), decimal128(38, 2), decimal256(60, 2)},
        R"("1.00")", R"("-12.34")", "v = -12.34");
    add({utf8(), large_utf8(), utf8_view(), binary(), large_binary(), binary_view(), dictionary(int8(), utf8()),
         dictionary(uint32(), large_utf8())},
        R"("")", R"("more than twelve bytes")", "v = 'more than twelve bytes'");
    add({fixed_size_binary(3)}, R"("abc")", R"("xyz")", "v = 'xyz'");
    add({extension::uuid()}, R"("aaaaaaaaaaaaaaaa")", R"("0123456789abcdef")",
        "v = '30313233-3435-3637-3839-616263646566'");
    add({extension::json()}, R"("{}")", R"("{\"k\": 1}")", "(v->>'k') = '1'");
    add({date32()}, "0", "-1", "v = '1969-12-31'");
    add({date64()}, "0", "86400000", "v = '1970-01-02'");
    add({time32(TimeUnit::SECOND)}, "0", "61", "v = '00:01:01'");
    add({time64(TimeUnit::NANO)}, "0", "1000", "v = '00:00:00.000001'");
    add({timestamp(TimeUnit::SECOND)}, "0", "1", "v >= '1970-01-01 00:00:00.4'");
    add({timestamp(TimeUnit::NANO)}, "0", "1", "v > timestamp '1970-01-01'");
    add({timestamp(TimeUnit::MILLI, "Asia/Tokyo")}, "0", "3600000", "hour(v) = 1");
    add({timestamp(TimeUnit::NANO, "UTC")}, "0", "1000", "v = '1970-01-01 00:00:00.000001'");
    add({duration(TimeUnit::MILLI)}, "0", "2000", "v = interval 2 second");
    add({month_interval()}, "0", "2", "v = interval 2 month");
    add({day_time_interval()}, "[0,0]", "[1,2000]", "v = interval '1 day 2 seconds'");
    add({month_day_nano_interval()}, "[0,0,0]", "[1,2,3000]", "v = interval '1 month 2 days 3 microseconds'");
    add({list(int8()), large_list(int8()), list_view(int8()), large_list_view(int8()), fixed_size_list(int8(), 3)},
        "[1,2,3]", "[4,null,6]", "v[1] = 4 and v[2] is null and v[3] = 6");
    add({list(fixed_size_list(utf8(), 2))}, "[]", R"([null,["a","b"]])", "v[2][2] = 'b'");
    add({map(utf8(), list(int8()))}, "[]", R"([["a",null],["b",[7]]])", "v['b'] = [7]");
    add({struct_({field("x", int8()), field("y", struct_({field("z", utf8())}))})}, "[1,null]", R"([null,["a"]])",
        "v.y.z = 'a'");
    const FieldVector members{field("n", int8()), field("s", utf8())};
    add({sparse_union(members, {9, 4}), dense_union(members, {9, 4})}, "[9,1]", R"([4,"a"])", "v.s = 'a'");
    samples.push_back({must(RunEndEncodedArray::Make(4, array_of(int16(), "[2,3,4,6]"),
                                                     array_of(utf8(), R"(["a",null,"b","a"])"), 1)),
                       "v = 'b'"});
    samples.push_back(
        {must(DictionaryArray::FromArrays(array_of(int16(), "[2,0,1,2]"), array_of(utf8(), R"([null,"b","a"])"))),
         "v = 'b'"});
    return samples;
}

Rows rows_with_notes() {
    const auto amount = arrow::decimal128(5, 1);
    const auto image = arrow::struct_({arrow::field("body", arrow::utf8()), arrow::field("amount", amount)});
    Rows rows = numbered({{"op", array_of(arrow::utf8(), R"(["insert","update","insert","delete"])")},
                          {"body", array_of(arrow::utf8(), R"(["a",null,null,"b"])")},
                          {"amount", array_of(amount, R"(["1.5","2.5",null,null])")},
                          {"due", array_of(arrow::date32(), "[20454,null,null,18262]")},
                          {"_before", array_of(image, R"([null,["old",null],null,[null,"9.0"]])")}});
    const auto add = [&](const std::shared_ptr<arrow::Field>& field, std::string_view json) {
        rows = must(rows->AddColumn(rows->num_columns(), field, array_of(field->type(), json)));
    };
    add(absent_cells_field("_absent"), R"([null,["body","_before.amount"],null,["_before.body"]])");
    add(text_cells_field("_text"), R"([null,[["due","infinity"]],[["amount","NaN"]],null])");
    return rows;
}

}  // namespace tailrace
