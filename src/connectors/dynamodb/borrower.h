#pragma once

#include <memory>

#include "connectors/dynamodb/address.h"
#include "pipeline/source.h"
#include "pipeline/source_options.h"

namespace tailrace::dynamodb {

// A reader of a source that is split: it has no tables, and logs the pages of the shards that it is lent.
std::unique_ptr<Source> make_reader(Address address, SourceOptions options);

}  // namespace tailrace::dynamodb
