#include "topics/names.h"

#include <arrow/util/utf8.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tailrace {
namespace {

constexpr std::size_t max_name_bytes = 200;

bool is_barred(unsigned char byte) { return byte < ' ' || byte == 0x7F || byte == '/' || byte == '\\'; }

}  // namespace

bool is_plain_name(std::string_view name) {
    arrow::util::InitializeUTF8();
    // A leading dot is left to our own files.
    return !name.empty() && name.size() <= max_name_bytes && !name.starts_with('.') && !name.starts_with(' ') &&
           !name.ends_with(' ') && std::ranges::none_of(name, is_barred) && arrow::util::ValidateUTF8(name);
}

void check_plain_name(std::string_view name, std::string_view what) {
    if (is_plain_name(name)) return;
    throw Error{ErrorKind::usage,
                fmt::format("'{}' cannot name a {}", printable(unless_address(name.substr(0, max_name_bytes))), what),
                fmt::format("Use 1 to {} bytes of UTF-8, with no slash, backslash or control character, no dot at the "
                            "start and no space at either end.",
                            max_name_bytes)};
}

}  // namespace tailrace
