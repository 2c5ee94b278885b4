#include "state/row_store.h"

#include <rocksdb/db.h>

#include <map>

#include "property.h"

namespace tailrace {
namespace {

using Model = std::map<std::string, std::string>;

const std::vector<std::string> prefixes{"aaaaaaaa", "bbbbbbb\xFF", "cccccccc"};
constexpr int keys_per_prefix = 6;

Model contents(const RowStore& store) {
    Model found;
    for (const std::string& prefix : prefixes) {
        for (int key = 0; key < keys_per_prefix; ++key) {
            if (std::string value; store.get(prefix + std::to_string(key), value))
                found[prefix + std::to_string(key)] = value;
        }
    }
    return found;
}

TEST(RowStore, ShowsEveryWriteAndStoresOnlySettledEntries) {
    EXPECT_TRUE(holds([] {
        const ScratchDirectory folder;
        // From a spill at each write to none.
        const auto memory = static_cast<std::size_t>(*between(0, 1500));
        std::optional<RowStore> store{std::in_place, folder.path(), memory};
        Model written;
        Model ended;
        Model settled;
        std::string summary;
        const auto settle = [&] {
            store->settle(summary += "s", prefixes);
            settled = ended;
        };
        for (int step = 0; step < 60; ++step) {
            const std::string key = *rc::gen::elementOf(prefixes) + std::to_string(*between(0, keys_per_prefix));
            if (const std::int64_t choice = *between(0, 100); choice < 50) {
                store->put(key,
                           written[key] = std::string(static_cast<std::size_t>(step % 3), static_cast<char>(step)));
            } else if (choice < 70) {
                store->erase(key);
                written.erase(key);
            } else if (choice < 88) {
                store->end_entry();
                ended = written;
                if (store->must_settle()) settle();
            } else if (choice < 99) {
                settle();
            } else {
                store.reset();
                store.emplace(folder.path(), memory);
                written = ended = settled;
                RC_ASSERT(store->summary() == summary);
            }
            RC_ASSERT(contents(*store) == written);
        }
    }));
}

TEST(RowStore, ReadsInKeyOrderSeeGapsAndLaterWrites) {
    const ScratchDirectory folder;
    RowStore store{folder.path()};
    const auto key = [](int number) { return prefixes[0] + static_cast<char>(number); };
    const auto settle = [&] {
        store.end_entry();
        store.settle("summary", prefixes);
    };
    for (int number = 0; number < 100; ++number) {
        if (number % 30 != 20) store.put(key(number), "old");
    }
    settle();
    for (int number = 0; number < 100; ++number) {
        if (number == 70) {
            store.put(key(71), "new");
            settle();
        }
        const std::string stored = number == 71 ? "new" : "old";
        std::string value;
        ASSERT_EQ(store.get(key(number), value), number % 30 != 20) << number;
        EXPECT_EQ(value, number % 30 == 20 ? "" : stored);
    }
}

TEST(RowStore, DropsTheKeysOfOtherPrefixes) {
    const ScratchDirectory folder;
    RowStore store{folder.path()};
    for (const std::string& prefix : prefixes) store.put(prefix + "1", "kept");
    store.end_entry();
    store.settle("summary", {prefixes[1]});

    EXPECT_EQ(contents(store), (Model{{prefixes[1] + "1", "kept"}}));
    EXPECT_EQ(store.summary(), "summary");
}

TEST(RowStore, OpensAStoreThatHasItsSummaryAmongItsRows) {
    const ScratchDirectory folder;
    {
        rocksdb::Options options;
        options.create_if_missing = true;
        std::unique_ptr<rocksdb::DB> database;
        ASSERT_TRUE(rocksdb::DB::Open(options, folder.path().string(), &database).ok());
        ASSERT_TRUE(database->Put({}, prefixes[0] + "1", "kept").ok());
        ASSERT_TRUE(database->Put({}, std::string{"\0 summary", 9}, "old").ok());
    }
    {
        RowStore store{folder.path()};
        EXPECT_EQ(store.summary(), "old");
        store.settle("new", prefixes);
    }
    const RowStore store{folder.path()};

    EXPECT_EQ(store.summary(), "new");
    EXPECT_EQ(contents(store), (Model{{prefixes[0] + "1", "kept"}}));
}

}  // namespace
}  // namespace tailrace
