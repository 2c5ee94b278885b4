#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "change/batch.h"

namespace tailrace {

using Rows = std::map<std::int64_t, std::int64_t>;
using Tables = std::map<TableId, Rows>;

inline constexpr TableId accounts{1};  // Updated in place.
inline constexpr TableId orders{2};    // Rows come and go.
inline constexpr TableId journal{3};   // Only grows, so that no later change can hide one that was lost or repeated.

// A position counts the transactions before it.
inline Position position_at(std::size_t count) { return {std::to_string(count)}; }
inline std::size_t count_at(const Position& position) {
    return position.encoded.empty() ? 0 : std::stoul(position.encoded);
}

// All that a source database will ever do, and each state that it goes through.
class Script {
public:
    struct Step {
        enum class Kind : std::uint8_t { change, rewrite, add_column, drop_many_tables };

        TableId table{};
        Op op = Op::insert;
        std::int64_t key = 0;
        std::int64_t value = 0;
        std::size_t padding_bytes = 0;
        bool fills_frame = false;  // Claims a whole frame's bytes without having them.
        Kind kind = Kind::change;
    };

    static constexpr std::int64_t first_rows = 8;

    explicit Script(std::uint64_t seed) : random_(seed) {
        for (std::int64_t key = 0; key < first_rows; ++key) states_[0][accounts][key] = states_[0][orders][key] = 0;
        states_[0][journal] = {};
    }

    // Each touches every table, and some take several frames. `middle` goes inside the last.
    void add_transactions(int count, const std::vector<Step>& middle = {}) {
        for (int left = count; left > 0; --left) {
            const auto number = static_cast<std::int64_t>(size());
            const auto account = static_cast<std::int64_t>(random_() % first_rows);
            std::vector<Step> steps{{accounts, Op::update, account, number + 1}, {orders, Op::erase, number}};
            if (left == 1) steps.insert(steps.end(), middle.begin(), middle.end());
            steps.push_back({orders, Op::insert, number + first_rows, account});
            steps.push_back({journal, Op::insert, number, account});
            for (Step& step : steps) step.fills_frame = step.padding_bytes == 0 && random_() % 8 == 0;
            add(std::move(steps));
        }
    }

    [[nodiscard]] std::size_t size() const { return transactions_.size(); }
    [[nodiscard]] const std::vector<Step>& transaction(std::size_t index) const { return transactions_.at(index); }
    [[nodiscard]] const Tables& state_at(std::size_t count) const { return states_.at(count); }

private:
    void add(std::vector<Step> steps) {
        Tables state = states_.back();
        for (const Step& step : steps) {
            Rows& rows = state.at(step.table);
            if (step.kind == Step::Kind::rewrite) {
                for (auto& [key, value] : rows) value += 1000;
            } else if (step.kind == Step::Kind::change) {
                rows[step.key] = step.value;
                if (step.op == Op::erase) rows.erase(step.key);
            }
        }
        states_.push_back(std::move(state));
        transactions_.push_back(std::move(steps));
    }

    std::mt19937_64 random_;
    std::vector<std::vector<Step>> transactions_;
    std::vector<Tables> states_ = std::vector<Tables>(1);
};

}  // namespace tailrace
