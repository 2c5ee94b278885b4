#include <arrow/array/array_base.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <gtest/gtest.h>

#include "change/arrow_support.h"
#include "common.h"
#include "log/fake_disk.h"
#include "topics/group.h"
#include "topics/key_window.h"
#include "topics/published_frame.h"
#include "topics/registry.h"

namespace tailrace {
namespace {

Rows rows_of(const arrow::FieldVector& fields, std::string_view json) {
    const auto structs = must(arrow::json::ArrayFromJSONString(arrow::struct_(fields), json));
    return must(arrow::RecordBatch::FromStructArray(structs));
}

Rows one_number() { return rows_of({arrow::field("n", arrow::int8())}, "[[1]]"); }

Buffer frame_of(const Rows& rows, std::string_view key = {}) {
    std::deque<PublishedFrame> frames;
    check(!PublishedFrameEncoder{rows->schema()}.encode_some(rows, key, frames), "the rows take several frames");
    return std::move(frames.front().bytes);
}

Rows decoded(std::string_view bytes, const RowSchema& schema) {
    const auto copy = std::make_shared<std::string>(bytes);
    return PublishedFrameDecoder{schema}.decode({.bytes = {copy, copy->data()}, .size = copy->size()});
}

TEST(PublishedFrame, EverySliceComesBack) {
    const arrow::FieldVector flat{arrow::field("b", arrow::boolean()), arrow::field("s", arrow::utf8())};
    const arrow::FieldVector nested{arrow::field("l", arrow::list(arrow::utf8_view()))};
    for (const Rows& whole : {rows_of(flat, R"([[true, "a"], [null, ""], [false, null], [true, "bc"]])"),
                              rows_of(nested, R"([[["longer than twelve bytes"]], [null], [[]], [[null, "a"]]])")}) {
        for (std::int64_t start = 0; start <= 4; ++start) {
            for (std::int64_t length = 0; start + length <= 4; ++length) {
                const Rows rows = whole->Slice(start, length);
                const Rows back = decoded(frame_of(rows).view(), rows->schema());
                ASSERT_TRUE(back->ValidateFull().ok() && back->Equals(*rows)) << rows->ToString();
            }
        }
    }
}

TEST(PublishedFrame, ANewerVersionIsRefused) {
    Buffer bytes = frame_of(one_number());
    *bytes.data() = 2;
    EXPECT_TRUE(refuses([&] { decoded(bytes.view(), one_number()->schema()); }, ErrorKind::needs_person, "newer"));
}

TEST(TopicDefinition, AnyDamagedByteIsNoticed) {
    const std::string bytes = encode_definition({"id", one_number()->schema(), 1, {.bytes = 0}});
    EXPECT_EQ(decode_definition(bytes, "file").retention.bytes, 0U);
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        std::string damaged = bytes;
        damaged[i] ^= 1;
        EXPECT_TRUE(refuses([&] { decode_definition(damaged, "file"); }, ErrorKind::needs_person, "file")) << i;
    }
}

TEST(KeyWindow, RemembersTheLatestKeysAcrossRestartPoints) {
    FakeDisk disk;
    const std::unique_ptr<Log> log = open_local_log("/log", {}, disk);
    const std::unique_ptr<LogWriter> writer = log->open_writer();
    KeyWindow keys;
    keys.catch_up(*log, Offset{});
    for (std::uint64_t i = 0; i < remembered_keys; ++i) {
        writer->append("", true, {});
        keys.published(Offset{i}, std::to_string(i));
    }
    writer->add_restart_point(keys.restart_state());
    writer->append(frame_of(one_number(), "last").view(), true, {});
    writer->sync();

    KeyWindow other;
    other.catch_up(*log, Offset{remembered_keys});
    EXPECT_EQ(other.find("0"), std::nullopt);
    EXPECT_EQ(other.find("1"), Offset{1});
    EXPECT_EQ(other.find("last"), Offset{remembered_keys});
}

TEST(Group, APowerCutKeepsTheLastCommitOrTheOneUnderWay) {
    const auto at = [](std::uint64_t offset) { return Cursor{LogId{"log"}, Epoch{7}, Offset{offset}}; };
    const auto resume = [&](const std::optional<Cursor>& stored) { return stored.value_or(at(0)); };
    for (std::uint64_t seed = 0; seed < 300; ++seed) {
        FakeDisk disk{seed};
        make_private_directories("/groups", disk);
        auto operations_left = static_cast<std::int64_t>(seed % 20);
        disk.fault = [&](FakeDisk::Operation, const std::filesystem::path&) {
            return operations_left-- > 0 ? 0 : EINTR;
        };
        std::uint64_t committed = 0;
        ASSERT_TRUE(error_from([&] {
            Group group{"/groups", "g", resume, {}, disk};
            for (;; ++committed) group.commit(at(committed + 1), {});
        }));
        disk.fault = nullptr;
        disk.lose_power();
        const Cursor found = Group{"/groups", "g", resume, {}, disk}.cursor();
        ASSERT_TRUE(found == at(committed) || found == at(committed + 1)) << "seed " << seed;
    }
}

TEST(TopicRegistry, HoldsFewFilesOpenHoweverManyTopicsAreUsed) {
    const ScratchDirectory scratch;
    TopicRegistry registry{scratch.path()};
    for (int i = 0; i < 150; ++i) {
        registry.define(std::to_string(i), one_number()->schema(), {}, {});
        ASSERT_NE(registry.find(std::to_string(i)), nullptr);
    }
    EXPECT_LT(real_file_system().list("/proc/self/fd").size(), 150U);
}

}  // namespace
}  // namespace tailrace
