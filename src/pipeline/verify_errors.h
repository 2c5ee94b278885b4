#pragma once

#include "base/error.h"

namespace tailrace {

// Of a table. It is passing, so the comparison of that table starts again.
inline Error changed_while_compared() {
    return {ErrorKind::passing, "it was altered or copied while it was being compared"};
}

}  // namespace tailrace
