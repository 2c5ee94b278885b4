// The cache reaches RocksDB only as sorted files, so there is no write-ahead log and no memtable to pay for. A save is
// one of RocksDB's checkpoints, a folder of hard links, and an opening starts from a copy of the newest.
#include "state/cached_store.h"

#include <fmt/format.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "state/key_table.h"

namespace tailrace {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t store_format = 1;
constexpr std::string_view saved_prefix = "saved-";
constexpr std::size_t space_bytes = sizeof(Space);
// An entry, its place in the hash table at the lowest load, and the allocator's share.
constexpr std::size_t bytes_per_slot = 128;

std::string prefix_of(Space space, std::size_t ahead = 0) {
    const auto number = std::byteswap(static_cast<std::uint32_t>(std::to_underlying(space) + ahead));
    return {reinterpret_cast<const char*>(&number), space_bytes};
}

Space space_of(std::string_view key) {
    std::uint32_t number = 0;
    std::memcpy(&number, key.data(), space_bytes);
    return Space{std::byteswap(number)};
}

rocksdb::Options options_for_ingestion(std::size_t cache_bytes) {
    rocksdb::BlockBasedTableOptions tables;
    tables.block_cache = rocksdb::HyperClockCacheOptions{cache_bytes, 0, 0}.MakeSharedCache();
    tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
    // Otherwise these grow with the keys.
    tables.cache_index_and_filter_blocks = true;
    tables.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
    tables.partition_filters = true;
    tables.metadata_cache_options.top_level_index_pinning = rocksdb::PinningTier::kAll;
    tables.block_restart_interval = 4;
    tables.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
    rocksdb::Options options;
    options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
    options.create_if_missing = true;
    // Every read is of one key, for which a whole block would have to be unpacked.
    options.compression = rocksdb::kNoCompression;
    // Each file that comes spans all the keys, and leveled compaction would rewrite them all for it.
    options.compaction_style = rocksdb::kCompactionStyleUniversal;
    options.write_buffer_size = std::size_t{1} << 20U;
    options.avoid_flush_during_shutdown = true;
    options.max_open_files = 128;
    options.allow_fallocate = false;
    options.info_log_level = rocksdb::WARN_LEVEL;
    options.stats_dump_period_sec = 0;
    return options;
}

void remove_folder(const fs::path& folder) {
    std::error_code failure;
    fs::remove_all(folder, failure);
    if (failure) throw file_error("remove", folder, failure.value());
}

// Only table files never change.
void copy_checkpoint(const fs::path& from, const fs::path& to) {
    make_private_directories(to);
    for (const std::string& name : real_file_system().list(from)) {
        std::error_code failure;
        if (name.ends_with(".sst")) fs::create_hard_link(from / name, to / name, failure);
        if (failure || !name.ends_with(".sst")) fs::copy_file(from / name, to / name, failure);
        if (failure) throw file_error("copy", from / name, failure.value());
    }
}

}  // namespace

struct CachedStore::Parts {
    using Cache = KeyTable<Shelf::Slot>;

    fs::path folder;
    std::size_t cache_limit = 0;
    rocksdb::Options options;
    std::unique_ptr<rocksdb::DB> database;
    std::uint64_t saves = 0;
    std::string summary;
    std::uint32_t next_space = 1;  // Space 0 has one key: the figures and the summary.
    std::map<Space, Shelf::Figures> figures;
    std::map<Space, std::string> ceilings;  // No stored key of the space is higher. Found when first needed.
    Cache cache;
    std::size_t cache_bytes = 0;
    std::string full_key;

    static std::size_t cost(const Cache::Entry& each) {
        return bytes_per_slot + each.key.size() + each.value.value.capacity();
    }

    [[nodiscard]] fs::path saved() const { return folder / fmt::format("{}{}", saved_prefix, saves); }

    void expect(const rocksdb::Status& status) const {
        if (status.ok()) return;
        throw Error{ErrorKind::needs_person, fmt::format("the state in {}: {}", folder.string(), status.ToString()),
                    status.IsNoSpace() ? "Free space on that disk, and run again."
                                       : "Delete that folder, and run again. It is worked out anew."};
    }

    void remove_all_but(const fs::path& one, const fs::path& other) const {
        for (const std::string& name : real_file_system().list(folder)) {
            if (folder / name != one && folder / name != other) remove_folder(folder / name);
        }
    }

    // Empty if it has none.
    [[nodiscard]] std::string highest_stored(Space space) const {
        const std::string from = prefix_of(space);
        const std::string to = prefix_of(space, 1);
        const rocksdb::Slice lower{from};
        const rocksdb::Slice upper{to};
        rocksdb::ReadOptions within;
        within.iterate_lower_bound = &lower;
        within.iterate_upper_bound = &upper;
        const std::unique_ptr<rocksdb::Iterator> last{database->NewIterator(within)};
        last->SeekToLast();
        expect(last->status());
        return last->Valid() ? last->key().ToString() : "";
    }

    // Keys mostly grow, as serial numbers and times do. RocksDB would ask every file for each new one, since each file
    // spans all the spaces.
    bool is_above_stored(std::string_view key) {
        const Space space = space_of(key);
        auto ceiling = ceilings.find(space);
        if (ceiling == ceilings.end()) ceiling = ceilings.emplace(space, highest_stored(space)).first;
        return key > ceiling->second;
    }

    void raise_ceiling(std::string_view key) {
        const auto ceiling = ceilings.find(space_of(key));
        if (ceiling != ceilings.end() && key > ceiling->second) ceiling->second = key;
    }

    void write_out(std::string_view prefix) {
        // Most keys differ within these bytes, so sorting seldom has to follow a pointer.
        using Head = std::array<std::uint64_t, 3>;
        std::vector<std::pair<Head, const Cache::Entry*>> unwritten;
        for (Cache::Entry& each : cache.entries()) {
            Shelf::Slot& slot = each.value;
            if (!slot.is_unwritten || !each.key.starts_with(prefix)) continue;
            slot.is_unwritten = false;
            if (slot.value.empty() && !slot.is_stored) continue;
            slot.is_stored = !slot.value.empty();
            Head head{};
            std::memcpy(head.data(), each.key.data(), std::min(each.key.size(), sizeof head));
            for (std::uint64_t& word : head) word = std::byteswap(word);
            unwritten.emplace_back(head, &each);
        }
        if (unwritten.empty()) return;
        std::ranges::sort(unwritten, [](const auto& one, const auto& other) {
            for (std::size_t word = 0; word < one.first.size(); ++word) {
                if (one.first[word] != other.first[word]) return one.first[word] < other.first[word];
            }
            return one.second->key < other.second->key;
        });
        const std::string path = folder / "incoming.sst";
        rocksdb::SstFileWriter file{{}, options, nullptr, false};
        expect(file.Open(path));
        for (const auto& each : unwritten) {
            const std::string& value = each.second->value.value;
            expect(value.empty() ? file.Delete(each.second->key) : file.Put(each.second->key, value));
            raise_ceiling(each.second->key);
        }
        expect(file.Finish());
        rocksdb::IngestExternalFileOptions moving;
        moving.move_files = true;
        expect(database->IngestExternalFile({path}, moving));
    }

    // Keeps some of what is used often, and the newest eighth, whose use is still to come.
    void make_room() {
        write_out({});
        std::size_t newer_bytes = std::exchange(cache_bytes, 0);
        cache.keep_if([&](Cache::Entry& each) {
            const bool is_recent = newer_bytes <= cache_limit / 8;
            newer_bytes -= std::min(newer_bytes, cost(each));
            const bool is_hot = each.value.uses >= 3 && cache_bytes <= cache_limit / 2;
            if (!is_recent && !is_hot) return false;
            each.value.uses /= 2;
            cache_bytes += cost(each);
            return true;
        });
        for (auto& each : figures) each.second.is_all_cached = each.second.has_unwritten = false;
    }

    void erase(Space first, std::size_t count) {
        const auto begin = figures.lower_bound(first);
        const auto end = figures.lower_bound(Space{static_cast<std::uint32_t>(std::to_underlying(first) + count)});
        if (std::none_of(begin, end,
                         [](const auto& each) { return each.second.bytes > 0 || each.second.has_unwritten; }))
            return;
        const std::string from = prefix_of(first);
        const std::string to = prefix_of(first, count);
        for (Cache::Entry& each : cache.entries()) {
            if (each.key < from || each.key >= to) continue;
            const std::size_t before = cost(each);
            const Shelf::Slot gone = std::exchange(each.value, {});  // Assigning would keep its room.
            cache_bytes -= std::min(cache_bytes, before - cost(each));
        }
        rocksdb::WriteOptions unlogged;
        unlogged.disableWAL = true;
        expect(database->DeleteRange(unlogged, database->DefaultColumnFamily(), from, to));
    }

    void read_head() {
        std::string head;
        const rocksdb::Status status = database->Get({}, prefix_of({}), &head);
        if (status.IsNotFound()) return;
        expect(status);
        Decoder in{head};
        in.expect_version(store_format, "the state of the views");
        next_space = in.number<std::uint32_t>();
        for (std::size_t left = in.count(); left > 0; --left) {
            Shelf::Figures& its = figures[in.number<Space>()];
            its = {in.number<std::int64_t>(), in.number<std::int64_t>(), in.number()};
            its.is_all_cached = its.bytes == 0;
        }
        summary = in.string();
    }
};

CachedStore::CachedStore(fs::path folder, std::size_t memory_bytes) : parts_(std::make_unique<Parts>()) {
    Parts& parts = *parts_;
    parts.folder = std::move(folder);
    parts.cache_limit = memory_bytes / 4 * 3;
    parts.options = options_for_ingestion(memory_bytes / 4);
    make_private_directories(parts.folder);
    for (const std::string& name : real_file_system().list(parts.folder)) {
        if (!name.starts_with(saved_prefix)) continue;
        parts.saves = std::max(parts.saves, parse_number<std::uint64_t>(name.substr(saved_prefix.size())).value_or(0));
    }
    parts.remove_all_but(parts.saved(), {});
    if (parts.saves > 0) copy_checkpoint(parts.saved(), parts.folder / "live");
    parts.expect(rocksdb::DB::Open(parts.options, parts.folder / "live", &parts.database));
    parts.read_head();
}

CachedStore::~CachedStore() {
    parts_->database.reset();
    std::error_code ignored;
    fs::remove_all(parts_->folder / "live", ignored);
}

const std::string& CachedStore::summary() const { return parts_->summary; }

void CachedStore::save(std::string_view summary) {
    Parts& parts = *parts_;
    Buffer head;
    Encoder out{head};
    out.number(store_format);
    out.number(parts.next_space);
    out.number(parts.figures.size());
    for (auto& [space, figures] : parts.figures) {
        out.number(space);
        out.number(figures.bytes);
        out.number(figures.rows);
        out.number(figures.counter);
        figures.has_unwritten = false;
    }
    out.string(summary);
    parts.cache.find_or_add(prefix_of({})).first.value = {std::string(head.view()), true, true};
    parts.write_out({});

    rocksdb::Checkpoint* made = nullptr;
    parts.expect(rocksdb::Checkpoint::Create(parts.database.get(), &made));
    const std::unique_ptr<rocksdb::Checkpoint> checkpoint{made};
    ++parts.saves;
    parts.expect(checkpoint->CreateCheckpoint(parts.saved()));
    real_file_system().sync_directory(parts.folder);
    parts.remove_all_but(parts.saved(), parts.folder / "live");
    parts.summary = summary;
}

void CachedStore::copy_to(const fs::path& folder) const { copy_checkpoint(parts_->saved(), folder); }

void CachedStore::adopt(const fs::path& copy, const fs::path& folder) {
    remove_folder(folder);
    make_private_directories(folder);
    std::error_code failure;
    fs::rename(copy, folder / fmt::format("{}1", saved_prefix), failure);
    if (failure) throw file_error("move", copy, failure.value());
}

Space CachedStore::allocate(std::size_t count) {
    const Space first{parts_->next_space};
    for (; count > 0; --count) parts_->figures[Space{parts_->next_space++}].is_all_cached = true;
    return first;
}

void CachedStore::release(Space first, std::size_t count) {
    parts_->erase(first, count);
    for (std::uint32_t i = 0; i < count; ++i) {
        const Space space{std::to_underlying(first) + i};
        parts_->figures.erase(space);
        parts_->ceilings.erase(space);
    }
}

Shelf::Shelf(CachedStore& store, Space space, std::size_t index)
    : store_(store.parts_.get()),
      space_(Space{static_cast<std::uint32_t>(std::to_underlying(space) + index)}),
      figures_(&store_->figures.at(space_)) {}

Shelf::Slot& Shelf::fetch(std::string_view key, bool may_be_stored) {
    CachedStore::Parts& store = *store_;
    if (store.cache_bytes > store.cache_limit) store.make_room();
    store.full_key.resize_and_overwrite(space_bytes + key.size(), [&](char* bytes, std::size_t /*room*/) {
        const std::uint32_t prefix = std::byteswap(std::to_underlying(space_));
        std::memcpy(bytes, &prefix, space_bytes);
        std::ranges::copy(key, bytes + space_bytes);
        return space_bytes + key.size();
    });
    const auto [found, is_new] = store.cache.find_or_add(store.full_key);
    Slot& slot = found.value;
    if (slot.uses < UINT8_MAX) ++slot.uses;
    if (!is_new) return slot;
    if (may_be_stored && !figures_->is_all_cached && figures_->bytes > 0 && !store.is_above_stored(store.full_key)) {
        const rocksdb::Status status = store.database->Get({}, store.full_key, &slot.value);
        if (!status.IsNotFound()) store.expect(status);
        slot.is_stored = status.ok();
    }
    store.cache_bytes += CachedStore::Parts::cost(found);
    return slot;
}

void Shelf::note_change(Slot& slot, std::size_t key_size, std::size_t old_size, std::size_t old_capacity) {
    const auto held = [&](std::size_t size) { return static_cast<std::int64_t>(size > 0 ? key_size + size : 0); };
    slot.is_unwritten = figures_->has_unwritten = true;
    figures_->bytes += held(slot.value.size()) - held(old_size);
    store_->cache_bytes += slot.value.capacity() - old_capacity;
}

void Shelf::scan(const std::function<void(std::string_view key, std::string_view value)>& visit) {
    if (figures_->bytes == 0) return;
    const std::string prefix = prefix_of(space_);
    if (std::exchange(figures_->has_unwritten, false)) store_->write_out(prefix);
    rocksdb::ReadOptions once;
    once.fill_cache = false;
    const std::unique_ptr<rocksdb::Iterator> each{store_->database->NewIterator(once)};
    for (each->Seek(prefix); each->Valid() && each->key().starts_with(prefix); each->Next())
        visit(each->key().ToStringView().substr(space_bytes), each->value().ToStringView());
    store_->expect(each->status());
}

void Shelf::clear() {
    store_->erase(space_, 1);
    *figures_ = {.is_all_cached = true};
}

}  // namespace tailrace
