#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/sink.h"

struct sqlite3;

namespace tailrace {

struct SourceRecord {
    std::string name;
    std::string secret_address;
    std::string label;
    Feed feed;  // Kept here too, so that a source whose log is damaged can still be dropped.
};

struct SinkRecord {
    std::string name;
    std::string source;
    std::string secret_address;
    std::string label;
    Offset durable_offset{};  // A lower bound, for retention. The true checkpoint is at the target.
};

// Which sources and sinks a data directory has. Driven by one thread; other processes may read meanwhile.
class Catalog {
public:
    enum class Access : std::uint8_t { read, write };

    // Made if need be when writing. Reading one that does not exist finds it empty.
    Catalog(std::filesystem::path path, Access access);

    [[nodiscard]] std::vector<SourceRecord> sources() const;
    [[nodiscard]] std::vector<SinkRecord> sinks() const;

    // Each is durable on return, and replaces the record of that name.
    void put(const SourceRecord& source);
    void put(const SinkRecord& sink);
    // A source takes its sinks with it.
    void remove(const std::string& name);

private:
    using Row = std::vector<std::string>;

    std::vector<Row> run(const char* sql, std::initializer_list<std::string> parameters = {}) const;
    [[noreturn]] void fail() const;

    std::filesystem::path path_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace tailrace
