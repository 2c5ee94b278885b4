#pragma once

#include <set>
#include <string>
#include <vector>

#include "connectors/postgres/source_catalog.h"
#include "pipeline/problem.h"

namespace tailrace::postgres {

// Works out the statements that make our publications hold exactly the captured tables. Tables are always named, with
// ONLY: FOR ALL TABLES, or a parent's children, would take in tables that have no identity. No I/O.
class PublicationPlan {
public:
    explicit PublicationPlan(const Catalog& catalog) : catalog_(catalog) {}

    // True if the table is published already, or this role may publish it.
    [[nodiscard]] bool may_include(const SourceTable& table, const TableSchema& schema) const;
    void include(const SourceTable& table, const TableSchema& schema);
    // What the table's owner would run to publish it.
    [[nodiscard]] std::vector<std::string> additions_for(const SourceTable& table, const TableSchema& schema) const;

    // Appends what this role may run to `statements`, and what it may not to `problems`.
    void finish(std::vector<std::string>& statements, Problems& problems) const;

private:
    struct Edits {
        std::set<Oid> keep;
        std::vector<std::string> ours;  // Quoted names to add.
        std::vector<std::string> owners;
    };

    [[nodiscard]] const Publication& publication(bool inserts_only) const {
        return inserts_only ? catalog_.inserts : catalog_.changes;
    }
    [[nodiscard]] bool may_edit(const Publication& edited) const {
        return edited.exists ? edited.owned : catalog_.may_create;
    }
    [[nodiscard]] std::vector<std::string> missing(const SourceTable& table, const TableSchema& schema,
                                                   bool ours) const;

    const Catalog& catalog_;
    Edits changes_;
    Edits inserts_;
    std::vector<std::string> unowned_;
};

}  // namespace tailrace::postgres
