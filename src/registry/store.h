#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

struct sqlite3;

namespace tailrace::registry {

struct Version {
    std::string subject;
    std::int32_t number = 0;
    std::int32_t id = 0;
    std::string schema;
    bool is_deleted = false;
};

// The built-in registry's subjects, in registry.db or a cluster's record of that name. Driven by one thread; others may
// have their own. What Confluent's would refuse is a usage Error whose code() is its error code, such as 40401.
class Store {
public:
    // Makes the file if need be.
    explicit Store(const std::filesystem::path& data_directory);

    // In a cluster, reads show it as it was at the start, the last change or the last call of this.
    void catch_up();

    [[nodiscard]] std::vector<std::string> subjects(bool with_deleted) const;
    // Oldest first, and never none.
    [[nodiscard]] std::vector<Version> versions(const std::string& subject, bool with_deleted = false) const;
    // `which` is a number, or "latest".
    [[nodiscard]] Version version(const std::string& subject, const std::string& which,
                                  bool with_deleted = false) const;
    [[nodiscard]] Version find(const std::string& subject, const std::string& schema, bool with_deleted = false) const;
    [[nodiscard]] std::string schema(std::int32_t id) const;
    [[nodiscard]] std::vector<Version> uses_of(std::int32_t id) const;

    // Durable on return. One that the subject has already is not added again.
    Version add(const std::string& subject, const std::string& schema);
    // Why add() would refuse it; or with `against`, why it does not fit that version.
    [[nodiscard]] std::vector<std::string> obstacles(const std::string& subject, const std::string& schema,
                                                     const std::optional<std::string>& against = {}) const;
    // One version, or all. A schema stays under its id, since messages may still name it.
    std::vector<Version> remove(const std::string& subject, const std::optional<std::string>& which, bool for_good);

    // The empty subject has the default for all.
    [[nodiscard]] std::optional<std::string> own_level(const std::string& subject) const;
    [[nodiscard]] std::string level(const std::string& subject) const;
    void set_level(const std::string& subject, const std::optional<std::string>& level);

    // Whether `other` has all of its schemas, versions and levels, under the same numbers.
    [[nodiscard]] bool is_within(const Store& other) const;
    [[nodiscard]] bool is_empty() const;
    // For a cluster's. False, with nothing changed, unless it is within `other`.
    [[nodiscard]] bool replace_with(const Store& other);

private:
    using Row = std::vector<std::string>;

    std::vector<Row> run(const std::string& sql, std::initializer_list<std::string> parameters = {}) const;
    [[nodiscard]] std::vector<Version> select(const std::string& condition,
                                              std::initializer_list<std::string> parameters) const;
    void atomically(const std::function<void()>& work);
    void open(const char* file);
    [[nodiscard]] bool has_tables() const;
    void make_tables();
    void load(const std::optional<std::string>& record);
    [[nodiscard]] std::string as_record() const;

    std::filesystem::path path_;
    bool is_shared_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace tailrace::registry
