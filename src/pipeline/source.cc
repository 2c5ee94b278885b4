#include "pipeline/source.h"

#include "pipeline/chunk_reader.h"

namespace tailrace {

std::unique_ptr<ChunkReader> SourceSession::open_chunk_reader(const std::stop_token& /*stop*/) {
    fail_invariant("this source reads no chunks");
}

bool Source::is_before(const Position& /*earlier*/, const Position& /*later*/) const {
    fail_invariant("this source cannot compare positions");
}

void Source::discard_history(const std::stop_token& /*stop*/) { fail_invariant("this source reports no gaps"); }

}  // namespace tailrace
