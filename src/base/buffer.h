#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

namespace tailrace {

static_assert(std::endian::native == std::endian::little, "stored formats are little-endian");

// Growable bytes for hot loops: appends inline, and leaves new room uninitialised.
class Buffer {
public:
    Buffer() = default;
    Buffer(Buffer&& other) noexcept { *this = std::move(other); }
    Buffer& operator=(Buffer&& other) noexcept {
        bytes_ = std::move(other.bytes_);
        size_ = std::exchange(other.size_, 0);
        capacity_ = std::exchange(other.capacity_, 0);
        return *this;
    }

    // Room for `count` more bytes, valid until the next growth. Follow with end_at().
    char* room(std::size_t count) {
        if (capacity_ - size_ <= count) [[unlikely]] {
            grow(count);
        }
        return bytes_.get() + size_;
    }
    void end_at(const char* end) { size_ = static_cast<std::size_t>(end - bytes_.get()); }

    char* extend(std::size_t count) {
        char* start = room(count);
        size_ += count;
        return start;
    }
    void append(std::string_view bytes) { std::ranges::copy(bytes, extend(bytes.size())); }
    void append_zeros(std::size_t count) { std::memset(extend(count), 0, count); }
    template <typename T>
    void put(T value) {
        std::memcpy(extend(sizeof value), &value, sizeof value);
    }
    template <typename T>
    void put_big_endian(T value) {
        put(std::byteswap(value));
    }
    void clear() { size_ = 0; }

    [[nodiscard]] char* data() { return bytes_.get(); }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::string_view view() const { return {bytes_.get(), size_}; }

private:
    [[gnu::noinline]] void grow(std::size_t count) {
        capacity_ = std::max({size_ + count + 1, capacity_ * 2, std::size_t{64}});
        auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
        std::copy_n(bytes_.get(), size_, larger.get());
        bytes_ = std::move(larger);
    }

    std::unique_ptr<char[]> bytes_;
    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
};

// Reads a value from bytes that need not be aligned.
template <typename T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

}  // namespace tailrace
