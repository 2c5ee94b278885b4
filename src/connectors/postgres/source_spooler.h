#pragma once

#include <memory>

#include "connectors/postgres/source_link.h"
#include "connectors/postgres/source_spool.h"
#include "pipeline/source.h"

namespace tailrace::postgres {

// Moves what `link` brings into `spool`, and confirms it once it is durable there. Nothing depends on that but the WAL
// which the source keeps, so any trouble is reported as a warning, after which it does nothing more.
std::unique_ptr<ChangeStream> make_spooler(std::unique_ptr<ReplicationLink> link, std::unique_ptr<SpoolWriter> spool);

void warn_of_stopped_spool(const Error& cause);

}  // namespace tailrace::postgres
