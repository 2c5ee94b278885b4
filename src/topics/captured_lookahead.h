#pragma once

#include "topics/captured_moment.h"

// A reader that starts in the middle of a log has missed marks, which may lie any distance back, or be freed. These
// make up for that from other marks. Each has a safe answer for when they do not tell.
namespace tailrace::captured {

// Whether the changes streamed at `offset` are for consumers. The safe answer is yes: they did happen, and if the table
// was stale, a truncate will follow.
bool is_streaming_at(const TableMoment& moment, Offset offset);

// Whether a copy that begins at `offset`, and has left the queue by the moment, is given up.
bool is_abandoned_later(const TableMoment& moment, CopyId copy, Offset offset);

// True if a copy of all rows, which cannot be given up, is sure to begin at `offset` or later.
bool is_copied_after(const TableMoment& moment, Offset offset);

// True if no table can have had a change before the log's first snapshot.
bool begins_with_snapshot(const Log& log);

}  // namespace tailrace::captured
