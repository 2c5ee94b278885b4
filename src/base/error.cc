#include "base/error.h"

#include <new>
#include <utility>

namespace tailrace {
namespace {

constexpr const char* report_bug = "This is a fault in tailrace. Nothing was lost; please report it with this message.";

}  // namespace

Error::Error(ErrorKind kind, std::string message, std::string remedy, std::string code)
    : kind_(kind), message_(std::move(message)), remedy_(std::move(remedy)), code_(std::move(code)) {}

Error Error::within(std::string_view context) const {
    return {kind_, std::string(context) + ": " + message_, remedy_, code_};
}

void fail_invariant(std::string_view what, std::source_location where) {
    std::string_view file = where.file_name();
    file.remove_prefix(file.rfind('/') + 1);
    throw Error{ErrorKind::bug, std::string(what) + " (" + std::string(file) + ":" + std::to_string(where.line()) + ")",
                report_bug};
}

Error current_error() {
    try {
        throw;
    } catch (const Error& error) {
        return error;
    } catch (const std::bad_alloc&) {
        return {ErrorKind::needs_person, "out of memory", "Give the process more memory and run it again."};
    } catch (const std::exception& error) {
        return {ErrorKind::bug, error.what(), report_bug};
    }
}

}  // namespace tailrace
