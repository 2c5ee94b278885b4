#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <optional>

#include "base/time.h"

// The half of the module that needs C++. Arguments have been checked by the Python half, in python/tailrace.
namespace tailrace::python {

void bind_store(nanobind::module_& module);
void bind_pipeline(nanobind::module_& module);

inline std::optional<Clock::duration> to_timeout(std::optional<double> seconds) {
    constexpr double century = 3.2e9;
    if (!seconds || *seconds > century) return std::nullopt;
    return std::chrono::ceil<Clock::duration>(std::chrono::duration<double>{*seconds});
}

}  // namespace tailrace::python
