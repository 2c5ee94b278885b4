#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace tailrace {

// Names one set of keys in a CachedStore. Never used twice.
enum class Space : std::uint32_t {};

// Values by key, in RocksDB behind a write-back cache. Whatever is written after a save() is gone at the next opening,
// so a store is always found as it was at one moment, however much it had to write out since. Driven by one thread.
class CachedStore {
public:
    static constexpr std::size_t default_memory_bytes = std::size_t{256} << 20U;

    // Makes the folder if need be.
    explicit CachedStore(std::filesystem::path folder, std::size_t memory_bytes = default_memory_bytes);
    CachedStore(const CachedStore&) = delete;
    CachedStore& operator=(const CachedStore&) = delete;
    ~CachedStore();

    // As given to the last save(), or empty.
    [[nodiscard]] const std::string& summary() const;
    // Durable on return.
    void save(std::string_view summary);
    // Makes `folder`, which shares the files of the last save().
    void copy_to(const std::filesystem::path& folder) const;
    // Moves such a copy to where the next store in `folder` finds it, in place of all that is there.
    static void adopt(const std::filesystem::path& copy, const std::filesystem::path& folder);

    // The first of `count` in a row.
    Space allocate(std::size_t count);
    // No Shelf of these may be used again.
    void release(Space first, std::size_t count);

private:
    friend class Shelf;
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

// The keys of one space. An empty value is none. Every view that it gives is valid until the next call on its store.
class Shelf {
public:
    // Saved with the keys. `rows` and `counter` are the owner's to use.
    struct Figures {
        std::int64_t bytes = 0;
        std::int64_t rows = 0;
        std::uint64_t counter = 0;
        bool is_all_cached = false;
        bool has_unwritten = false;
    };

    // Has figures of zero, and must not be read or written.
    Shelf() = default;
    Shelf(CachedStore& store, Space space, std::size_t index = 0);

    std::string_view get(std::string_view key) { return fetch(key, true).value; }
    // `change` is given the value, must not call the store, and returns whether it changed anything.
    template <typename Change>
    void edit(std::string_view key, Change change) {
        alter(key, fetch(key, true), change);
    }
    void put(std::string_view key, std::string_view value) { alter(key, fetch(key, true), assigning(value)); }
    // For a key that is known to have no value, which saves looking for it.
    void add(std::string_view key, std::string_view value) { alter(key, fetch(key, false), assigning(value)); }

    // In the order of the keys, as they are at the call. `visit` may call the store.
    void scan(const std::function<void(std::string_view key, std::string_view value)>& visit);
    void clear();

    [[nodiscard]] Figures& figures() { return *figures_; }
    [[nodiscard]] Figures seen() const { return figures_ != nullptr ? *figures_ : Figures{}; }

private:
    friend class CachedStore;

    struct Slot {
        std::string value;
        bool is_stored = false;
        bool is_unwritten = false;
        std::uint8_t uses = 0;
    };

    struct Assigning {
        std::string_view value;
        bool operator()(std::string& held) const {
            held.assign(value);
            return true;
        }
    };
    static Assigning assigning(std::string_view value) { return {value}; }

    template <typename Change>
    void alter(std::string_view key, Slot& slot, Change change) {
        const std::size_t size = slot.value.size();
        const std::size_t capacity = slot.value.capacity();
        if (change(slot.value)) note_change(slot, key.size(), size, capacity);
    }
    Slot& fetch(std::string_view key, bool may_be_stored);
    void note_change(Slot& slot, std::size_t key_size, std::size_t old_size, std::size_t old_capacity);

    CachedStore::Parts* store_ = nullptr;
    Space space_{};
    Figures* figures_ = nullptr;
};

}  // namespace tailrace
