#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "log/log.h"

namespace tailrace {

// The payloads of its frames.
using Entry = std::vector<std::string>;

inline Timestamp at_second(std::int64_t second) { return Timestamp{std::chrono::seconds{second}}; }

// Bytes that do not compress.
inline std::string noise(std::size_t size, std::uint64_t seed = 0) {
    std::string bytes(size + sizeof seed, '\0');
    for (char *word = bytes.data(), *end = word + size; word < end; word += sizeof seed) {
        seed = ((seed ^ (seed >> 29U)) * 6364136223846793005U) + 1442695040888963407U;
        std::memcpy(word, &seed, sizeof seed);
    }
    bytes.resize(size);
    return bytes;
}

inline void append(LogWriter& writer, const Entry& entry, Timestamp time = {}) {
    for (const std::string& payload : entry) writer.append(payload, &payload == &entry.back(), time);
}

inline void commit(LogWriter& writer, const Entry& entry, Timestamp time = {}) {
    append(writer, entry, time);
    writer.sync();
}

// Reads to the durable mark.
inline std::vector<Entry> drain(LogReader& reader) {
    std::vector<Entry> entries;
    Entry entry;
    while (const std::optional<StoredFrame> frame = reader.next()) {
        entry.emplace_back(frame->payload());
        if (frame->ends_entry) entries.push_back(std::exchange(entry, {}));
    }
    check(entry.empty(), "the durable mark is inside an entry");
    return entries;
}

inline std::vector<Entry> read_all(const Log& log) { return drain(*log.read_from(log.begin())); }

// Whether `work` throws an Error for a person, with a remedy, and with each of `phrases` in one text or the other.
inline testing::AssertionResult fails_saying(const std::function<void()>& work,
                                             std::initializer_list<std::string_view> phrases) {
    try {
        work();
    } catch (const Error& error) {
        const std::string text = error.message() + "\n" + error.remedy();
        if (error.kind() != ErrorKind::needs_person || error.remedy().empty()) {
            return testing::AssertionFailure() << "the wrong kind, or no remedy: " << text;
        }
        for (const std::string_view phrase : phrases) {
            if (!text.contains(phrase)) return testing::AssertionFailure() << "no '" << phrase << "' in: " << text;
        }
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tailrace
