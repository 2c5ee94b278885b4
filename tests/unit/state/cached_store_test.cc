#include "state/cached_store.h"

#include <map>
#include <random>

#include "common.h"
#include "state/bags.h"

namespace tailrace {
namespace {

constexpr std::size_t tiny_memory = 64 << 10;

TEST(CachedStore, IsFoundAsItWasSavedWhateverItHasWrittenOutSince) {
    using Model = std::map<std::string, std::string>;
    const ScratchDirectory scratch;
    std::mt19937_64 random{test_seed()};
    Model saved;
    Space space{};
    for (int opening = 0; opening < 4; ++opening) {
        CachedStore store{scratch.path(), tiny_memory};
        ASSERT_EQ(store.summary(), opening == 0 ? "" : std::to_string(opening - 1));
        if (opening == 0) space = store.allocate(2);
        Shelf shelf{store, space};
        Shelf neighbour{store, space, 1};
        Model model = saved;
        for (int step = 0; step < 2400; ++step) {
            const std::string key = std::to_string(random() % 900);
            ASSERT_EQ(shelf.get(key), model[key]);
            shelf.put(key, model[key] = random() % 4 == 0 ? "" : std::to_string(step));
            if (step % 100 == 0) neighbour.put(key, "other");
            if (step == 300 && opening == 2) {
                shelf.clear();
                model.clear();
            }
            if (step != 1200) continue;
            store.save(std::to_string(opening));
            saved = model;
        }
        std::erase_if(model, [](const auto& each) { return each.second.empty(); });
        Model scanned;
        std::int64_t bytes = 0;
        shelf.scan([&](std::string_view key, std::string_view value) {
            scanned.emplace(key, value);
            bytes += std::ssize(key) + std::ssize(value);
        });
        EXPECT_EQ(scanned, model);
        EXPECT_EQ(shelf.seen().bytes, bytes);
    }
}

TEST(CachedStore, FindsEachKeyNearTheTopOfAShelfWhoseKeysGrow) {
    const ScratchDirectory scratch;
    std::mt19937_64 random{test_seed()};
    // The top byte passes 127, where a signed comparison would go wrong.
    const auto key_of = [](std::uint64_t number) {
        return std::string{static_cast<char>(number / 24), static_cast<char>(number % 24)};
    };
    std::map<std::uint64_t, std::string> model;
    std::uint64_t top = 0;
    Space space{};
    for (int opening = 0; opening < 3; ++opening) {
        CachedStore store{scratch.path(), tiny_memory};
        if (opening == 0) space = store.allocate(3);
        Shelf below{store, space};
        Shelf shelf{store, space, 1};
        Shelf above{store, space, 2};
        const auto expect_the_top = [&] {
            for (std::uint64_t number = top + 1; number > 0 && number + 600 > top; --number)
                ASSERT_EQ(shelf.get(key_of(number)), model[number]) << number;
        };
        expect_the_top();
        for (int step = 0; step < 2000; ++step) {
            const std::uint64_t number = ++top;
            shelf.put(key_of(number), model[number] = std::to_string(step));
            const std::uint64_t recent = top - (random() % std::min<std::uint64_t>(top, 500));
            if (step % 3 == 0) shelf.put(key_of(recent), model[recent] = "");
            if (step % 100 == 0) (step % 200 == 0 ? below : above).put(step % 400 == 0 ? "\xff\xff" : "", "other");
            if (step % 250 == 0) expect_the_top();
        }
        store.save("");
    }
}

TEST(Bags, KeepTheirOrderThroughSplitsAndLeaveNothingBehind) {
    using Bag = std::map<std::string, std::int64_t>;
    const ScratchDirectory scratch;
    std::mt19937_64 random{test_seed()};
    CachedStore store{scratch.path(), 4 * tiny_memory};
    Shelf shelf{store, store.allocate(1)};
    Bags bags{shelf, 48};
    std::map<std::string, Bag> model;
    const auto from = [&](const std::string& key, const std::string& least) {
        std::vector<Bag::value_type> members;
        bags.visit(key, least, [&](std::string_view member, Bags::Tally tally) {
            members.emplace_back(member, tally.count);
            return true;
        });
        return members;
    };
    for (int step = 0; step < 6000; ++step) {
        const std::string key(random() % 3, 'k');
        Bag& bag = model[key];
        std::string member = std::to_string(random() % 500) + std::string(random() % 40 == 0 ? 100 : 0, 'x');
        const auto near = bag.lower_bound(step % 2 == 0 ? member : "");
        const bool removes = near != bag.end() && random() % 10 < (step / 1500 % 2 == 0 ? 2U : 8U);
        if (removes) member = near->first;
        ASSERT_EQ(bags.add(key, member, {removes ? -1 : 1}).count, bag[member]);
        bag[member] += removes ? -1 : 1;
        if (bag[member] == 0) bag.erase(member);
        ASSERT_EQ(bags.first(key), bag.empty() ? std::nullopt : std::optional{bag.begin()->first});
        if (step % 50 == 0) {
            ASSERT_EQ(from(key, member), std::vector<Bag::value_type>(bag.lower_bound(member), bag.end()));
        }
    }
    for (int member = 0; member < 300; ++member) {
        for (const char* key : {"", "k"}) bags.add(key, std::to_string(member), {1});
    }
    bags.visit("", {}, [&](std::string_view member, Bags::Tally tally) {
        return bags.add("", member, {-tally.count}).count > 0;
    });
    bags.clear("k");
    bags.clear("kk");
    EXPECT_EQ(shelf.seen().rows, 0);
    EXPECT_EQ(shelf.seen().bytes, 0);
}

}  // namespace
}  // namespace tailrace
