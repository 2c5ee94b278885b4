#include "connectors/dynamodb/lender.h"

#include <gtest/gtest.h>

#include "common.h"
#include "connectors/dynamodb/layout.h"
#include "log/common_files.h"
#include "pipeline/recorder.h"

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

// The test plays the reader, through a real log.
class DynamoLender : public testing::Test {
protected:
    DynamoLender() {
        lender_.post(Clock::time_point::min());
        while (!loan_) {
            report({});
            arrivals_.wait(10ms);
            lender_.collect(1);
            loan_ = lender_.lend(table(), "shard", "40");
        }
        lender_.post(Clock::time_point::min());
    }

    [[nodiscard]] Orders::Table table() const {
        const TableSchema schema{.columns = columns_for({.name = "orders", .key = {{"id", "N"}}}, address_)};
        return {std::make_shared<const TableSchema>(schema), "stream"};
    }
    [[nodiscard]] Orders orders() const { return decode_orders(common::read_notice(link_.orders).value_or("")); }
    [[nodiscard]] LentPage page(const char* after, const char* sequence) const {
        return {orders().shards.begin()->first, after, sequence};
    }

    void report(std::vector<LentPage> pages, std::uint64_t start = 1, std::uint64_t sessions_ago = 0) {
        recorder_.append_alone(
            mark::Message{{}, encode_report({orders().session - sessions_ago, start, std::move(pages)})});
        recorder_.drain();
    }

    // The last sequence number of each page that came first.
    std::vector<std::string> taken_before_recall() {
        for (; !loan_->is_recalled; arrivals_.wait(10ms)) lender_.collect(1);
        std::vector<std::string> taken;
        taken.reserve(loan_->pages.size());
        for (const LentPage& each : loan_->pages) taken.push_back(each.sequence);
        return taken;
    }

private:
    const ScratchDirectory folder_;
    const ReaderLink link_{"reader", folder_.path() / "orders", folder_.path() / "log"};
    const std::unique_ptr<Log> log_ = common::open_log(link_.log);
    SharedProgress progress_;
    Recorder recorder_{*log_, progress_};
    const Address address_{"dynamodb://eu-west-1"};
    Arrivals arrivals_{1};
    Lender lender_{address_, {.readers = {link_}}, arrivals_};
    std::shared_ptr<Loan> loan_;
};

using Taken = std::vector<std::string>;

TEST_F(DynamoLender, NothingIsTakenAfterALostPage) {
    report({page("40", "55"), page("70", "90"), page("55", "70")});
    EXPECT_EQ(taken_before_recall(), Taken{"55"});
}

TEST_F(DynamoLender, NoPageIsTakenTwice) {
    report({page("40", "55"), page("40", "60")});
    EXPECT_EQ(taken_before_recall(), Taken{"55"});
}

TEST_F(DynamoLender, AShardDoesNotEndAfterALostPage) {
    LentPage last = page("55", "55");
    last.ends_shard = true;
    report({last});
    EXPECT_EQ(taken_before_recall(), Taken{});
}

TEST_F(DynamoLender, ARowOfAnotherShapeIsNotTaken) {
    LentPage narrow = page("40", "55");
    narrow.changes.push_back({.row = {"1"}});
    report({narrow});
    EXPECT_EQ(taken_before_recall(), Taken{});
}

TEST_F(DynamoLender, PagesForAnEarlierSessionAreIgnoredAndARestartEndsTheLoan) {
    report({page("40", "50")}, 1, 1);
    report({page("40", "55")});
    report({page("55", "70")}, 2);
    EXPECT_EQ(taken_before_recall(), Taken{"55"});
}

TEST(DynamoLoanFormat, AChangeComesThroughWhole) {
    const ItemChange sent{Op::update,          "12", ServerTime{1234s}, true, false, {"1", std::nullopt, ""},
                          Texts{"1", "2", "3"}};
    const Clock::time_point before_boot{-5s};
    const std::string bytes = encode_report({1, 2, {{Ticket{3}, "", "12", true, before_boot, 4s, {sent}}}});
    const LentPage page = decode_report(bytes).pages.at(0);
    const auto members = [](const ItemChange& its) {
        return std::tie(its.op, its.sequence, its.time, its.has_expired, its.has_only_key, its.row, its.before);
    };
    EXPECT_TRUE(members(page.changes.at(0)) == members(sent));
    EXPECT_TRUE(page.read_to == before_boot && page.lag == 4s && page.ends_shard);
    for (std::size_t size = 0; size < bytes.size(); ++size)
        EXPECT_TRUE(error_from([&] { decode_report(bytes.substr(0, size)); })) << size;
}

TEST(DynamoLoanFormat, SettingsThatMakeOtherRowsHaveAnotherDigest) {
    const Address plain{"dynamodb://eu-west-1"};
    const auto masked = [](const char* key) {
        return Concealment{.masked = {{ColumnPattern::parse_list("orders.card").at(0), {Mask::Kind::hash, key}}}};
    };
    const std::set digests{digest_of_settings(plain, {}),
                           digest_of_settings(plain, masked("one")),
                           digest_of_settings(plain, masked("other")),
                           digest_of_settings(plain, {.excluded = ColumnPattern::parse_list("orders.card")}),
                           digest_of_settings(Address{"dynamodb://eu-west-1?item=typed"}, {}),
                           digest_of_settings(Address{"dynamodb://eu-west-1?promote.json=orders.card"}, {})};
    EXPECT_EQ(digests.size(), 6U);
}

}  // namespace
}  // namespace tailrace::dynamodb
