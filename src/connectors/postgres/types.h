#pragma once

#include <map>
#include <set>
#include <vector>

#include "change/schema.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {

class Connection;

// Enum labels, each with the transaction that last wrote it.
using Labels = std::multimap<std::string, std::uint32_t, std::less<>>;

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
    // Adds what changes when values of `type` change their meaning: for each enum label in it, the version of its row;
    // for each composite, how many fields it has ever had.
    void collect_versions(Oid type, std::map<Oid, std::uint32_t>& versions) const;
    // Those that a value of `type` may hold.
    [[nodiscard]] Labels labels_in(Oid type) const;
    // Adds the enums and composites in `type`. Those can be altered without a word in the stream.
    void collect_alterable(Oid type, std::set<Oid>& types) const;

private:
    struct Type {
        char kind = 'b';
        Base base{};
        std::vector<Oid> parts;
        bool needs_definition = false;
        TypeDefinition definition;
        std::map<Oid, std::uint32_t> versions;
        Labels labels;
    };

    std::map<Oid, Type> types_;
};

}  // namespace tailrace::postgres
