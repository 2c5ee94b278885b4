#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <vector>

namespace tailrace {

// Writes that wait in memory, in the order in which they were made. Inserts are never looked up, so a write is indexed
// only when a lookup follows it.
class PendingWrites {
public:
    struct Write {
        std::string_view key;
        std::optional<std::string_view> value;  // None erases.
    };

    void add(Write write) {
        bytes_ += bytes_per_write + write.key.size() + write.value.value_or("").size();
        writes_.push_back({keep(write.key), write.value ? std::optional{keep(*write.value)} : std::nullopt});
    }

    // The last write of that key, or null.
    const Write* find(std::string_view key) {
        for (; indexed_ < writes_.size(); ++indexed_) index_.insert_or_assign(writes_[indexed_].key, indexed_);
        const auto found = index_.find(key);
        return found != index_.end() ? &writes_[found->second] : nullptr;
    }

    // Leaves the last write of each key, in the order of the keys.
    void reduce() {
        if (!std::ranges::is_sorted(writes_, {}, &Write::key)) std::ranges::stable_sort(writes_, {}, &Write::key);
        const auto replaced = std::ranges::unique(std::views::reverse(writes_), {}, &Write::key);
        writes_.erase(writes_.begin(), replaced.begin().base());
        index_.clear();
        indexed_ = 0;
    }

    [[nodiscard]] std::span<const Write> all() const { return writes_; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

private:
    static constexpr std::size_t bytes_per_write = 96;

    std::string_view keep(std::string_view bytes) {
        char* const copy = static_cast<char*>(room_.allocate(bytes.size() + 1, 1));
        std::ranges::copy(bytes, copy);
        return {copy, bytes.size()};
    }

    std::pmr::monotonic_buffer_resource room_;
    std::vector<Write> writes_;
    absl::flat_hash_map<std::string_view, std::size_t> index_;
    std::size_t indexed_ = 0;
    std::size_t bytes_ = 0;
};

}  // namespace tailrace
