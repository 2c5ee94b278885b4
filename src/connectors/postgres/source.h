#pragma once

#include <memory>
#include <string>

#include "connectors/postgres/address.h"
#include "pipeline/source.h"
#include "pipeline/source_options.h"

namespace tailrace::postgres {

std::unique_ptr<Source> make_source(Address address, SourceOptions options);

}  // namespace tailrace::postgres
