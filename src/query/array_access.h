#pragma once

#include <arrow/array/data.h>
#include <arrow/extension_type.h>
#include <arrow/type_traits.h>
#include <arrow/util/binary_view_util.h>
#include <arrow/util/bit_util.h>

#include <cstdint>
#include <string_view>

// Reads cells straight from ArrayData: wrapping it in an Array costs more than filtering a one-row batch does.
// `row` never includes the array's own offset.
namespace tailrace {

inline const arrow::DataType& storage_of(const arrow::DataType& type) {
    if (type.id() != arrow::Type::EXTENSION) return type;  // NOLINT(bugprone-return-const-ref-from-parameter)
    return storage_of(*static_cast<const arrow::ExtensionType&>(type).storage_type());
}

inline bool bit_at(const arrow::ArrayData& data, std::size_t buffer, std::int64_t row) {
    return arrow::bit_util::GetBit(data.buffers[buffer]->data(), static_cast<std::uint64_t>(data.offset + row));
}

// By the array's own bitmap. Unions, dictionaries and run-end encoded arrays have further nulls in their values.
inline bool valid_at(const arrow::ArrayData& data, std::int64_t row) {
    return data.buffers.empty() || !data.buffers[0] || bit_at(data, 0, row);
}

// Calls `visit` with a zero of the C++ type. False if `id` is not an integer type.
template <typename Visit>
bool visit_integer(arrow::Type::type id, Visit visit) {
    switch (id) {
        case arrow::Type::INT8: visit(std::int8_t{}); return true;
        case arrow::Type::INT16: visit(std::int16_t{}); return true;
        case arrow::Type::INT32: visit(std::int32_t{}); return true;
        case arrow::Type::INT64: visit(std::int64_t{}); return true;
        case arrow::Type::UINT8: visit(std::uint8_t{}); return true;
        case arrow::Type::UINT16: visit(std::uint16_t{}); return true;
        case arrow::Type::UINT32: visit(std::uint32_t{}); return true;
        case arrow::Type::UINT64: visit(std::uint64_t{}); return true;
        default: return false;
    }
}

inline std::int64_t integer_at(const arrow::ArrayData& data, arrow::Type::type id, std::int64_t row) {
    std::int64_t value = 0;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): a number, not a character.
    visit_integer(id, [&]<typename T>(T) { value = static_cast<std::int64_t>(data.GetValues<T>(1)[row]); });
    return value;
}

// Where a row of a dictionary array is in `data.dictionary`.
inline std::int64_t dictionary_index_at(const arrow::ArrayData& data, std::int64_t row) {
    return integer_at(data, static_cast<const arrow::DictionaryType&>(storage_of(*data.type)).index_type()->id(), row);
}

// Where a row of a run-end encoded array is among its values.
inline std::int64_t run_at(const arrow::ArrayData& data, std::int64_t row) {
    const arrow::ArrayData& ends = *data.child_data[0];
    std::int64_t low = 0;
    for (std::int64_t high = ends.length; low < high;) {
        const std::int64_t middle = low + ((high - low) / 2);
        if (integer_at(ends, ends.type->id(), middle) <= data.offset + row) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

template <typename Offset>
std::string_view bytes_at(const arrow::ArrayData& data, std::int64_t row) {
    const Offset* offsets = data.GetValues<Offset>(1) + row;
    return {data.GetValues<char>(2, offsets[0]), static_cast<std::size_t>(offsets[1] - offsets[0])};
}

// Of a valid row of any string or binary array, whose storage type is `id`.
inline std::string_view bytes_at(const arrow::ArrayData& data, arrow::Type::type id, std::int64_t row) {
    if (arrow::is_binary_like(id)) return bytes_at<std::int32_t>(data, row);
    if (arrow::is_large_binary_like(id)) return bytes_at<std::int64_t>(data, row);
    if (arrow::is_binary_view_like(id)) {
        return arrow::util::FromBinaryView(data.GetValues<arrow::BinaryViewType::c_type>(1)[row],
                                           data.buffers.data() + 2);
    }
    const std::int64_t width = storage_of(*data.type).byte_width();
    return {data.GetValues<char>(1, (data.offset + row) * width), static_cast<std::size_t>(width)};
}

struct ItemRange {
    std::int64_t begin, end;  // `end` is excluded.
};

// Where a row of any list or map array, whose storage type is `type`, is in its child.
inline ItemRange items_at(const arrow::ArrayData& data, const arrow::DataType& type, std::int64_t row) {
    const auto range = [&]<typename Offset>(Offset) -> ItemRange {
        const Offset* offsets = data.GetValues<Offset>(1) + row;
        return {offsets[0], arrow::is_list_view(type.id()) ? offsets[0] + data.GetValues<Offset>(2)[row] : offsets[1]};
    };
    if (type.id() == arrow::Type::LARGE_LIST || type.id() == arrow::Type::LARGE_LIST_VIEW) return range(std::int64_t{});
    if (type.id() != arrow::Type::FIXED_SIZE_LIST) return range(std::int32_t{});
    const std::int64_t size = static_cast<const arrow::FixedSizeListType&>(type).list_size();
    return {(data.offset + row) * size, (data.offset + row + 1) * size};
}

}  // namespace tailrace
