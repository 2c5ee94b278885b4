#pragma once

#include <rapidcheck.h>

#include <cstdlib>
#include <string>

#include "common.h"

namespace tailrace {

// Checks a RapidCheck property under test_seed(), which it prints. RC_PARAMS overrides both seed and count.
template <typename Property>
bool holds(Property property) {
    setenv("RC_PARAMS", ("max_success=200 seed=" + std::to_string(test_seed())).c_str(), 0);
    return rc::check(std::move(property));
}

// Uniform from the first case on, where RapidCheck would start near `low`. `high` is excluded.
inline rc::Gen<std::int64_t> between(std::int64_t low, std::int64_t high) {
    return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high));
}

}  // namespace tailrace
