// file := format count (key value)* [holder]
// Only a cluster's record has a holder. The file beside it, on a worker's disk, names the last one that ran there.
#include "events/local_ledger.h"

#include "base/encoding.h"
#include "base/file.h"
#include "base/random.h"
#include "log/common_files.h"

namespace tailrace::events {
namespace {

constexpr std::uint64_t ledger_file_format = 1;

struct StoredLedger {
    Ledger ledger;
    std::string holder;
};

StoredLedger decode_ledger(const common::Contents& bytes, const std::filesystem::path& file) {
    StoredLedger stored;
    if (!bytes) return stored;
    Decoder in{*bytes};
    in.expect_version(ledger_file_format, file.string());
    for (auto left = in.count(); left > 0; --left) {
        const std::string key = in.string();
        stored.ledger[key] = in.string();
    }
    if (in.remaining() > 0) stored.holder = in.string();
    return stored;
}

std::string encode_ledger(const Ledger& ledger, const std::string& holder) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(ledger_file_format);
    out.number(ledger.size());
    for (const auto& [key, value] : ledger) {
        out.string(key);
        out.string(value);
    }
    if (!holder.empty()) out.string(holder);
    return std::string{bytes.view()};
}

std::filesystem::path holder_file(const std::filesystem::path& ledger) { return ledger.string() + ".holder"; }

void forget_what_was_sent(const std::filesystem::path& ledger) {
    for (const auto& file : {unanswered_file(ledger), receipts_file(ledger)}) real_file_system().remove(file);
}

}  // namespace

Ledger TargetWithLocalLedger::read_ledger(const Feed& feed, const std::stop_token& /*stop*/) {
    const std::filesystem::path file = ledger_file(feed);
    common::catch_up(file);
    return decode_ledger(common::read(file), file).ledger;
}

void TargetWithLocalLedger::remove_ledger(const Feed& feed) {
    forget_what_was_sent(ledger_file(feed));
    common::write(ledger_file(feed), std::nullopt);
}

Ledger read_ledger_file(const std::filesystem::path& file) { return decode_ledger(read_whole_file(file), file).ledger; }

void write_ledger_file(const std::filesystem::path& file, const Ledger& ledger) {
    replace_file_durably(file, encode_ledger(ledger, {}));
}

LocalLedger::LocalLedger(std::filesystem::path file) : file_(std::move(file)) {
    if (!common::is_shared(file_)) {
        ledger_ = read_ledger_file(file_);
        return;
    }
    holder_ = random_hex(16);
    StoredLedger found;
    common::edit(file_, {}, [&](common::Contents& stored) {
        found = decode_ledger(stored, file_);
        stored = encode_ledger(found.ledger, holder_);
    });
    make_private_directories(file_.parent_path());
    if (found.holder != read_whole_file(holder_file(file_)).value_or("")) forget_what_was_sent(file_);
    replace_file_durably(holder_file(file_), holder_);
    ledger_ = std::move(found.ledger);
}

void LocalLedger::edit(const LedgerEdits& edits) {
    for (const auto& [key, value] : edits) {
        if (value) ledger_[key] = *value;
        if (!value) ledger_.erase(key);
    }
    if (holder_.empty()) {
        write_ledger_file(file_, ledger_);
        return;
    }
    common::edit(file_, {}, [&](common::Contents& stored) {
        check_holder(stored);
        stored = encode_ledger(ledger_, holder_);
    });
}

void LocalLedger::check_held() const {
    if (!holder_.empty()) check_holder(common::read(file_));
}

void LocalLedger::check_holder(const std::optional<std::string>& stored) const {
    if (decode_ledger(stored, file_).holder != holder_)
        throw Error{ErrorKind::passing, "another worker has taken this sink over, or it was dropped"};
}

Problems refuse_other_formats(const Options& options, std::string_view target) {
    if (options.key.kind == Conversion::Kind::json && options.value.kind == Conversion::Kind::json) return {};
    return {{std::string(target) + " takes only JSON", "Set format to json or json-with-schemas."}};
}

}  // namespace tailrace::events
