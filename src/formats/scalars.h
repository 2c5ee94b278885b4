#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "formats/value.h"

namespace arrow {
class DataType;
}

// From text to the bytes of one value: exactly, or not at all. Whatever printer.h prints is read back.
namespace tailrace::formats {

// Writes a value in Arrow's layout, except that a boolean takes a byte. Throws BadValue.
using ScalarParser = std::function<void(std::string_view text, char* out)>;

// `type` is of fixed width, or an extension of such a type. It must outlive the parser.
ScalarParser scalar_parser(const arrow::DataType& type);

std::optional<bool> parse_boolean(std::string_view text);
// Throws BadValue.
std::string parse_base64(std::string_view text, const arrow::DataType& type);

// "'text' does not fit <type>: <cause>".
BadValue misfit(std::string_view text, const arrow::DataType& type, std::string_view cause, std::string remedy);

}  // namespace tailrace::formats
