#pragma once

#include "connectors/postgres/source_catalog.h"

namespace tailrace::postgres {

// For a publication that is the user's: fills in the catalog's publications, and narrows its tables to the rows and
// columns that are published. Inside read_catalog()'s transaction. `relations` is an array of all their oids.
void apply_foreign_publication(Connection& connection, const std::string& name, const std::string& relations,
                               Catalog& catalog);

}  // namespace tailrace::postgres
