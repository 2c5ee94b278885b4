// A copy is a manifest and its files, each an object named SERIAL-HASH in a folder named after the log. It counts once
// the record beside the store names the manifest, and that is a compare-and-set on the record that the copy built on.
//
// So copies form one chain, and each has only objects of the one before it, or of its own serial. Whoever has recorded
// copy 7 may therefore delete, however much later, every object up to serial 7 that copy 7 lacks. A former owner that
// thaws in the middle of an upload either loses the compare-and-set, or adds a link that is merely old.
//
// record   := format place serial manifest time log epoch offset era count (log offset)*
// manifest := format count (name object size)*
#include "pipeline/state_copy.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <set>

#include "base/encoding.h"
#include "base/file.h"
#include "base/report.h"
#include "base/text.h"
#include "log/common_files.h"
#include "log/commons.h"
#include "storage/store_address.h"

namespace tailrace {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::uint64_t state_copy_format = 1;
constexpr std::size_t serial_digits = 12;
constexpr std::size_t transfer_bytes = std::size_t{8} << 20U;
constexpr auto look_for_copy_period = 1s;
constexpr auto rest_after_failed_copy = 30s;
constexpr auto longest_copy_interval = 12h;
// Uploads that keep failing must not keep the log for ever.
constexpr auto longest_hold_for_copy = 24h;

fs::path beside(fs::path store, std::string_view ending) { return store += ending; }

void remove_tree(const fs::path& folder) {
    std::error_code failure;
    fs::remove_all(folder, failure);
    if (failure) throw file_error("remove", folder, failure.value());
}

struct CopyPlace {
    static CopyPlace parse(std::string_view text) {
        while (text.ends_with('\n')) text.remove_suffix(1);
        storage::Parameters parameters = storage::Parameters::cut_from(text);
        CopyPlace place{storage::StoreAddress{text, parameters}};
        if (const auto interval = parameters.take("interval")) place.interval = parse_duration(*interval, "interval");
        if (place.interval > longest_copy_interval)
            throw Error{ErrorKind::usage, "interval is out of range", "Give from 0s to 12h."};
        parameters.expect_no_more();
        return place;
    }

    static common::Contents setting_for(const fs::path& store) {
        const common::Contents text = common::read(store.parent_path().parent_path().parent_path() / "state-copy");
        return text && !text->empty() ? text : std::nullopt;
    }

    static std::optional<CopyPlace> of(const fs::path& store) { return setting_for(store).transform(&parse); }

    [[nodiscard]] std::string folder_of(const LogId& log) const { return address.root() + "/" + log.hex; }

    storage::StoreAddress address;
    std::chrono::seconds interval = 1min;
};

struct CopyRecord {
    static fs::path path_for(const fs::path& store) { return beside(store, "-copy"); }

    static CopyRecord decode(std::string_view bytes) {
        Decoder in{bytes};
        in.expect_version(state_copy_format, "its record");
        CopyRecord record{in.string(),
                          in.number(),
                          in.string(),
                          Timestamp{std::chrono::microseconds{in.number<std::int64_t>()}},
                          {{{in.string()}, in.number<Epoch>(), in.number<Offset>()}, in.string()}};
        for (std::size_t left = in.count(); left > 0; --left) {
            const std::string log = in.string();
            record.stamp.needs[log] = in.number<Offset>();
        }
        return record;
    }

    // Nothing unless it is of a copy in the present place.
    static std::optional<CopyRecord> of(const fs::path& store, const std::optional<CopyPlace>& place) {
        std::optional<CopyRecord> record = place ? common::read(path_for(store)).transform(&decode) : std::nullopt;
        return record && record->place == place->address.label() ? record : std::nullopt;
    }

    static bool replace(const fs::path& store, const common::Contents& before, const common::Contents& after) {
        bool was_unchanged = false;
        common::edit(path_for(store), beside(store, "-copy.lock"), [&](common::Contents& stored) {
            was_unchanged = stored == before;
            if (was_unchanged) stored = after;
        });
        return was_unchanged;
    }

    [[nodiscard]] std::string encode() const {
        Buffer bytes;
        Encoder out{bytes};
        out.number(state_copy_format);
        out.string(place);
        out.number(serial);
        out.string(manifest);
        out.number(time.time_since_epoch().count());
        out.string(stamp.cursor.log.hex);
        out.number(stamp.cursor.epoch);
        out.number(stamp.cursor.offset);
        out.string(stamp.era);
        out.number(stamp.needs.size());
        for (const auto& [log, offset] : stamp.needs) {
            out.string(log);
            out.number(offset);
        }
        return std::string(bytes.view());
    }

    std::string place;
    std::uint64_t serial = 0;
    std::string manifest;
    Timestamp time;
    StateStamp stamp;
};

struct CopiedFile {
    std::string name;
    std::string object;
    std::uint64_t size = 0;
};

std::string encode_manifest(const std::vector<CopiedFile>& files) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(state_copy_format);
    out.number(files.size());
    for (const CopiedFile& file : files) {
        out.string(file.name);
        out.string(file.object);
        out.number(file.size);
    }
    return std::string(bytes.view());
}

std::vector<CopiedFile> decode_manifest(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(state_copy_format, "its manifest");
    std::vector<CopiedFile> files(in.count());
    for (CopiedFile& file : files) {
        file = {in.string(), in.string(), in.number()};
        if (file.name.contains('/') || file.name.starts_with('.') || file.object.contains('/')) Decoder::malformed();
    }
    return files;
}

std::string hash_text(XXH128_hash_t hash) { return fmt::format("{:016x}{:016x}", hash.high64, hash.low64); }
std::string hash_of_bytes(std::string_view bytes) { return hash_text(XXH3_128bits(bytes.data(), bytes.size())); }
std::string hash_in(const std::string& object) { return object.substr(object.find('-') + 1); }

// Reads `size` bytes in pieces, and returns their hash.
template <typename From>
std::string transfer(From& from, std::uint64_t size, const std::function<void(std::uint64_t, std::string_view)>& to,
                     const std::stop_token& stop) {
    const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash{XXH3_createState(), &XXH3_freeState};
    if (!hash) throw std::bad_alloc{};
    XXH3_128bits_reset(hash.get());
    std::string piece;
    for (std::uint64_t at = 0; at < size; at += piece.size()) {
        if (stop.stop_requested()) throw Stopped{};
        piece.resize(std::min<std::uint64_t>(transfer_bytes, size - at));
        if (from.read_at(at, piece) != piece.size()) throw Error{ErrorKind::passing, "one of its files is cut short"};
        XXH3_128bits_update(hash.get(), piece.data(), piece.size());
        if (to) to(at, piece);
    }
    return hash_text(XXH3_128bits_digest(hash.get()));
}

// The objects of one log's copies.
class CopyObjects {
public:
    CopyObjects(const CopyPlace& place, const LogId& log, std::stop_token stop)
        : stop_(std::move(stop)), store_(place.address.open(stop_)), folder_(place.folder_of(log)) {}

    // Nothing if it is missing or damaged.
    std::optional<std::vector<CopiedFile>> files_of(const CopyRecord& record) {
        const std::optional<std::string> bytes = store_->get(location_of(record.manifest));
        if (!bytes || hash_of_bytes(*bytes) != hash_in(record.manifest)) return std::nullopt;
        return decode_manifest(*bytes);
    }

    // The objects of a copy that are still there, by their hashes.
    std::map<std::string, std::string> left_of(const CopyRecord& record) {
        const std::set<std::string> present{std::from_range, store_->list(folder_)};
        std::map<std::string, std::string> left;
        for (const CopiedFile& file : files_of(record).value_or(std::vector<CopiedFile>{})) {
            if (present.contains(location_of(file.object))) left[hash_in(file.object)] = file.object;
        }
        return left;
    }

    void download(const CopiedFile& file, const fs::path& to) {
        const std::unique_ptr<File> local = real_file_system().open_to_write(to);
        const auto write = [&](std::uint64_t at, std::string_view piece) { local->write_at(at, piece); };
        if (transfer(*store_->open(location_of(file.object), file.size), file.size, write, stop_) !=
            hash_in(file.object))
            throw Error{ErrorKind::passing, location_of(file.object) + " is damaged"};
        local->sync();
    }

    void upload(const File& file, const std::string& object) {
        const std::unique_ptr<storage::ObjectWriter> writer = store_->write(location_of(object));
        transfer(file, file.size(), [&](std::uint64_t /*at*/, std::string_view piece) { writer->write(piece); }, stop_);
        writer->finish();
    }

    void put(const std::string& object, std::string_view bytes) { store_->put(location_of(object), bytes); }

    // What a crash left of a write has a dot in front.
    void remove_up_to(std::uint64_t serial, const std::set<std::string>& but) {
        for (const std::string& location : store_->list(folder_)) {
            const std::string name = location.substr(location.rfind('/') + 1);
            const auto its = parse_number<std::uint64_t>(name.substr(name.starts_with('.') ? 1 : 0, serial_digits));
            if (its && *its <= serial && !but.contains(name)) store_->remove(location);
        }
    }

private:
    [[nodiscard]] std::string location_of(const std::string& object) const { return folder_ + "/" + object; }

    const std::stop_token stop_;
    const std::unique_ptr<storage::ObjectStore> store_;
    const std::string folder_;
};

// RocksDB's table files never change, so each is read for its hash only once.
void upload_copy(const fs::path& store, const CopyPlace& place, const StateStamp& stamp,
                 std::map<std::string, std::string>& known_hashes, const std::stop_token& stop) {
    const common::Contents before = common::read(CopyRecord::path_for(store));
    const CopyRecord last = before ? CopyRecord::decode(*before) : CopyRecord{};
    CopyRecord record{place.address.label(), last.serial + 1, {}, {}, stamp};
    const bool builds_on_last = last.place == record.place && last.stamp.cursor.log == stamp.cursor.log;
    if (builds_on_last && last.stamp.cursor.offset > stamp.cursor.offset) return;

    CopyObjects objects{place, stamp.cursor.log, stop};
    std::map<std::string, std::string> uploaded;
    if (builds_on_last) uploaded = objects.left_of(last);
    const auto object_for = [&](const std::string& hash) {
        return fmt::format("{:0{}}-{}", record.serial, serial_digits, hash);
    };
    std::map<std::string, std::string> hashes;
    std::vector<CopiedFile> files;
    std::set<std::string> in_use;
    const fs::path folder = beside(store, ".outgoing");
    for (const std::string& name : real_file_system().list(folder)) {
        const std::unique_ptr<File> file = real_file_system().open_to_read(folder / name);
        if (!file) throw file_error("read", folder / name, ENOENT);
        const std::string identity =
            fmt::format("{} {} {}", name, file->size(), fs::last_write_time(folder / name).time_since_epoch().count());
        const auto known = name.ends_with(".sst") ? known_hashes.find(identity) : known_hashes.end();
        const std::string hash = known != known_hashes.end() ? known->second : transfer(*file, file->size(), {}, stop);
        hashes[identity] = hash;
        const auto [object, is_new] = uploaded.try_emplace(hash, object_for(hash));
        if (is_new) objects.upload(*file, object->second);
        files.push_back({name, object->second, file->size()});
        in_use.insert(object->second);
    }
    known_hashes = std::move(hashes);
    const std::string manifest = encode_manifest(files);
    record.manifest = object_for(hash_of_bytes(manifest));
    objects.put(record.manifest, manifest);
    in_use.insert(record.manifest);
    record.time = wall_time();
    if (CopyRecord::replace(store, before, record.encode())) objects.remove_up_to(record.serial, in_use);
}

void remove_copy_before(const fs::path& store, Offset offset, const std::stop_token& stop) {
    const std::optional<CopyPlace> place = CopyPlace::of(store);
    const std::optional<CopyRecord> record = CopyRecord::of(store, place);
    if (!record || record->stamp.cursor.offset > offset || !CopyRecord::replace(store, record->encode(), {})) return;
    CopyObjects{*place, record->stamp.cursor.log, stop}.remove_up_to(UINT64_MAX, {});
}

std::string trouble_with_copy(const fs::path& store, std::string_view action) {
    return fmt::format("cannot {} the copy of {}/{}: {}", action, store.parent_path().filename().string(),
                       store.filename().string(), current_error().message());
}

}  // namespace

void check_state_copy_address(const std::string& address) { CopyPlace::parse(address).address.check_access({}); }

bool is_state_restored(const fs::path& store) { return common_place(store) || CopyPlace::setting_for(store); }

std::optional<StateStamp> StateCopier::newest() const {
    try {
        return CopyRecord::of(store_, CopyPlace::of(store_)).transform([](CopyRecord found) {
            return std::move(found.stamp);
        });
    } catch (const Error&) {
        report::warning(trouble_with_copy(store_, "find"));
        return std::nullopt;
    }
}

std::optional<fs::path> StateCopier::fetch(const std::stop_token& stop) const {
    fs::path folder = beside(store_, ".incoming");
    try {
        const std::optional<CopyPlace> place = CopyPlace::of(store_);
        const std::optional<CopyRecord> record = CopyRecord::of(store_, place);
        if (!record) return std::nullopt;
        CopyObjects objects{*place, record->stamp.cursor.log, stop};
        const std::optional<std::vector<CopiedFile>> files = objects.files_of(*record);
        if (!files) throw Error{ErrorKind::passing, "its manifest is missing or damaged"};
        remove_tree(folder);
        make_private_directories(folder);
        for (const CopiedFile& file : *files) objects.download(file, folder / file.name);
        real_file_system().sync_directory(folder);
        report::info(fmt::format("{}: restored {} from {}", store_.parent_path().filename().string(),
                                 store_.filename().string(), record->place));
        return folder;
    } catch (const Error&) {
        report::warning(trouble_with_copy(store_, "restore") + "; going on without it");
        remove_tree(folder);
        return std::nullopt;
    }
}

bool StateCopier::is_time_to_look() {
    if (is_busy_ || Clock::now() < next_look_) return false;
    next_look_ = Clock::now() + look_for_copy_period;
    return true;
}

void StateCopier::offer(const StateStamp& stamp, const std::function<void(const fs::path&)>& make) {
    if (!is_time_to_look()) return;
    try {
        const std::optional<CopyPlace> place = CopyPlace::of(store_);
        if (!place) return;
        if (const std::optional<CopyRecord> last = CopyRecord::of(store_, place);
            last && last->stamp.cursor.log == stamp.cursor.log && last->stamp.era == stamp.era) {
            const bool is_the_same = last->stamp.cursor == stamp.cursor && last->stamp.needs == stamp.needs;
            if (is_the_same || std::chrono::abs(wall_time() - last->time) < place->interval) return;
        }
        remove_tree(beside(store_, ".outgoing"));
        make(beside(store_, ".outgoing"));
        in_background([this, to = *place, stamp](const std::stop_token& stop) {
            upload_copy(store_, to, stamp, known_hashes_, stop);
        });
    } catch (const Error&) {
        in_background(
            [failure = std::current_exception()](const std::stop_token& /*stop*/) { std::rethrow_exception(failure); });
    }
}

void StateCopier::withdraw(Offset offset) {
    if (is_time_to_look() && CopyPlace::setting_for(store_) && common::read(CopyRecord::path_for(store_)))
        in_background([this, offset](const std::stop_token& stop) { remove_copy_before(store_, offset, stop); });
}

void StateCopier::in_background(std::function<void(const std::stop_token&)> work) {
    is_busy_ = true;
    thread_ = std::jthread{[this, work = std::move(work)](const std::stop_token& stop) {
        std::string warning;
        try {
            work(stop);
        } catch (const std::exception&) {
            if (!stop.stop_requested()) warning = trouble_with_copy(store_, "update");
        }
        std::error_code ignored;
        fs::remove_all(beside(store_, ".outgoing"), ignored);
        if (std::exchange(last_warning_, warning) != warning && !warning.empty())
            report::warning(warning + " (trying again)", "Check --state-copy, and the rights to write there.");
        try {
            if (!warning.empty()) sleep_for(rest_after_failed_copy, stop);
            is_busy_ = false;
        } catch (const Stopped&) {
            return;
        }
    }};
}

Offset floor_for_copy(const Log& log, const fs::path& store) {
    try {
        const std::optional<CopyRecord> record = CopyRecord::of(store, CopyPlace::of(store));
        if (!record || wall_time() - record->time > longest_hold_for_copy) return log.end();
        const auto needed = record->stamp.needs.find(log.id().hex);
        return needed != record->stamp.needs.end() && needed->second >= log.begin() ? needed->second : log.end();
    } catch (const Error&) {
        return log.end();  // The store's copier says what is wrong.
    }
}

void remove_state_copy(const fs::path& store) {
    try {
        remove_copy_before(store, Offset{UINT64_MAX}, {});
    } catch (const Error&) {
        report::warning(trouble_with_copy(store, "remove"), "Delete its folder there by hand.");
    }
}

}  // namespace tailrace
