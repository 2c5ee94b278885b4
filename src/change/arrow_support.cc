#include "change/arrow_support.h"

#include <arrow/compute/initialize.h>

#include <new>

#include "base/error.h"

namespace tailrace {

void must(const arrow::Status& status, std::source_location where) {
    if (status.ok()) return;
    if (status.IsOutOfMemory()) throw std::bad_alloc{};
    fail_invariant("Arrow failed: " + status.ToString(), where);
}

void load_arrow_kernels() {
    static const arrow::Status loaded = arrow::compute::Initialize();
    must(loaded);
}

}  // namespace tailrace
