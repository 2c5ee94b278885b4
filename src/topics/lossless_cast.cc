// Arrow's safe casts still round floats and parse strings. So a cast is tried only within one family of types, and a
// number's counts only if casting it back gives the same value.

#include "topics/lossless_cast.h"

#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_run_end.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "change/arrow_support.h"

namespace tailrace {
namespace {

using Values = std::shared_ptr<arrow::Array>;
using Type = std::shared_ptr<arrow::DataType>;

enum class Family : std::uint8_t { other, number, text, bytes, date, time, duration, instant, local_timestamp, list };

template <typename T, typename Base>
const T& as(const std::shared_ptr<Base>& pointer) {
    return static_cast<const T&>(*pointer);
}

Family family_of(const Type& type) {
    const arrow::Type::type id = type->id();
    if (arrow::is_numeric(id) || arrow::is_decimal(id)) return Family::number;
    if (arrow::is_string(id) || id == arrow::Type::STRING_VIEW) return Family::text;
    switch (id) {
        case arrow::Type::BINARY:
        case arrow::Type::LARGE_BINARY:
        case arrow::Type::BINARY_VIEW:
        case arrow::Type::FIXED_SIZE_BINARY: return Family::bytes;
        case arrow::Type::DATE32:
        case arrow::Type::DATE64: return Family::date;
        case arrow::Type::TIME32:
        case arrow::Type::TIME64: return Family::time;
        case arrow::Type::DURATION: return Family::duration;
        case arrow::Type::TIMESTAMP:
            return as<arrow::TimestampType>(type).timezone().empty() ? Family::local_timestamp : Family::instant;
        case arrow::Type::LIST:
        case arrow::Type::LARGE_LIST:
        case arrow::Type::FIXED_SIZE_LIST:
        case arrow::Type::LIST_VIEW:
        case arrow::Type::LARGE_LIST_VIEW: return Family::list;
        default: return Family::other;
    }
}

// Arrow does not check that such a field is without nulls. It does check a map's keys.
bool has_required_field(const arrow::DataType& type) {
    const auto required = [](const auto& field) { return !field->nullable() || has_required_field(*field->type()); };
    if (type.id() == arrow::Type::MAP) return required(static_cast<const arrow::MapType&>(type).item_field());
    return type.id() != arrow::Type::RUN_END_ENCODED && std::ranges::any_of(type.fields(), required);
}

Values retyped(const Values& values, Type type, arrow::ArrayDataVector children) {
    std::shared_ptr<arrow::ArrayData> data = values->data()->Copy();
    data->type = std::move(type);
    data->child_data = std::move(children);
    return arrow::MakeArray(data);
}

// A slice of a list keeps all the items of the whole, which are not ours to judge.
Values without_other_items(const Values& lists) { return must(arrow::Concatenate({lists})); }

// Arrow wants room for every value of an integer's type, whatever the values are.
arrow::Result<Values> cast_number(Values values, const Type& type) {
    if (arrow::is_integer(values->type_id()) && arrow::is_decimal(type->id())) {
        ARROW_ASSIGN_OR_RAISE(values, arrow::compute::Cast(*values, arrow::decimal128(38, 0)));
    }
    return arrow::compute::Cast(*values, type);
}

class Cast {
public:
    explicit Cast(std::string path) : path_(std::move(path)) {}

    // `excused` counts the nulls that stand under a null struct.
    void check_nulls(const arrow::Array& values, const arrow::Field& field, std::int64_t excused = 0) const {
        if (field.nullable() || values.ComputeLogicalNullCount() <= excused) return;
        throw schema_mismatch(fmt::format("column '{}' holds a null, but is not nullable", path_),
                              "Give every row a value.");
    }

    [[nodiscard]] Values to(const Values& values, const Type& type) const {
        const Type& from = values->type();
        if (from->Equals(type) && !has_required_field(*type)) return values;
        load_arrow_kernels();
        if (from->id() == arrow::Type::NA) return must(arrow::MakeArrayOfNull(type, values->length()));
        if (from->id() == arrow::Type::DICTIONARY) return from_dictionary(values, type);
        if (from->id() == arrow::Type::RUN_END_ENCODED) {
            return to(checked(arrow::compute::RunEndDecode(values), from, type).make_array(), type);
        }
        if (from->id() == arrow::Type::EXTENSION) {
            if (type->id() == arrow::Type::EXTENSION && !from->Equals(type)) refuse(from, type);
            return to(as<arrow::ExtensionArray>(values).storage(), type);
        }
        switch (type->id()) {
            case arrow::Type::EXTENSION:
                return arrow::ExtensionType::WrapArray(type, to(values, as<arrow::ExtensionType>(type).storage_type()));
            case arrow::Type::DICTIONARY: {
                const Values plain = to(values, as<arrow::DictionaryType>(type).value_type());
                return from_dictionary(checked(arrow::compute::DictionaryEncode(plain), from, type).make_array(), type);
            }
            case arrow::Type::RUN_END_ENCODED: {
                const auto& runs = as<arrow::RunEndEncodedType>(type);
                const arrow::compute::RunEndEncodeOptions options{runs.run_end_type()};
                return checked(arrow::compute::RunEndEncode(to(values, runs.value_type()), options), from, type)
                    .make_array();
            }
            case arrow::Type::STRUCT: return to_struct(values, type);
            case arrow::Type::MAP: return to_map(values, type);
            default: return from->Equals(type) && family_of(type) != Family::list ? values : in_family(values, type);
        }
    }

private:
    [[noreturn]] void refuse(const Type& from, const Type& type, std::string_view cause = {}) const {
        throw schema_mismatch(fmt::format("column '{}' is {} in the rows but {} in the topic{}{}", path_,
                                          from->ToString(), type->ToString(), cause.empty() ? "" : ": ", cause),
                              "Convert the column first: only casts that change no value are made for you.");
    }

    template <typename T>
    [[nodiscard]] T checked(arrow::Result<T> result, const Type& from, const Type& type) const {
        if (!result.ok() && !result.status().IsOutOfMemory()) refuse(from, type, result.status().message());
        return must(std::move(result));
    }

    [[nodiscard]] Values child(const Values& values, const arrow::Field& field, std::string_view step) const {
        const Cast inner{path_ + std::string(step)};
        inner.check_nulls(*values, field);
        return inner.to(values, field.type());
    }

    [[nodiscard]] Values in_family(const Values& values, const Type& type) const {
        const Type& from = values->type();
        const Family family = family_of(from);
        const bool related = family == family_of(type) || (family == Family::text && family_of(type) == Family::bytes);
        if (family == Family::other || !related) refuse(from, type);
        if (family == Family::list) return to_list(values, type);
        if (family != Family::number) return checked(arrow::compute::Cast(*values, type), from, type);

        // A double that prints as the decimal did is that number to any reader. A narrower float must be exactly it.
        if (arrow::is_decimal(from->id()) && arrow::is_floating(type->id()) && type->id() != arrow::Type::DOUBLE) {
            return in_family(in_family(values, arrow::float64()), type);
        }
        Values cast = checked(cast_number(values, type), from, type);
        if (arrow::is_integer(from->id()) && arrow::is_integer(type->id())) return cast;
        const Values back = checked(cast_number(cast, from), from, type);
        const auto exactly = arrow::EqualOptions{}.nans_equal(true);
        if (back->Equals(values, exactly)) return cast;
        std::int64_t row = 0;
        while (back->RangeEquals(values, row, row + 1, row, exactly)) ++row;
        refuse(from, type, fmt::format("{} would be rounded", must(values->GetScalar(row))->ToString()));
    }

    [[nodiscard]] Values from_dictionary(const Values& values, const Type& type) const {
        const auto& encoded = as<arrow::DictionaryArray>(values);
        const Type& from = values->type();
        if (type->id() != arrow::Type::DICTIONARY) {
            // Arrow cannot take from an array of views.
            const bool views = arrow::is_binary_view_like(encoded.dictionary()->type_id());
            const Type large =
                family_of(encoded.dictionary()->type()) == Family::text ? arrow::large_utf8() : arrow::large_binary();
            const Values words = views ? to(encoded.dictionary(), large) : encoded.dictionary();
            return to(checked(arrow::compute::Take(*words, *encoded.indices()), from, type), type);
        }
        const auto& wanted = as<arrow::DictionaryType>(type);
        return std::make_shared<arrow::DictionaryArray>(
            type, checked(arrow::compute::Cast(*encoded.indices(), wanted.index_type()), from, type),
            to(encoded.dictionary(), wanted.value_type()));
    }

    [[nodiscard]] Values to_struct(const Values& values, const Type& type) const {
        const Type& from = values->type();
        if (from->id() != arrow::Type::STRUCT) refuse(from, type);
        for (const auto& field : from->fields()) {
            if (!as<arrow::StructType>(from).GetFieldByName(field->name())) refuse(from, type, "a field is repeated");
            if (as<arrow::StructType>(type).GetFieldByName(field->name())) continue;
            refuse(from, type, fmt::format("the topic has no field '{}'", field->name()));
        }
        const Values whole = without_other_items(values);
        const auto& structs = as<arrow::StructArray>(whole);
        arrow::ArrayDataVector children;
        for (const auto& field : type->fields()) {
            const int index = as<arrow::StructType>(from).GetFieldIndex(field->name());
            const Values given =
                index >= 0 ? structs.field(index) : must(arrow::MakeArrayOfNull(arrow::null(), whole->length()));
            const Cast inner{path_ + "." + field->name()};
            if (!field->nullable()) {
                inner.check_nulls(index >= 0 ? *must(structs.GetFlattenedField(index)) : *given, *field,
                                  whole->null_count());
            }
            children.push_back(inner.to(given, field->type())->data());
        }
        return retyped(whole, type, std::move(children));
    }

    [[nodiscard]] Values to_map(const Values& values, const Type& type) const {
        if (values->type_id() != arrow::Type::MAP) refuse(values->type(), type);
        const auto& wanted = as<arrow::MapType>(type);
        if (wanted.keys_sorted() && !as<arrow::MapType>(values->type()).keys_sorted()) refuse(values->type(), type);
        const Values whole = without_other_items(values);
        const auto& maps = as<arrow::MapArray>(whole);
        const Values entries = retyped(maps.values(), wanted.value_type(),
                                       {child(maps.keys(), *wanted.key_field(), ".key")->data(),
                                        child(maps.items(), *wanted.item_field(), ".value")->data()});
        return retyped(whole, type, {entries->data()});
    }

    // Casts the items in the kind of list that they came in, and then the list.
    [[nodiscard]] Values to_list(const Values& values, const Type& type) const {
        const Type& from = values->type();
        const auto& item = type->field(0);
        // A null list of fixed size still has items, which may be null.
        const bool padded = from->id() == arrow::Type::FIXED_SIZE_LIST;
        const Values whole = without_other_items(values);
        const Values given = arrow::MakeArray(whole->data()->child_data[0]);
        const Cast inner{path_ + "[]"};
        inner.check_nulls(padded ? *must(as<arrow::FixedSizeListArray>(whole).Flatten()) : *given, *item);
        Values lists = retyped(whole, list_like(from, item), {inner.to(given, item->type())->data()});
        if (lists->type()->Equals(type)) return lists;
        return checked(to_other_list(lists, type), from, type);
    }

    static Type list_like(const Type& model, const std::shared_ptr<arrow::Field>& item) {
        switch (model->id()) {
            case arrow::Type::LIST: return arrow::list(item);
            case arrow::Type::LARGE_LIST: return arrow::large_list(item);
            case arrow::Type::LIST_VIEW: return arrow::list_view(item);
            case arrow::Type::LARGE_LIST_VIEW: return arrow::large_list_view(item);
            default: return arrow::fixed_size_list(item, as<arrow::FixedSizeListType>(model).list_size());
        }
    }

    // Arrow's cast does not serve list views.
    static arrow::Result<Values> to_other_list(Values lists, const Type& type) {
        arrow::MemoryPool* const pool = arrow::default_memory_pool();
        if (lists->type_id() == arrow::Type::LIST_VIEW) {
            ARROW_ASSIGN_OR_RAISE(lists, arrow::ListArray::FromListView(as<arrow::ListViewArray>(lists), pool));
        } else if (lists->type_id() == arrow::Type::LARGE_LIST_VIEW) {
            ARROW_ASSIGN_OR_RAISE(lists,
                                  arrow::LargeListArray::FromListView(as<arrow::LargeListViewArray>(lists), pool));
        }
        if (type->id() == arrow::Type::LIST_VIEW) {
            ARROW_ASSIGN_OR_RAISE(lists, arrow::compute::Cast(*lists, arrow::list(type->field(0))));
            ARROW_ASSIGN_OR_RAISE(lists, arrow::ListViewArray::FromList(as<arrow::ListArray>(lists), pool));
        } else if (type->id() == arrow::Type::LARGE_LIST_VIEW) {
            ARROW_ASSIGN_OR_RAISE(lists, arrow::compute::Cast(*lists, arrow::large_list(type->field(0))));
            ARROW_ASSIGN_OR_RAISE(lists, arrow::LargeListViewArray::FromList(as<arrow::LargeListArray>(lists), pool));
        } else {
            return arrow::compute::Cast(*lists, type);
        }
        return retyped(lists, type, lists->data()->child_data);
    }

    std::string path_;
};

}  // namespace

Values cast_losslessly(const Values& values, const arrow::Field& field, const std::string& path) {
    const Cast cast{path};
    cast.check_nulls(*values, field);
    return cast.to(values, field.type());
}

Error schema_mismatch(std::string message, std::string remedy) {
    return {ErrorKind::usage, std::move(message), std::move(remedy), error_code::schema_mismatch};
}

}  // namespace tailrace
