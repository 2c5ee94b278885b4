// The one place that names the connectors.
#include "cli/connectors.h"

#include "connectors/postgres/sink.h"
#include "connectors/postgres/source.h"

namespace tailrace::cli {

Endpoint resolve_address(const std::string& address) {
    if (postgres::Address::recognises(address)) {
        const postgres::Address parsed{address};
        return {address, parsed.label(), parsed.database(),
                [parsed](SourceOptions options) { return postgres::make_source(parsed, std::move(options)); },
                [parsed](SinkOptions options) { return postgres::make_sink(parsed, options); }};
    }
    throw Error{ErrorKind::usage, "an address is of a kind that tailrace does not know",
                "Write it as postgres://user@host:5432/database. A list of tables takes commas, not spaces."};
}

}  // namespace tailrace::cli
