#include "formats/printer.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/array_run_end.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/util/base64.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <arrow/util/ree_util.h>
#include <fmt/compile.h>
#include <utf8proc.h>

#include <cmath>
#include <limits>
#include <set>

#include "base/error.h"
#include "formats/iso8601.h"
#include "formats/value_types.h"

namespace tailrace::formats {
namespace {

using Kind = Printed::Kind;
using ArrayPtr = std::shared_ptr<arrow::Array>;
// Spells the bytes of a value of fixed width.
using Spell = std::function<Kind(Buffer&, const char*)>;

Printer printer_for(const ArrayPtr& array);

template <typename T>
Kind spell_integer(Buffer& out, const char* bytes) {
    out.end_at(fmt::format_to(out.room(24), FMT_COMPILE("{}"), load<T>(bytes)));
    return Kind::literal;
}

template <typename T>
Kind spell_real(Buffer& out, T number) {
    if (!std::isfinite(number)) {
        if (number < 0) out.put('-');
        out.append(std::isnan(number) ? "NaN" : "Infinity");
        return Kind::word;
    }
    char text[32];
    out.append({text, fmt::format_to_n(+text, sizeof text, "{}", number).out});
    // Without a point, readers would take it for an integer, and lose the sign of a zero.
    if (out.view().find_first_of(".e") == std::string_view::npos) out.append(".0");
    return Kind::literal;
}

template <typename Decimal>
Spell decimal_spelling(const arrow::DataType& type) {
    return [scale = static_cast<const arrow::DecimalType&>(type).scale()](Buffer& out, const char* bytes) {
        std::string digits = Decimal{reinterpret_cast<const std::uint8_t*>(bytes)}.ToIntegerString();
        if (digits.starts_with('-')) {
            out.put('-');
            digits.erase(0, 1);
        }
        const auto places = static_cast<std::size_t>(std::abs(scale));
        if (scale < 0 && digits != "0") digits.append(places, '0');
        if (scale > 0) {
            if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
            digits.insert(digits.size() - places, 1, '.');
        }
        out.append(digits);
        return Kind::literal;
    };
}

// DuckDB and Postgres keep the ends of the range for these.
template <typename T>
bool put_infinity(Buffer& out, T ticks) {
    constexpr T most = std::numeric_limits<T>::max();
    if (ticks != most && ticks != -most) return false;
    out.append(ticks < 0 ? "-infinity" : "infinity");
    return true;
}

template <typename Type>
Int128 tick_of(const arrow::DataType& type) {
    return nanos_per_tick(static_cast<const Type&>(type).unit());
}

template <typename T>
Spell time_spelling(const arrow::DataType& type) {
    return [tick = tick_of<arrow::TimeType>(type)](Buffer& out, const char* bytes) {
        put_time(out, tick * load<T>(bytes));
        return Kind::word;
    };
}

Spell timestamp_spelling(const arrow::DataType& type) {
    const bool zoned = !static_cast<const arrow::TimestampType&>(type).timezone().empty();
    return [tick = tick_of<arrow::TimestampType>(type), zoned](Buffer& out, const char* bytes) {
        if (put_infinity(out, load<std::int64_t>(bytes))) return Kind::word;
        put_timestamp(out, tick * load<std::int64_t>(bytes));
        if (zoned) out.put('Z');
        return Kind::word;
    };
}

Kind spell_date32(Buffer& out, const char* bytes) {
    if (!put_infinity(out, load<std::int32_t>(bytes))) put_date(out, load<std::int32_t>(bytes));
    return Kind::word;
}

Kind spell_date64(Buffer& out, const char* bytes) {
    const Int128 nanos = Int128{load<std::int64_t>(bytes)} * 1'000'000;
    if (nanos % nanos_per_day == 0) {
        put_date(out, static_cast<std::int64_t>(nanos / nanos_per_day));
    } else if (!put_infinity(out, load<std::int64_t>(bytes))) {
        put_timestamp(out, nanos);
    }
    return Kind::word;
}

Spell period_spelling(const arrow::DataType& type) {
    const Int128 tick = type.id() == arrow::Type::DURATION ? tick_of<arrow::DurationType>(type) : 0;
    return [id = type.id(), tick](Buffer& out, const char* bytes) {
        const auto part = [&](std::size_t index) { return Int128{load<std::int32_t>(bytes + (4 * index))}; };
        if (id == arrow::Type::DURATION) put_period(out, {.nanos = tick * load<std::int64_t>(bytes)});
        if (id == arrow::Type::INTERVAL_MONTHS) put_period(out, {.months = part(0)});
        if (id == arrow::Type::INTERVAL_DAY_TIME) put_period(out, {.days = part(0), .nanos = part(1) * 1'000'000});
        if (id == arrow::Type::INTERVAL_MONTH_DAY_NANO) {
            put_period(out, {part(0), part(1), load<std::int64_t>(bytes + 8)});
        }
        return Kind::word;
    };
}

Kind spell_uuid(Buffer& out, const char* bytes) {
    for (int i = 0; i < 16; ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) out.put('-');
        out.end_at(fmt::format_to(out.room(2), FMT_COMPILE("{:02x}"), load<std::uint8_t>(bytes + i)));
    }
    return Kind::word;
}

Kind spell_bool8(Buffer& out, const char* bytes) {
    out.append(*bytes != 0 ? "true" : "false");
    return Kind::literal;
}

Spell spelling_for(const arrow::DataType& type) {
    switch (type.id()) {
        using enum arrow::Type::type;
        case INT8: return spell_integer<std::int8_t>;
        case INT16: return spell_integer<std::int16_t>;
        case INT32: return spell_integer<std::int32_t>;
        case INT64: return spell_integer<std::int64_t>;
        case UINT8: return spell_integer<std::uint8_t>;
        case UINT16: return spell_integer<std::uint16_t>;
        case UINT32: return spell_integer<std::uint32_t>;
        case UINT64: return spell_integer<std::uint64_t>;
        case HALF_FLOAT:
            return [](Buffer& out, const char* bytes) {
                return spell_real(out, arrow::util::Float16::FromBits(load<std::uint16_t>(bytes)).ToFloat());
            };
        case FLOAT: return [](Buffer& out, const char* bytes) { return spell_real(out, load<float>(bytes)); };
        case DOUBLE: return [](Buffer& out, const char* bytes) { return spell_real(out, load<double>(bytes)); };
        case DECIMAL32: return decimal_spelling<arrow::Decimal32>(type);
        case DECIMAL64: return decimal_spelling<arrow::Decimal64>(type);
        case DECIMAL128: return decimal_spelling<arrow::Decimal128>(type);
        case DECIMAL256: return decimal_spelling<arrow::Decimal256>(type);
        case DATE32: return spell_date32;
        case DATE64: return spell_date64;
        case TIME32: return time_spelling<std::int32_t>(type);
        case TIME64: return time_spelling<std::int64_t>(type);
        case TIMESTAMP: return timestamp_spelling(type);
        case DURATION:
        case INTERVAL_MONTHS:
        case INTERVAL_DAY_TIME:
        case INTERVAL_MONTH_DAY_NANO: return period_spelling(type);
        default: fail_invariant("an Arrow type has no spelling");
    }
}

// `put(out, typed array, row)` is called for the rows that are not null, with nothing in `out`.
template <typename Array, typename Put>
Printer buffered(const ArrayPtr& array, Put put) {
    return [array, put = std::move(put), out = Buffer{}](std::int64_t row) mutable -> Printed {
        if (array->IsNull(row)) return {};
        out.clear();
        const Kind kind = put(out, static_cast<const Array&>(*array), row);
        return {kind, out.view()};
    };
}

Printer fixed_width_printer(const ArrayPtr& array, Spell spell) {
    const std::int64_t width = array->type()->byte_width();
    return buffered<arrow::Array>(
        array, [width, spell = std::move(spell)](Buffer& out, const arrow::Array& values, std::int64_t row) {
            return spell(out, values.data()->GetValues<char>(1, (values.offset() + row) * width));
        });
}

template <typename Array>
Printer text_printer(const ArrayPtr& array) {
    return [array](std::int64_t row) {
        return array->IsNull(row) ? Printed{} : Printed{Kind::text, static_cast<const Array&>(*array).GetView(row)};
    };
}

template <typename Array>
Printer binary_printer(const ArrayPtr& array) {
    return buffered<Array>(array, [](Buffer& out, const Array& values, std::int64_t row) {
        out.append(arrow::util::base64_encode(values.GetView(row)));
        return Kind::word;
    });
}

template <typename Array>
Printer list_printer(const ArrayPtr& array) {
    Printer items = printer_for(static_cast<const Array&>(*array).values());
    return buffered<Array>(array, [items = std::move(items)](Buffer& out, const Array& lists, auto row) mutable {
        out.put('[');
        for (std::int64_t i = 0; i < lists.value_length(row); ++i) {
            if (i > 0) out.put(',');
            put_json(out, items(lists.value_offset(row) + i));
        }
        out.put(']');
        return Kind::nested;
    });
}

bool fit_for_an_object(Printer& keys, std::int64_t begin, std::int64_t end) {
    std::set<std::string> seen;
    for (std::int64_t i = begin; i < end; ++i) {
        const Printed key = keys(i);
        if (key.kind != Kind::text || !seen.emplace(key.text).second) return false;
    }
    return true;
}

// An object where the keys are distinct text, and otherwise a list of pairs.
Printer map_printer(const ArrayPtr& array) {
    const auto& entries = static_cast<const arrow::StructArray&>(*static_cast<const arrow::MapArray&>(*array).values());
    const bool text_keys = is_text(value_type(*entries.field(0)->type()));
    auto put = [keys = printer_for(entries.field(0)), items = printer_for(entries.field(1)), text_keys](
                   Buffer& out, const arrow::MapArray& maps, std::int64_t row) mutable {
        const std::int64_t begin = maps.value_offset(row);
        const std::int64_t end = begin + maps.value_length(row);
        const bool object = text_keys && fit_for_an_object(keys, begin, end);
        out.put(object ? '{' : '[');
        for (std::int64_t i = begin; i < end; ++i) {
            if (i > begin) out.put(',');
            if (!object) out.put('[');
            put_json(out, keys(i));
            out.put(object ? ':' : ',');
            put_json(out, items(i));
            if (!object) out.put(']');
        }
        out.put(object ? '}' : ']');
        return Kind::nested;
    };
    return buffered<arrow::MapArray>(array, std::move(put));
}

std::vector<std::string> keys_of(const arrow::DataType& type) {
    std::vector<std::string> names;
    for (const auto& field : type.fields()) names.push_back(field->name());
    return json_keys(names);
}

Printer object_printer(const ArrayPtr& array, std::vector<Printer> fields) {
    auto put = [fields = std::move(fields), keys = keys_of(*array->type())](Buffer& out, const arrow::Array&,
                                                                            std::int64_t row) mutable {
        out.put('{');
        for (std::size_t i = 0; i < fields.size(); ++i) {
            const Printed cell = fields[i](row);
            if (cell.kind == Kind::absent) continue;
            if (out.size() > 1) out.put(',');
            out.append(keys[i]);
            put_json(out, cell);
        }
        out.put('}');
        return Kind::nested;
    };
    return buffered<arrow::Array>(array, std::move(put));
}

template <typename Array>
std::vector<Printer> field_printers(const arrow::Array& array) {
    std::vector<Printer> fields;
    fields.reserve(static_cast<std::size_t>(array.num_fields()));
    for (int i = 0; i < array.num_fields(); ++i)
        fields.push_back(printer_for(static_cast<const Array&>(array).field(i)));
    return fields;
}

// {"member": value}, since the value alone would not say which member it is.
Printer union_printer(const ArrayPtr& array) {
    auto put = [members = field_printers<arrow::UnionArray>(*array), keys = keys_of(*array->type())](
                   Buffer& out, const arrow::UnionArray& values, std::int64_t row) mutable {
        const auto member = static_cast<std::size_t>(values.child_id(row));
        const bool dense = values.mode() == arrow::UnionMode::DENSE;
        out.put('{');
        out.append(keys[member]);
        put_json(out,
                 members[member](dense ? static_cast<const arrow::DenseUnionArray&>(values).value_offset(row) : row));
        out.put('}');
        return Kind::nested;
    };
    return buffered<arrow::UnionArray>(array, std::move(put));
}

Printer dictionary_printer(const ArrayPtr& array) {
    auto coded = std::static_pointer_cast<arrow::DictionaryArray>(array);
    return [coded, values = printer_for(coded->dictionary())](std::int64_t row) mutable {
        return coded->indices()->IsNull(row) ? Printed{} : values(coded->GetValueIndex(row));
    };
}

Printer run_printer(const ArrayPtr& array) {
    Printer values = printer_for(static_cast<const arrow::RunEndEncodedArray&>(*array).values());
    return [array, span = arrow::ArraySpan{*array->data()}, values = std::move(values)](std::int64_t row) mutable {
        return values(arrow::ree_util::FindPhysicalIndex(span, row, span.offset));
    };
}

Printer extension_printer(const ArrayPtr& array) {
    const auto& extended = static_cast<const arrow::ExtensionArray&>(*array);
    const std::string name = extension_name(*array->type());
    if (name == "arrow.uuid") return fixed_width_printer(extended.storage(), spell_uuid);
    if (name == "arrow.bool8") return fixed_width_printer(extended.storage(), spell_bool8);
    // arrow.json too stays text: set into a line of JSON, its null would pass for NULL and its spacing be lost.
    return printer_for(extended.storage());
}

Printer printer_for(const ArrayPtr& array) {
    switch (array->type_id()) {
        using enum arrow::Type::type;
        case NA: return [](std::int64_t) { return Printed{}; };
        case BOOL:
            return [flags = std::static_pointer_cast<arrow::BooleanArray>(array)](std::int64_t row) {
                return flags->IsNull(row) ? Printed{} : Printed{Kind::literal, flags->Value(row) ? "true" : "false"};
            };
        case STRING: return text_printer<arrow::StringArray>(array);
        case LARGE_STRING: return text_printer<arrow::LargeStringArray>(array);
        case STRING_VIEW: return text_printer<arrow::StringViewArray>(array);
        case BINARY: return binary_printer<arrow::BinaryArray>(array);
        case LARGE_BINARY: return binary_printer<arrow::LargeBinaryArray>(array);
        case BINARY_VIEW: return binary_printer<arrow::BinaryViewArray>(array);
        case FIXED_SIZE_BINARY: return binary_printer<arrow::FixedSizeBinaryArray>(array);
        case LIST: return list_printer<arrow::ListArray>(array);
        case LARGE_LIST: return list_printer<arrow::LargeListArray>(array);
        case LIST_VIEW: return list_printer<arrow::ListViewArray>(array);
        case LARGE_LIST_VIEW: return list_printer<arrow::LargeListViewArray>(array);
        case FIXED_SIZE_LIST: return list_printer<arrow::FixedSizeListArray>(array);
        case MAP: return map_printer(array);
        case STRUCT: return object_printer(array, field_printers<arrow::StructArray>(*array));
        case SPARSE_UNION:
        case DENSE_UNION: return union_printer(array);
        case DICTIONARY: return dictionary_printer(array);
        case RUN_END_ENCODED: return run_printer(array);
        case EXTENSION: return extension_printer(array);
        default: return fixed_width_printer(array, spelling_for(*array->type()));
    }
}

Printer noted_printer(const ArrayPtr& array, const CellNotes& notes, const std::string& name) {
    Printer plain;
    if (array->type_id() == arrow::Type::STRUCT) {
        std::vector<Printer> fields;
        fields.reserve(static_cast<std::size_t>(array->num_fields()));
        for (int i = 0; i < array->num_fields(); ++i) {
            fields.push_back(noted_printer(static_cast<const arrow::StructArray&>(*array).field(i), notes,
                                           name + "." + array->type()->field(i)->name()));
        }
        plain = object_printer(array, std::move(fields));
    } else {
        plain = printer_for(array);
    }
    return [plain = std::move(plain), &notes, name](std::int64_t row) mutable -> Printed {
        const Printed printed = plain(row);
        if (printed.kind != Kind::null) return printed;
        const Cell cell = notes.at(row, name);
        if (cell.state == CellState::text) return {Kind::text, cell.bytes};
        return {cell.state == CellState::absent ? Kind::absent : Kind::null, {}};
    };
}

// Writes the first character of `text`, which is not plain ASCII, and returns its length.
std::size_t put_special(Buffer& out, std::string_view text) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()), std::ssize(text), &code);
    if (length < 0) {
        out.append("\\ufffd");
        return 1;
    }
    constexpr std::string_view escaped = "\"\\\n\r\t";
    if (const auto at = code < 0x80 ? escaped.find(text[0]) : std::string_view::npos; at != std::string_view::npos) {
        out.put('\\');
        out.put("\"\\nrt"[at]);
    } else if (code < 0xA0 || code == 0x2028 || code == 0x2029) {  // Some readers end a line at the last two.
        out.end_at(fmt::format_to(out.room(6), "\\u{:04x}", code));
    } else {
        out.append(text.substr(0, static_cast<std::size_t>(length)));
    }
    return static_cast<std::size_t>(length);
}

}  // namespace

RowPrinter::RowPrinter(const Rows& rows) : notes_(*rows, NoteColumns::of(*rows->schema())) {
    for (int i = 0; i < rows->num_columns(); ++i) {
        const ArrayPtr array = rows->column(i);
        columns_.push_back(notes_.empty() ? printer_for(array) : noted_printer(array, notes_, rows->column_name(i)));
    }
}

void put_json_string(Buffer& out, std::string_view text) {
    out.put('"');
    while (!text.empty()) {
        const auto special = std::ranges::find_if(text, [](char letter) {
            const auto byte = static_cast<unsigned char>(letter);
            return byte < 0x20 || byte >= 0x7F || letter == '"' || letter == '\\';
        });
        out.append({text.begin(), special});
        text = {special, text.end()};
        if (!text.empty()) text.remove_prefix(put_special(out, text));
    }
    out.put('"');
}

void put_json(Buffer& out, const Printed& cell) {
    switch (cell.kind) {
        case Kind::null: return out.append("null");
        case Kind::literal:
        case Kind::nested: return out.append(cell.text);
        case Kind::text: return put_json_string(out, cell.text);
        case Kind::word:
            out.put('"');
            out.append(cell.text);
            return out.put('"');
        case Kind::absent: fail_invariant("an absent cell has no JSON");
    }
}

std::vector<std::string> json_keys(const std::vector<std::string>& names) {
    std::set<std::string> taken{names.begin(), names.end()};
    std::set<std::string_view> seen;
    std::vector<std::string> keys;
    for (const std::string& name : names) {
        std::string unique = name;
        if (!seen.insert(name).second) {
            for (int suffix = 1; !taken.insert(unique).second; ++suffix) unique = fmt::format("{}_{}", name, suffix);
        }
        Buffer key;
        put_json_string(key, unique);
        key.put(':');
        keys.emplace_back(key.view());
    }
    return keys;
}

}  // namespace tailrace::formats
