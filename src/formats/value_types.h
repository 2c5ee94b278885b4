#pragma once

#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

namespace tailrace::formats {

// The type of the values themselves, however they are encoded.
inline const arrow::DataType& value_type(const arrow::DataType& type) {
    if (type.id() == arrow::Type::DICTIONARY) {
        return value_type(*static_cast<const arrow::DictionaryType&>(type).value_type());
    }
    if (type.id() == arrow::Type::RUN_END_ENCODED) return value_type(*type.field(1)->type());
    if (type.id() == arrow::Type::EXTENSION) {
        return value_type(*static_cast<const arrow::ExtensionType&>(type).storage_type());
    }
    return type;  // NOLINT(bugprone-return-const-ref-from-parameter): types are never temporaries.
}

// Empty for Arrow's built-in types.
inline std::string extension_name(const arrow::DataType& type) {
    return type.id() == arrow::Type::EXTENSION ? static_cast<const arrow::ExtensionType&>(type).extension_name() : "";
}

inline bool is_number(const arrow::DataType& type) {
    const arrow::Type::type id = value_type(type).id();
    return arrow::is_numeric(id) || arrow::is_decimal(id);
}

inline bool is_text(const arrow::DataType& type) {
    return arrow::is_string(type.id()) || type.id() == arrow::Type::STRING_VIEW;
}

// Whether "" in CSV is one of the type's values. Otherwise it is NULL.
inline bool has_empty_value(const arrow::DataType& type) {
    const arrow::DataType& values = value_type(type);
    return arrow::is_base_binary_like(values.id()) || arrow::is_binary_view_like(values.id()) ||
           (values.id() == arrow::Type::FIXED_SIZE_BINARY && values.byte_width() == 0);
}

}  // namespace tailrace::formats
