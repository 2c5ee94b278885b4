#include <nanobind/nanobind.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "native/bindings.h"
#include "native/capsules.h"

namespace tailrace::python {
namespace {

namespace nb = nanobind;

const char* name_of(ErrorKind kind) {
    if (kind == ErrorKind::usage) return "usage";
    return kind == ErrorKind::passing ? "passing" : "other";
}

// As bytes, since a message may quote a path or a value that is not UTF-8.
void raise(const char* kind, const std::string& code, const std::string& message, const std::string& remedy) {
    const auto bytes = [](const std::string& text) { return nb::bytes{text.data(), text.size()}; };
    const nb::object error =
        nb::module_::import_("tailrace.errors").attr("_from_native")(kind, bytes(code), bytes(message), bytes(remedy));
    PyErr_SetObject(error.type().ptr(), error.ptr());
}

void raise(const Error& error) { raise(name_of(error.kind()), error.code(), error.message(), error.remedy()); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        raise(error);
    } catch (const std::filesystem::filesystem_error& error) {
        raise(file_error("use", error.path1(), error.code().value()));
    } catch (const Stopped&) {
        raise("closed", {}, "the connection has been closed", "Connect again.");
    }
}

}  // namespace
}  // namespace tailrace::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's macro declares the parameter.
NB_MODULE(_native, module) {
    using namespace tailrace::python;
    module.attr("__version__") = TAILRACE_VERSION;
    // Objects that daemon threads still hold at exit are no leak.
    nanobind::set_leak_warnings(false);
    nanobind::register_exception_translator(translate);
    bind_batches(module);
    bind_store(module);
    bind_pipeline(module);
}
