// A read looks at the newest writes first: those of the open entry, those that it has spilled, those of the entries
// that wait for the log's sync, and then the settled ones. No write waits for RocksDB's own log. It recovers to some
// earlier write, and the summary is always written after the rows that it covers.
#include "state/row_store.h"

#include <fmt/format.h>
#include <rocksdb/db.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/write_batch.h>

#include <algorithm>

#include "base/error.h"
#include "state/pending_writes.h"
#include "state/tuning.h"

namespace tailrace {
namespace {

using namespace std::string_view_literals;

// Among the rows, the summary would stretch each new file over all the old ones, and compaction would rewrite those.
constexpr const char* summary_family = "summary";
constexpr std::string_view summary_key = "\0 summary"sv;
// A spilled value starts with whether there is one.
constexpr std::string_view spill_begin = "\0s"sv;
constexpr std::string_view spill_end = "\0t"sv;
constexpr std::string_view rows_begin = "\1"sv;

constexpr unsigned near_reads_before_walk = 8;
constexpr std::size_t summary_buffer_bytes = std::size_t{8} << 20U;
constexpr std::size_t batch_bytes = std::size_t{4} << 20U;

std::string after_all_keys_of(std::string prefix) {
    while (!prefix.empty() && prefix.back() == '\xFF') prefix.pop_back();
    if (!prefix.empty()) ++prefix.back();
    return prefix;
}

void keep_only(std::vector<std::string> prefixes, rocksdb::WriteBatch& batch) {
    std::ranges::sort(prefixes);
    std::string from{rows_begin};
    for (const std::string& prefix : prefixes) {
        if (from < prefix) batch.DeleteRange(from, prefix);
        from = after_all_keys_of(prefix);
    }
    if (!from.empty()) batch.DeleteRange(from, std::string(RowStore::prefix_bytes + 1, '\xFF'));
}

}  // namespace

RowStore::RowStore(std::filesystem::path folder, std::size_t memory_bytes)
    : folder_(std::move(folder)),
      memory_bytes_(memory_bytes),
      open_(std::make_unique<PendingWrites>()),
      ended_(std::make_unique<PendingWrites>()) {
    open();
    rocksdb::WriteBatch batch;
    batch.DeleteRange(spill_begin, spill_end);
    // A store that was made without the family has it among the rows.
    if (std::string summary; read(summary_key, summary)) {
        batch.Put(summaries_.get(), summary_key, summary);
        batch.Delete(summary_key);
    }
    store(batch);
}

RowStore::~RowStore() = default;

void RowStore::open() {
    rocksdb::Options options = options_for_rows();
    options.create_missing_column_families = true;
    options.atomic_flush = true;
    rocksdb::ColumnFamilyOptions for_summaries;
    for_summaries.write_buffer_size = summary_buffer_bytes;
    const std::vector<rocksdb::ColumnFamilyDescriptor> families{{rocksdb::kDefaultColumnFamilyName, options},
                                                                {summary_family, for_summaries}};
    std::vector<rocksdb::ColumnFamilyHandle*> handles;
    expect(rocksdb::DB::Open(options, folder_.string(), families, &handles, &database_));
    summaries_.reset(handles.back());
    expect(database_->DestroyColumnFamilyHandle(handles.front()));
}

void RowStore::expect(const rocksdb::Status& status) const {
    if (status.ok()) return;
    throw Error{ErrorKind::needs_person, fmt::format("the row store in {}: {}", folder_.string(), status.ToString()),
                status.IsNoSpace() ? "Free space on that disk, and run again."
                                   : "Delete that folder, and run again. It is filled again from the source."};
}

bool RowStore::read(std::string_view key, std::string& value) const {
    const rocksdb::Status status = database_->Get({}, key, &value);
    if (!status.IsNotFound()) expect(status);
    return status.ok();
}

// A statement often changes rows in the order of their keys, and a step costs a tenth of a lookup.
bool RowStore::read_in_order(const std::string& key, std::string& value) const {
    const bool is_near = key.size() == last_read_.size() && key > last_read_ &&
                         std::equal(key.begin(), key.end() - 1, last_read_.begin());
    near_reads_ = is_near ? near_reads_ + 1 : 0;
    last_read_ = key;
    if (walk_ && walk_->Valid()) walk_->Next();
    if (!walk_ || !walk_->Valid() || walk_->key() != key) {
        walk_.reset();
        if (near_reads_ < near_reads_before_walk) return read(key, value);
        near_reads_ = 0;
        walk_.reset(database_->NewIterator({}));
        walk_->Seek(key);
        expect(walk_->status());
        if (!walk_->Valid() || walk_->key() != key) return false;
    }
    value = walk_->value().ToStringView();
    return true;
}

void RowStore::store(rocksdb::WriteBatch& batch) {
    walk_.reset();
    expect(database_->Write({}, &batch));
    batch.Clear();
}

std::string RowStore::summary() const {
    std::string bytes;
    const rocksdb::Status status = database_->Get({}, summaries_.get(), summary_key, &bytes);
    if (!status.IsNotFound()) expect(status);
    return bytes;
}

bool RowStore::get(const std::string& key, std::string& value) const {
    const auto among = [&](PendingWrites& writes) -> std::optional<bool> {
        const PendingWrites::Write* found = writes.find(key);
        if (found == nullptr) return std::nullopt;
        if (found->value) value = *found->value;
        return found->value.has_value();
    };
    if (const std::optional<bool> exists = among(*open_)) return *exists;
    if (has_spill_ && read(std::string(spill_begin) + key, value)) {
        const bool exists = value.front() != '\0';
        value.erase(0, 1);
        return exists;
    }
    if (const std::optional<bool> exists = among(*ended_)) return *exists;
    return read_in_order(key, value);
}

void RowStore::write(const std::string& key, std::optional<std::string_view> value) {
    check(!spill_has_ended_, "the row store was written before a large entry was settled");
    open_->add({key, value});
    if (open_->bytes() > memory_bytes_) spill();
}

void RowStore::spill() {
    const auto written = std::exchange(open_, std::make_unique<PendingWrites>());
    written->reduce();
    rocksdb::WriteBatch batch{written->bytes()};
    for (const auto& [key, value] : written->all())
        batch.Put(std::string(spill_begin).append(key), std::string(1, value ? '\1' : '\0').append(value.value_or("")));
    store(batch);
    has_spill_ = true;
}

void RowStore::scan(const std::string& prefix, const std::function<void(const std::string& key)>& visit) const {
    const std::unique_ptr<rocksdb::Iterator> each{database_->NewIterator({})};
    for (each->Seek(prefix); each->Valid() && each->key().starts_with(prefix); each->Next())
        visit(each->key().ToString());
    expect(each->status());
}

void RowStore::purge(const std::vector<std::string>& keys) {
    rocksdb::WriteBatch batch;
    for (const std::string& key : keys) batch.Delete(key);
    store(batch);
    rocksdb::CompactRangeOptions everything;
    everything.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForce;
    const std::vector families{database_->DefaultColumnFamily(), summaries_.get()};
    expect(database_->Flush({}, families));
    for (rocksdb::ColumnFamilyHandle* family : families)
        expect(database_->CompactRange(everything, family, nullptr, nullptr));
    // RocksDB's manifest has the first and last keys of the old files, until an opening writes another.
    summaries_.reset();
    database_.reset();
    open();
}

void RowStore::copy_to(const std::filesystem::path& folder) const {
    rocksdb::Checkpoint* made = nullptr;
    expect(rocksdb::Checkpoint::Create(database_.get(), &made));
    const std::unique_ptr<rocksdb::Checkpoint> checkpoint{made};
    expect(checkpoint->CreateCheckpoint(folder.string()));
}

void RowStore::end_entry() {
    if (has_spill_) {
        spill();
        spill_has_ended_ = true;
        return;
    }
    auto written = std::exchange(open_, std::make_unique<PendingWrites>());
    if (ended_->all().empty()) {
        ended_ = std::move(written);
    } else {
        for (const PendingWrites::Write& write : written->all()) ended_->add(write);
    }
}

bool RowStore::must_settle() const { return spill_has_ended_ || ended_->bytes() > memory_bytes_; }

void RowStore::settle_spill(rocksdb::WriteBatch& batch) {
    rocksdb::ReadOptions once;
    once.fill_cache = false;
    const std::unique_ptr<rocksdb::Iterator> each{database_->NewIterator(once)};
    for (each->Seek(spill_begin); each->Valid() && each->key().starts_with(spill_begin); each->Next()) {
        const std::string_view key = each->key().ToStringView().substr(spill_begin.size());
        if (const std::string_view value = each->value().ToStringView(); value.front() != '\0') {
            batch.Put(key, value.substr(1));
        } else {
            batch.Delete(key);
        }
        if (batch.GetDataSize() > batch_bytes) store(batch);
    }
    expect(each->status());
    batch.DeleteRange(spill_begin, spill_end);
    has_spill_ = spill_has_ended_ = false;
}

void RowStore::settle(std::string_view summary, std::vector<std::string> prefixes) {
    const auto ended = std::exchange(ended_, std::make_unique<PendingWrites>());
    // In order, each insert starts where the last one ended.
    ended->reduce();
    rocksdb::WriteBatch batch;
    for (const auto& [key, value] : ended->all()) {
        if (value) {
            batch.Put(key, *value);
        } else {
            batch.Delete(key);
        }
        if (batch.GetDataSize() > batch_bytes) store(batch);
    }
    if (spill_has_ended_) settle_spill(batch);
    if (prefixes != prefixes_) keep_only(*(prefixes_ = std::move(prefixes)), batch);
    batch.Put(summaries_.get(), summary_key, summary);
    store(batch);
}

}  // namespace tailrace
