#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "base/file.h"

namespace tailrace::duckdb {

// DuckDB overwrites its blocks of metadata in place, each under one checksum. If a kill or a power cut tears that
// write, the file no longer opens. So for each turn the old blocks are kept beside it, in FILE.journal.
class Journal {
public:
    explicit Journal(std::filesystem::path database) : path_(std::move(database)) {}
    Journal(const Journal&) = delete;
    Journal& operator=(const Journal&) = delete;
    // DuckDB must have closed the file by then.
    ~Journal();

    // Puts back any torn block. False if that has to wait for another process. Call before DuckDB opens the file.
    [[nodiscard]] bool try_recover() const;
    // Call once DuckDB has the file open for writing.
    void save(std::span<const std::uint64_t> blocks, std::uint64_t block_bytes);

private:
    [[nodiscard]] std::filesystem::path own_path() const { return path_.string() + ".journal"; }

    const std::filesystem::path path_;
    std::unique_ptr<File> database_;  // Closing it would release DuckDB's lock.
};

}  // namespace tailrace::duckdb
