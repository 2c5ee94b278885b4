#include "log/verify.h"

#include <tuple>

#include "base/error.h"

namespace tailrace {

void verify_log(const Log& log) {
    std::ignore = log.last_restart_point();
    const Offset end = log.end();
    Offset offset = log.begin();
    while (offset < end) {
        try {
            const std::unique_ptr<LogReader> reader = log.read_from(offset);
            while (offset < end) {
                const std::optional<StoredFrame> frame = reader->next();
                if (!frame) fail_invariant("a reader stopped before the durable mark");
                if (frame->ends_entry) offset = next(offset);
            }
        } catch (const Error&) {
            // Being overtaken by retention is not damage.
            const Offset begin = log.begin();
            if (begin <= offset) throw;
            offset = begin;
        }
    }
}

}  // namespace tailrace
