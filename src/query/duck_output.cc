#include "query/duck_output.h"

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/extension/uuid.h>
#include <arrow/record_batch.h>

#include <bit>
#include <format>
#include <limits>

#include "change/arrow_support.h"
#include "change/cell.h"
#include "query/sql_text.h"

namespace tailrace::duck {
namespace {

Error inexact(std::string_view column, std::string_view what) {
    return invalid_query(std::format("result column '{}' holds {}, which Arrow cannot hold exactly", column, what),
                         "Cast it to text in the query, with ::varchar.");
}

template <typename T, typename Test>
bool any_value(duckdb_vector vector, idx_t count, Test test) {
    const auto* values = static_cast<const T*>(duckdb_vector_get_data(vector));
    std::uint64_t* valid = duckdb_vector_get_validity(vector);
    for (idx_t i = 0; i < count; ++i) {
        if (test(values[i]) && duckdb_validity_row_is_valid(valid, i)) return true;
    }
    return false;
}

template <typename T>
bool is_infinite(T value) {
    return value == std::numeric_limits<T>::max() || value == -std::numeric_limits<T>::max();
}

template <typename Halves>
bool exceeds_38_digits(Halves halves) {
    constexpr Int128 limit = Int128{10'000'000'000'000'000'000U} * 10'000'000'000'000'000'000U;
    const auto value = std::bit_cast<Int128>(halves);
    return value >= limit || value <= -limit || (std::is_same_v<Halves, duckdb_uhugeint> && value < 0);
}

bool overflows_nanoseconds(duckdb_interval value) {
    return __builtin_mul_overflow(value.micros, std::int64_t{1000}, &value.micros);
}

// DuckDB's export checks none of these: it wraps around, drops the zone, or gives its own encoding.
void check_exact(duckdb_vector vector, idx_t count, std::string_view column) {
    const Type type{duckdb_vector_get_column_type(vector)};
    const auto refuse_if = [&](bool found, std::string_view what) {
        if (found) throw inexact(column, what);
    };
    switch (duckdb_get_type_id(type.get())) {
        case DUCKDB_TYPE_TIME_TZ: refuse_if(count > 0, "a time with a zone"); break;
        case DUCKDB_TYPE_BIT: refuse_if(count > 0, "a bit string"); break;
        case DUCKDB_TYPE_BIGNUM: refuse_if(count > 0, "a BIGNUM"); break;
        case DUCKDB_TYPE_HUGEINT:
            refuse_if(any_value<duckdb_hugeint>(vector, count, exceeds_38_digits<duckdb_hugeint>), "a 39-digit number");
            break;
        case DUCKDB_TYPE_UHUGEINT:
            refuse_if(any_value<duckdb_uhugeint>(vector, count, exceeds_38_digits<duckdb_uhugeint>),
                      "a 39-digit number");
            break;
        case DUCKDB_TYPE_INTERVAL:
            refuse_if(any_value<duckdb_interval>(vector, count, overflows_nanoseconds),
                      "over 292 years' worth of hours");
            break;
        case DUCKDB_TYPE_DATE:
            refuse_if(any_value<std::int32_t>(vector, count, is_infinite<std::int32_t>), "an infinite date");
            break;
        case DUCKDB_TYPE_TIMESTAMP:
        case DUCKDB_TYPE_TIMESTAMP_S:
        case DUCKDB_TYPE_TIMESTAMP_MS:
        case DUCKDB_TYPE_TIMESTAMP_NS:
        case DUCKDB_TYPE_TIMESTAMP_TZ:
            refuse_if(any_value<std::int64_t>(vector, count, is_infinite<std::int64_t>), "an infinite timestamp");
            break;
        case DUCKDB_TYPE_LIST:
        case DUCKDB_TYPE_MAP:
            check_exact(duckdb_list_vector_get_child(vector), duckdb_list_vector_get_size(vector), column);
            break;
        case DUCKDB_TYPE_ARRAY:
            check_exact(duckdb_array_vector_get_child(vector), count * duckdb_array_type_array_size(type.get()),
                        column);
            break;
        case DUCKDB_TYPE_STRUCT:
        case DUCKDB_TYPE_UNION:
            for (idx_t i = 0; i < duckdb_struct_type_child_count(type.get()); ++i) {
                check_exact(duckdb_struct_vector_get_child(vector, i), count, column);
            }
            break;
        default: break;
    }
}

// DuckDB exports a UUID as text. `exported` gives the nulls.
std::shared_ptr<arrow::ArrayData> uuids(duckdb_vector vector, const arrow::ArrayData& exported) {
    const std::shared_ptr<arrow::Buffer> bytes = must(arrow::AllocateBuffer(exported.length * 16));
    const auto* values = static_cast<const duckdb_uhugeint*>(duckdb_vector_get_data(vector));
    auto* halves = bytes->mutable_data_as<std::uint64_t>();
    for (std::int64_t i = 0; i < exported.length; ++i) {
        const bool valid = exported.IsValid(i);
        *halves++ = valid ? std::byteswap(values[i].upper ^ (1ULL << 63U)) : 0;
        *halves++ = valid ? std::byteswap(values[i].lower) : 0;
    }
    return arrow::ArrayData::Make(arrow::extension::uuid(), exported.length, {exported.buffers[0], bytes});
}

}  // namespace

Output::Output(Result& result) : options_(duckdb_result_get_arrow_options(result.get())) {
    std::vector<duckdb_logical_type> types;
    std::vector<const char*> names;
    for (idx_t i = 0; i < duckdb_column_count(result.get()); ++i) {
        types.push_back(types_.emplace_back(duckdb_column_logical_type(result.get(), i)).get());
        names.push_back(duckdb_column_name(result.get(), i));
    }
    ArrowSchema exported{};
    check_error(duckdb_to_arrow_schema(options_.get(), types.data(), names.data(), types.size(), &exported));
    exported_ = must(arrow::ImportSchema(&exported));
    arrow::FieldVector fields = exported_->fields();
    for (std::size_t i = 0; i < fields.size(); ++i) {
        if (duckdb_get_type_id(types[i]) == DUCKDB_TYPE_UUID) fields[i] = fields[i]->WithType(arrow::extension::uuid());
    }
    schema_ = arrow::schema(std::move(fields));
}

Rows Output::convert(const Chunk& chunk) const {
    const idx_t count = duckdb_data_chunk_get_size(chunk.get());
    for (idx_t i = 0; i < types_.size(); ++i) {
        check_exact(duckdb_data_chunk_get_vector(chunk.get(), i), count, schema_->fields()[i]->name());
    }
    ArrowArray exported{};
    check_error(duckdb_data_chunk_to_arrow(options_.get(), chunk.get(), &exported));
    arrow::ArrayDataVector columns = must(arrow::ImportRecordBatch(&exported, exported_))->column_data();
    for (idx_t i = 0; i < types_.size(); ++i) {
        if (duckdb_get_type_id(types_[i].get()) != DUCKDB_TYPE_UUID) continue;
        columns[i] = uuids(duckdb_data_chunk_get_vector(chunk.get(), i), *columns[i]);
    }
    return arrow::RecordBatch::Make(schema_, static_cast<std::int64_t>(count), std::move(columns));
}

}  // namespace tailrace::duck
