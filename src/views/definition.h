#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace tailrace::views {

// All views are the tables of one source, in one schema.
inline constexpr const char* source_name = "views";
inline constexpr const char* source_address = "views:";
inline constexpr const char* schema_name = "public";
// Whom other sources make copies for. No sink can have this name.
inline constexpr const char* audience_name = "the views";

inline constexpr std::size_t most_views = 1000;
inline constexpr std::size_t longest_sql_bytes = std::size_t{256} << 10U;

struct ViewDefinition {
    enum class Origin : std::uint8_t { statement, file, migration };

    std::string name;
    std::string sql;
    std::vector<std::string> key;
    std::chrono::seconds grace = std::chrono::hours{24};
    bool lookups = false;
    bool parks = false;

    Origin origin = Origin::statement;
    std::string id;  // Tells it from an earlier view of its name. Replacing it keeps this.
    bool is_paused = false;
    std::uint64_t attempt = 0;  // Raised to have a failed view tried again.

    bool operator==(const ViewDefinition&) const = default;
    // Whether both work out the same rows.
    [[nodiscard]] bool computes_as(const ViewDefinition& other) const;
    // Throws a usage Error for an unknown option or a bad value. A key's columns are separated by commas.
    void set_option(std::string_view option, std::string_view value);
};

// A sink that a migration has declared. Its address and settings are those of a sink in a file.
struct DeclaredSink {
    std::string name;
    std::string secret_address;
    std::map<std::string, std::string, std::less<>> settings;
    std::vector<std::string> views;

    bool operator==(const DeclaredSink&) const = default;
};

// A stream or a table that one of ksqlDB's statements has named, as later statements need to know it.
struct Collection {
    std::string name;
    std::string statement;  // Translated again when one that it reads is replaced.
    std::string topic;      // Its KAFKA_TOPIC.
    std::string sql;        // Selects its columns, and then its rows' time if it has one.
    std::vector<std::string> columns;
    std::map<std::string, std::string> nested_types;  // Of the columns that are JSON here, as they were declared.
    std::vector<std::string> key;
    std::vector<std::string> reads;
    bool is_stream = false;
    bool is_view = false;  // Otherwise it is only a name for its topic.
    bool has_time = false;

    bool operator==(const Collection&) const = default;
};

struct AppliedMigration {
    std::uint64_t version = 0;
    std::string name;
    std::string checksum;
    std::string applied_at;

    bool operator==(const AppliedMigration&) const = default;
};

// What a data directory's views.json holds.
struct Definitions {
    std::vector<ViewDefinition> views;
    std::vector<DeclaredSink> sinks;
    std::vector<AppliedMigration> migrations;
    std::vector<Collection> collections;
    std::string id;  // Drawn when the file is first written. Targets tell this directory's views from another's by it.

    bool operator==(const Definitions&) const = default;

    [[nodiscard]] const ViewDefinition* find(std::string_view name) const;
    ViewDefinition* find(std::string_view name);
    [[nodiscard]] std::vector<std::string> names() const;
    // Adds it, or replaces the one of its name. Throws a usage Error for a bad name, or past the limit.
    void put(ViewDefinition view);
};

std::string encode_definitions(const Definitions& definitions);
Definitions decode_definitions(std::string_view text);

// Any number of processes may read and edit it at once.
class DefinitionFile {
public:
    explicit DefinitionFile(const std::filesystem::path& data_directory) : path_(data_directory / "views.json") {}

    [[nodiscard]] bool exists() const;
    [[nodiscard]] Definitions read() const;
    // Atomic, and durable on return. Nothing is stored if `change` throws.
    void edit(const std::function<void(Definitions&)>& change) const;
    // Cheap. True at first, and then if the file may have changed since the last call.
    bool has_changed();

private:
    [[nodiscard]] Definitions decode(const std::optional<std::string>& text) const;

    std::filesystem::path path_;
    std::string stamp_ = "unseen";
};

}  // namespace tailrace::views
