#include "query/duck_input.h"

#include <arrow/record_batch.h>
#include <arrow/util/float16.h>
#include <arrow/util/utf8.h>

#include <algorithm>
#include <format>
#include <limits>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/error_code.h"
#include "base/text.h"
#include "change/cell.h"
#include "query/array_access.h"

namespace tailrace::duck {
namespace {

using arrow::ArrayData;
using arrow::DataType;
using Id = arrow::Type;

constexpr int max_decimal_digits = 38;
constexpr int max_array_items = 99'999;
constexpr std::int64_t millis_per_day = 86'400'000;
// In a list of rows to write: a NULL, such as the field of a null struct.
constexpr std::int64_t no_row = -1;
using Indices = std::vector<std::int64_t>;

// Why a value cannot be given to DuckDB.
struct Inexact : std::runtime_error {
    using std::runtime_error::runtime_error;
};

bool is_extension(const DataType& type, std::string_view name) {
    return type.id() == Id::EXTENSION && static_cast<const arrow::ExtensionType&>(type).extension_name() == name;
}

bool is_utf8(Id::type id) { return arrow::is_string(id) || id == Id::STRING_VIEW; }

// Wider decimals are read as long as their values are not.
std::uint8_t decimal_digits(const arrow::DecimalType& type) {
    return static_cast<std::uint8_t>(std::min(std::max(type.precision(), type.scale()), max_decimal_digits));
}

bool is_array(const DataType& type) {
    if (type.id() != Id::FIXED_SIZE_LIST) return false;
    const int size = static_cast<const arrow::FixedSizeListType&>(type).list_size();
    return size > 0 && size <= max_array_items;
}

bool has_counterpart(const DataType& type) {
    if (type.id() == Id::STRUCT || arrow::is_union(type.id())) return type.num_fields() > 0;
    if (!arrow::is_decimal(type.id())) return true;
    const int scale = static_cast<const arrow::DecimalType&>(type).scale();
    return scale >= 0 && scale <= max_decimal_digits;
}

bool is_nanosecond_timestamp(const DataType& type) {
    const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
    return timestamp.unit() == arrow::TimeUnit::NANO && timestamp.timezone().empty();
}

duckdb_type plain_type(const DataType& type) {
    switch (type.id()) {
        case Id::NA: return DUCKDB_TYPE_SQLNULL;
        case Id::BOOL: return DUCKDB_TYPE_BOOLEAN;
        case Id::INT8: return DUCKDB_TYPE_TINYINT;
        case Id::INT16: return DUCKDB_TYPE_SMALLINT;
        case Id::INT32: return DUCKDB_TYPE_INTEGER;
        case Id::INT64: return DUCKDB_TYPE_BIGINT;
        case Id::UINT8: return DUCKDB_TYPE_UTINYINT;
        case Id::UINT16: return DUCKDB_TYPE_USMALLINT;
        case Id::UINT32: return DUCKDB_TYPE_UINTEGER;
        case Id::UINT64: return DUCKDB_TYPE_UBIGINT;
        case Id::HALF_FLOAT:
        case Id::FLOAT: return DUCKDB_TYPE_FLOAT;
        case Id::DOUBLE: return DUCKDB_TYPE_DOUBLE;
        case Id::DATE32:
        case Id::DATE64: return DUCKDB_TYPE_DATE;
        case Id::TIME32:
        case Id::TIME64: return DUCKDB_TYPE_TIME;
        case Id::TIMESTAMP:
            // Not TIMESTAMP_S or _MS, to which DuckDB would round the literal in a comparison.
            if (is_nanosecond_timestamp(type)) return DUCKDB_TYPE_TIMESTAMP_NS;
            return static_cast<const arrow::TimestampType&>(type).timezone().empty() ? DUCKDB_TYPE_TIMESTAMP
                                                                                     : DUCKDB_TYPE_TIMESTAMP_TZ;
        case Id::DURATION:
        case Id::INTERVAL_MONTHS:
        case Id::INTERVAL_DAY_TIME:
        case Id::INTERVAL_MONTH_DAY_NANO: return DUCKDB_TYPE_INTERVAL;
        default: return is_utf8(type.id()) ? DUCKDB_TYPE_VARCHAR : DUCKDB_TYPE_BLOB;
    }
}

Type type_for(const DataType& declared);

Type type_with_members(const DataType& type) {
    const std::vector<std::string> names = distinct_names(type.fields());
    std::vector<Type> owned;
    std::vector<duckdb_logical_type> members;
    std::vector<const char*> member_names;
    for (std::size_t i = 0; i < names.size(); ++i) {
        members.push_back(owned.emplace_back(type_for(*type.fields()[i]->type())).get());
        member_names.push_back(names[i].c_str());
    }
    const auto create = type.id() == Id::STRUCT ? duckdb_create_struct_type : duckdb_create_union_type;
    return Type{create(members.data(), member_names.data(), members.size())};
}

Type type_for(const DataType& declared) {
    if (is_extension(declared, "arrow.uuid")) return Type{duckdb_create_logical_type(DUCKDB_TYPE_UUID)};
    if (is_extension(declared, "arrow.bool8")) return Type{duckdb_create_logical_type(DUCKDB_TYPE_BOOLEAN)};
    const DataType& type = storage_of(declared);
    if (!has_counterpart(type)) return Type{duckdb_create_logical_type(DUCKDB_TYPE_VARCHAR)};
    if (type.id() == Id::DICTIONARY) return type_for(*static_cast<const arrow::DictionaryType&>(type).value_type());
    if (type.id() == Id::RUN_END_ENCODED) return type_for(*type.field(1)->type());
    if (type.id() == Id::STRUCT || arrow::is_union(type.id())) return type_with_members(type);
    if (type.id() == Id::MAP) {
        const auto& map = static_cast<const arrow::MapType&>(type);
        return Type{duckdb_create_map_type(type_for(*map.key_type()).get(), type_for(*map.item_type()).get())};
    }
    if (arrow::is_nested(type.id())) {
        const Type item = type_for(*type.field(0)->type());
        if (!is_array(type)) return Type{duckdb_create_list_type(item.get())};
        const int size = static_cast<const arrow::FixedSizeListType&>(type).list_size();
        return Type{duckdb_create_array_type(item.get(), static_cast<idx_t>(size))};
    }
    if (arrow::is_decimal(type.id())) {
        const auto& decimal = static_cast<const arrow::DecimalType&>(type);
        return Type{duckdb_create_decimal_type(decimal_digits(decimal), static_cast<std::uint8_t>(decimal.scale()))};
    }
    return Type{duckdb_create_logical_type(plain_type(type))};
}

// DuckDB keeps the extremes of dates and timestamps for its infinities.
template <typename T>
T finite(std::int64_t value) {
    if (value >= std::numeric_limits<T>::max() || value <= -std::numeric_limits<T>::max()) {
        throw Inexact{"is outside DuckDB's range"};
    }
    return static_cast<T>(value);
}

std::int64_t microseconds(std::int64_t value, arrow::TimeUnit::type unit) {
    if (unit == arrow::TimeUnit::NANO) {
        if (value % 1000 != 0) throw Inexact{"has a part of a microsecond, which DuckDB would drop"};
        return value / 1000;
    }
    const std::int64_t factor = unit == arrow::TimeUnit::SECOND ? 1'000'000 : unit == arrow::TimeUnit::MILLI ? 1000 : 1;
    if (__builtin_mul_overflow(value, factor, &value)) throw Inexact{"is outside DuckDB's range"};
    return value;
}

Int128 unscaled(std::string_view bytes) {
    if (bytes.size() == 4) return load<std::int32_t>(bytes.data());
    if (bytes.size() == 8) return load<std::int64_t>(bytes.data());
    const auto value = load<Int128>(bytes.data());
    if (bytes.size() > 16 && load<Int128>(bytes.data() + 16) != (value < 0 ? -1 : 0)) {
        throw Inexact{"has more digits than DuckDB holds"};
    }
    return value;
}

// Writes the given rows of an array to a vector, from its start.
class Writer {
public:
    Writer(const ArrayData& data, Indices rows, duckdb_vector out)
        : data_(data), type_(storage_of(*data.type)), rows_(std::move(rows)), out_(out) {}

    void write() {
        if (type_.id() == Id::NA) std::ranges::fill(rows_, no_row);
        if (data_.MayHaveNulls()) redirect([&](std::int64_t row) { return valid_at(data_, row) ? row : no_row; });
        if (type_.id() == Id::DICTIONARY) {
            redirect([&](std::int64_t row) { return dictionary_index_at(data_, row); });
            Writer{*data_.dictionary, std::move(rows_), out_}.write();
        } else if (type_.id() == Id::RUN_END_ENCODED) {
            redirect([&](std::int64_t row) { return run_at(data_, row); });
            Writer{*data_.child_data[1], std::move(rows_), out_}.write();
        } else {
            write_values();
            for (idx_t i = 0; i < rows_.size(); ++i) {
                if (rows_[i] == no_row) set_null(out_, i);
            }
        }
    }

private:
    template <typename To>
    void redirect(To to) {
        for (std::int64_t& row : rows_) row = row == no_row ? no_row : to(row);
    }

    template <typename Value>
    void each(Value value) {
        using T = decltype(value(0));
        auto* out = static_cast<T*>(duckdb_vector_get_data(out_));
        for (const std::int64_t row : rows_) *out++ = row == no_row ? T{} : value(row);
    }

    template <typename From, typename Convert = std::identity>
    void convert(Convert to = {}) {
        const char* values = data_.GetValues<char>(1, data_.offset * std::int64_t{sizeof(From)});
        each([&](std::int64_t row) { return to(load<From>(values + (row * std::int64_t{sizeof(From)}))); });
    }

    void write_values() {
        if (!has_counterpart(type_)) {
            each([](std::int64_t) -> duckdb_string_t { throw Inexact{"has a type that DuckDB lacks"}; });
        } else if (is_extension(*data_.type, "arrow.uuid")) {
            convert<duckdb_uhugeint>([](duckdb_uhugeint bytes) {
                // Big-endian, with the top bit flipped so that it sorts as a signed number.
                return duckdb_uhugeint{std::byteswap(bytes.upper), std::byteswap(bytes.lower) ^ (1ULL << 63U)};
            });
        } else if (is_extension(*data_.type, "arrow.bool8")) {
            convert<std::int8_t>([](std::int8_t value) { return value != 0; });
        } else if (type_.id() == Id::STRUCT) {
            write_struct();
        } else if (arrow::is_union(type_.id())) {
            write_union();
        } else if (arrow::is_nested(type_.id())) {
            write_list();
        } else if (arrow::is_decimal(type_.id())) {
            write_decimal();
        } else if (!visit_integer(type_.id(), [&]<typename T>(T) { convert<T>(); })) {
            write_plain();
        }
    }

    void write_plain() {
        switch (type_.id()) {
            case Id::NA: break;
            case Id::BOOL: each([&](std::int64_t row) { return bit_at(data_, 1, row); }); break;
            case Id::HALF_FLOAT:
                convert<std::uint16_t>(
                    [](std::uint16_t bits) { return arrow::util::Float16::FromBits(bits).ToFloat(); });
                break;
            case Id::FLOAT: convert<float>(); break;
            case Id::DOUBLE: convert<double>(); break;
            case Id::DATE32: convert<std::int32_t>(finite<std::int32_t>); break;
            case Id::DATE64:
                convert<std::int64_t>([](std::int64_t millis) {
                    if (millis % millis_per_day != 0) throw Inexact{"is not a whole day"};
                    return finite<std::int32_t>(millis / millis_per_day);
                });
                break;
            case Id::TIME32: convert<std::int32_t>(to_microseconds<arrow::TimeType>()); break;
            case Id::TIME64: convert<std::int64_t>(to_microseconds<arrow::TimeType>()); break;
            case Id::TIMESTAMP:
                convert<std::int64_t>([keep = is_nanosecond_timestamp(type_),
                                       to = to_microseconds<arrow::TimestampType>()](std::int64_t value) {
                    return finite<std::int64_t>(keep ? value : to(value));
                });
                break;
            case Id::DURATION:
                convert<std::int64_t>([to = to_microseconds<arrow::DurationType>()](std::int64_t value) {
                    return duckdb_interval{0, 0, to(value)};
                });
                break;
            case Id::INTERVAL_MONTHS:
                convert<std::int32_t>([](std::int32_t months) { return duckdb_interval{months, 0, 0}; });
                break;
            case Id::INTERVAL_DAY_TIME:
                convert<std::array<std::int32_t, 2>>([](std::array<std::int32_t, 2> days_and_millis) {
                    return duckdb_interval{0, days_and_millis[0], std::int64_t{days_and_millis[1]} * 1000};
                });
                break;
            case Id::INTERVAL_MONTH_DAY_NANO:
                convert<IntervalValue>([](IntervalValue value) {
                    return duckdb_interval{value.months, value.days,
                                           microseconds(value.nanoseconds, arrow::TimeUnit::NANO)};
                });
                break;
            default: write_bytes();
        }
    }

    struct ToMicroseconds {
        arrow::TimeUnit::type unit;
        std::int64_t operator()(std::int64_t value) const { return microseconds(value, unit); }
    };

    template <typename Temporal>
    [[nodiscard]] ToMicroseconds to_microseconds() const {
        return {static_cast<const Temporal&>(type_).unit()};
    }

    void write_bytes() {
        arrow::util::InitializeUTF8();
        const Id::type id = type_.id();
        for (idx_t i = 0; i < rows_.size(); ++i) {
            const std::string_view bytes = rows_[i] == no_row ? "" : bytes_at(data_, id, rows_[i]);
            // DuckDB's checked call would store a NULL instead.
            if (is_utf8(id) && !arrow::util::ValidateUTF8(bytes)) throw Inexact{"is not valid UTF-8"};
            duckdb_unsafe_vector_assign_string_element_len(out_, i, bytes.empty() ? "" : bytes.data(), bytes.size());
        }
    }

    void write_decimal() {
        const int digits = decimal_digits(static_cast<const arrow::DecimalType&>(type_));
        Int128 limit = 1;
        for (int i = 0; i < digits; ++i) limit *= 10;
        const auto write_as = [&]<typename T>(T) {
            each([&](std::int64_t row) {
                const Int128 value = unscaled(bytes_at(data_, type_.id(), row));
                if (value >= limit || value <= -limit) throw Inexact{"has more digits than DuckDB holds"};
                return load<T>(reinterpret_cast<const char*>(&value));
            });
        };
        if (digits <= 4) {
            write_as(std::int16_t{});
        } else if (digits <= 9) {
            write_as(std::int32_t{});
        } else if (digits <= 18) {
            write_as(std::int64_t{});
        } else {
            write_as(duckdb_hugeint{});
        }
    }

    void write_struct() {
        redirect([&](std::int64_t row) { return row + data_.offset; });
        for (idx_t i = 0; i < data_.child_data.size(); ++i) {
            Writer{*data_.child_data[i], rows_, duckdb_struct_vector_get_child(out_, i)}.write();
        }
    }

    // DuckDB's union is a struct of a tag and every member, of which all but one are NULL.
    void write_union() {
        const std::vector<int>& members = static_cast<const arrow::UnionType&>(type_).child_ids();
        duckdb_vector tags = duckdb_struct_vector_get_child(out_, 0);
        for (idx_t member = 0; member < data_.child_data.size(); ++member) {
            Indices rows(rows_.size(), no_row);
            for (idx_t i = 0; i < rows_.size(); ++i) {
                if (rows_[i] == no_row) continue;
                const std::uint8_t code = data_.GetValues<std::uint8_t>(1)[rows_[i]];
                if (std::cmp_not_equal(members[code], member)) continue;
                static_cast<std::uint8_t*>(duckdb_vector_get_data(tags))[i] = static_cast<std::uint8_t>(member);
                rows[i] = type_.id() == Id::DENSE_UNION ? data_.GetValues<std::int32_t>(2)[rows_[i]]
                                                        : data_.offset + rows_[i];
            }
            duckdb_vector values = duckdb_struct_vector_get_child(out_, member + 1);
            Writer{*data_.child_data[member], rows, values}.write();
            // In Arrow, a union is null where its member is.
            std::uint64_t* valid = duckdb_vector_get_validity(values);
            for (idx_t i = 0; i < rows_.size(); ++i) {
                if (rows[i] != no_row && !duckdb_validity_row_is_valid(valid, i)) rows_[i] = no_row;
            }
        }
        for (idx_t i = 0; i < rows_.size(); ++i) {
            if (rows_[i] == no_row) set_null(tags, i);
        }
    }

    void write_list() {
        Indices items;
        const auto add_items = [&](std::int64_t row) {
            const idx_t first = items.size();
            for (auto [item, end] = items_at(data_, type_, row); item < end; ++item) items.push_back(item);
            return duckdb_list_entry{first, items.size() - first};
        };
        if (is_array(type_)) {
            const auto size = static_cast<std::size_t>(static_cast<const arrow::FixedSizeListType&>(type_).list_size());
            for (const std::int64_t row : rows_) {
                if (row == no_row) {
                    items.insert(items.end(), size, no_row);
                } else {
                    add_items(row);
                }
            }
            Writer{*data_.child_data[0], std::move(items), duckdb_array_vector_get_child(out_)}.write();
            return;
        }
        each(add_items);
        if (duckdb_list_vector_reserve(out_, items.size()) != DuckDBSuccess) throw std::bad_alloc{};
        duckdb_list_vector_set_size(out_, items.size());
        Writer{*data_.child_data[0], std::move(items), duckdb_list_vector_get_child(out_)}.write();
    }

    const ArrayData& data_;
    const DataType& type_;
    Indices rows_;
    duckdb_vector out_;
};

}  // namespace

std::vector<std::string> distinct_names(const arrow::FieldVector& fields) {
    std::map<std::string, int> uses{{"", 1}};  // DuckDB takes no empty name.
    for (const auto& field : fields) ++uses[lower_case(field->name())];
    std::vector<std::string> names;
    for (const auto& field : fields) {
        std::string name = field->name();
        if (uses[lower_case(name)] > 1 || name.contains('\0')) {
            std::erase(name, '\0');
            do {
                name += std::format(":{}", names.size() + 1);
            } while (uses[lower_case(name)]++ > 0);
        }
        names.push_back(std::move(name));
    }
    return names;
}

Column input_column(const arrow::Schema& schema, int index, std::string name) {
    const std::shared_ptr<arrow::Field>& field = schema.field(index);
    const auto fill = [field, index](const Window& window, duckdb_vector out) {
        check(index < window.rows.num_columns() && window.rows.column_data(index)->type->Equals(field->type()),
              "a batch does not have the schema that its query was prepared for");
        Indices rows(static_cast<std::size_t>(window.count));
        std::ranges::iota(rows, window.begin);
        try {
            Writer{*window.rows.column_data(index), std::move(rows), out}.write();
        } catch (const Inexact& why) {
            throw Error{
                ErrorKind::usage,
                std::format("a value of column '{}' ({}) {}", field->name(), field->type()->ToString(), why.what()),
                "Leave that column out of the SQL. Reading the topic itself gives its exact values.",
                error_code::invalid_query};
        }
    };
    return {std::move(name), type_for(*field->type()), fill};
}

void set_null(duckdb_vector vector, idx_t row) {
    duckdb_vector_ensure_validity_writable(vector);
    duckdb_validity_set_row_invalid(duckdb_vector_get_validity(vector), row);
}

}  // namespace tailrace::duck
