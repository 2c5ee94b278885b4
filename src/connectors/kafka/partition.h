#pragma once

#include <compare>
#include <string>

namespace tailrace::kafka {

struct Partition {
    std::string topic;
    int number = 0;

    auto operator<=>(const Partition&) const = default;
};

}  // namespace tailrace::kafka
