#pragma once

#include <map>
#include <set>
#include <vector>

#include "change/schema.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {

class Connection;

// Some types of one database, and every type that they are made of.
class TypeCatalog {
public:
    TypeCatalog() = default;
    TypeCatalog(Connection& connection, const std::set<Oid>& types);

    struct Base {
        Oid oid;
        int modifier;
    };
    // What is left once domains are unwrapped.
    [[nodiscard]] Base base_of(Oid type, int modifier) const;
    [[nodiscard]] bool is_enum(Oid type) const;

    // Appends what another database needs to have `type`, each after its parts, unless `definitions` has it.
    void collect(Oid type, std::vector<TypeDefinition>& definitions) const;
    // Adds the oid and version of each enum label that a value of `type` may hold.
    void collect_labels(Oid type, std::map<Oid, std::uint32_t>& labels) const;
    // Adds the enums and composites in `type`. Those can be altered without a word in the stream.
    void collect_alterable(Oid type, std::set<Oid>& types) const;

private:
    struct Type {
        char kind = 'b';
        Base base{};
        std::vector<Oid> parts;
        bool needs_definition = false;
        TypeDefinition definition;
        std::vector<Oid> labels;  // Each one's oid, then its version.
    };

    std::map<Oid, Type> types_;
};

}  // namespace tailrace::postgres
