#include "formats/column_names.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error_code.h"
#include "base/text.h"
#include "formats/input_file.h"

namespace tailrace::formats {
namespace {

std::string loosely(std::string_view name) {
    // This also makes an accent the same however it is composed, and a no-break space a space.
    constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
    std::uint8_t* mapped = nullptr;
    const auto length =
        utf8proc_map(reinterpret_cast<const std::uint8_t*>(name.data()), std::ssize(name), &mapped, options);
    const std::unique_ptr<void, void (*)(void*)> owner{mapped, std::free};
    if (length >= 0) name = {reinterpret_cast<const char*>(mapped), static_cast<std::size_t>(length)};
    std::string loose{trimmed(name)};
    std::ranges::replace_if(loose, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
    return loose;
}

}  // namespace

ColumnNames::ColumnNames(std::vector<std::string> names) : names_(std::move(names)) {
    for (std::size_t i = 0; i < names_.size(); ++i) {
        exact_.emplace(names_[i], i);
        if (const auto [entry, fresh] = loose_.emplace(loosely(names_[i]), i); !fresh) entry->second.reset();
    }
}

std::optional<std::size_t> ColumnNames::find(std::string_view name) const {
    if (const auto exact = exact_.find(name); exact != exact_.end()) return exact->second;
    const auto loose = loose_.find(loosely(name));
    return loose == loose_.end() ? std::nullopt : loose->second;
}

std::size_t ColumnNames::require(std::string_view name) const {
    if (const auto index = find(name)) return *index;
    const std::optional<std::string> near = nearest(trimmed(name).substr(0, 1024), names_);
    const std::size_t listed = std::min<std::size_t>(names_.size(), 20);
    throw BadValue{fmt::format("the topic has no column {}", excerpt(name)),
                   near ? fmt::format("Did you mean '{}'?", *near)
                        : fmt::format("Leave it out, or pass --add-columns. The topic has: {}{}.",
                                      join(std::span{names_}.first(listed)), listed < names_.size() ? ", ..." : ""),
                   error_code::schema_mismatch};
}

BadValue repeated_name(std::string_view name) {
    return {fmt::format("the name {} appears twice", excerpt(name)),
            "Rename or remove one of the two. Names that differ only in case count as the same."};
}

}  // namespace tailrace::formats
