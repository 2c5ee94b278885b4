#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "change/mark.h"
#include "pipeline/problem.h"

// What a connector must offer for an application to move from one of its databases to another. Each side is driven by
// one thread, and is of no use after it has thrown.
namespace tailrace {

// A source of numbers, whose state no stream shows.
struct Sequence {
    struct State {
        std::int64_t value = 0;
        bool is_used = false;  // Otherwise it is the next to be handed out.
    };

    std::string name;
    bool rises = true;
    std::optional<State> state;                            // None if it may not be read.
    std::vector<std::pair<TableId, std::string>> columns;  // That it feeds.
};

struct SequencesSet {
    std::vector<std::string> values;  // In words.
    Problems problems;
};

// Something that a database has besides the copied tables and their details.
struct DatabaseObject {
    std::string kind;  // In the plural.
    std::string name;
    bool is_data = false;  // One of the same name at the target does not make up for it.
};

class CutoverSource {
public:
    virtual ~CutoverSource() = default;
    // Those that may yet commit a change to one of the tables, in words.
    virtual std::vector<std::string> writers(std::span<const SchemaPtr> tables) = 0;
    virtual std::vector<TableDetail> details(std::span<const SchemaPtr> tables) = 0;
    virtual std::vector<Sequence> sequences(std::span<const SchemaPtr> tables) = 0;
    virtual std::vector<DatabaseObject> inventory(std::span<const SchemaPtr> tables) = 0;
};

// Acts on the tables that one log writes to.
class CutoverTarget {
public:
    virtual ~CutoverTarget() = default;
    // Creates those that it lacks, and returns a problem for each that it could not.
    virtual Problems add_details(std::span<const TableDetail> details) = 0;
    // In words.
    virtual std::vector<std::string> missing_details(std::span<const TableDetail> details) = 0;
    // A problem for each constraint here that could refuse a row which the source would take.
    virtual Problems stricter_details(std::span<const TableDetail> details) = 0;
    // So that none hands out a value that the source's did, or that its column has. None goes back, unless it cycles.
    virtual SequencesSet set_sequences(std::span<const Sequence> at_source) = 0;
    virtual std::vector<DatabaseObject> inventory() = 0;
};

}  // namespace tailrace
