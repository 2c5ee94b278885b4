#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/value.h"

namespace tailrace::formats {

// Finds the column that a header or a key means: the one of that name, or else the only one that differs from it just
// in case, in spaces around it, or in having an underscore for a space or hyphen.
class ColumnNames {
public:
    explicit ColumnNames(std::vector<std::string> names);

    [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;
    // Throws BadValue, suggesting the nearest.
    [[nodiscard]] std::size_t require(std::string_view name) const;

private:
    using Index = std::map<std::string, std::optional<std::size_t>, std::less<>>;

    std::vector<std::string> names_;
    Index exact_;
    Index loose_;  // Nothing where several columns share the spelling.
};

BadValue repeated_name(std::string_view name);

}  // namespace tailrace::formats
