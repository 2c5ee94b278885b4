#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rocksdb {
class ColumnFamilyHandle;
class DB;
class Iterator;
class Status;
class WriteBatch;
}  // namespace rocksdb

namespace tailrace {

class PendingWrites;

// Values by key, on disk, for a writer whose truth is a log. Reads see every write at once, but a write is stored only
// when its entry has been settled, so the store never runs ahead of the log. After a crash it may hold some writes of
// entries past its summary: writing those entries again mends that. Driven by one thread.
class RowStore {
public:
    // Every key starts with one of these, whose first byte is not zero.
    static constexpr std::size_t prefix_bytes = 8;
    static constexpr std::size_t default_memory_bytes = std::size_t{16} << 20U;

    // Makes the folder if need be. Past `memory_bytes` of them, an entry's writes wait on disk.
    explicit RowStore(std::filesystem::path folder, std::size_t memory_bytes = default_memory_bytes);
    RowStore(const RowStore&) = delete;
    RowStore& operator=(const RowStore&) = delete;
    ~RowStore();

    // As given to the last settle() that was stored, or empty.
    [[nodiscard]] std::string summary() const;

    bool get(const std::string& key, std::string& value) const;
    void put(const std::string& key, std::string_view value) { write(key, value); }
    void erase(const std::string& key) { write(key, std::nullopt); }

    // These two are for a store with no write that is not settled.
    void scan(const std::string& prefix, const std::function<void(const std::string& key)>& visit) const;
    // Leaves in its files no trace of these keys' values, nor of any that was overwritten or erased before.
    void purge(const std::vector<std::string>& keys);

    // Makes `folder`, which shares its files and opens as this store would after a crash now.
    void copy_to(const std::filesystem::path& folder) const;

    void end_entry();
    // Then settle() must come before the next write.
    [[nodiscard]] bool must_settle() const;
    // The ended entries are durable. Keys that start with none of `prefixes` go.
    void settle(std::string_view summary, std::vector<std::string> prefixes);

private:
    void open();
    void write(const std::string& key, std::optional<std::string_view> value);
    void spill();
    void settle_spill(rocksdb::WriteBatch& batch);
    bool read(std::string_view key, std::string& value) const;
    bool read_in_order(const std::string& key, std::string& value) const;
    void store(rocksdb::WriteBatch& batch);
    void expect(const rocksdb::Status& status) const;

    const std::filesystem::path folder_;
    const std::size_t memory_bytes_;
    std::unique_ptr<rocksdb::DB> database_;
    std::unique_ptr<rocksdb::ColumnFamilyHandle> summaries_;
    mutable std::unique_ptr<rocksdb::Iterator> walk_;  // Sees no later write, so each one ends it.
    mutable std::string last_read_;
    mutable unsigned near_reads_ = 0;
    std::unique_ptr<PendingWrites> open_;
    std::unique_ptr<PendingWrites> ended_;
    bool has_spill_ = false;
    bool spill_has_ended_ = false;
    std::optional<std::vector<std::string>> prefixes_;
};

}  // namespace tailrace
