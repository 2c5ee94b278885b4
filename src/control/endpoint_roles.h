#pragma once

#include "base/error.h"
#include "control/endpoint.h"

namespace tailrace {

inline void require_source(const Endpoint& endpoint) {
    if (endpoint.make_source) return;
    throw Error{ErrorKind::usage, endpoint.label + " can be a target, but not a source",
                "Give the source first, as postgres://user@host:5432/database."};
}

inline void require_target(const Endpoint& endpoint) {
    if (endpoint.make_sink) return;
    throw Error{ErrorKind::usage, endpoint.label + " can be a source, but not a target",
                "Give a target such as postgres://user@host:5432/database, or FILE.duckdb for one in a file."};
}

}  // namespace tailrace
