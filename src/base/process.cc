#include "base/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace tailrace {
namespace {

pid_t& known_id() {
    static pid_t id = [] {
        ::pthread_atfork(nullptr, nullptr, [] { known_id() = ::getpid(); });
        return ::getpid();
    }();
    return id;
}

ino_t inode_of(int descriptor) {
    struct stat status{};
    return ::fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

pid_t process_id() { return known_id(); }

struct NotInherited::All {
    std::mutex mutex;  // Also held across a fork.
    std::vector<const NotInherited*> members;
};

NotInherited::NotInherited(int descriptor, Closer closer)
    : descriptor_(descriptor), inode_(closer == Closer::library ? inode_of(descriptor) : 0) {
    const std::scoped_lock lock{all().mutex};
    all().members.push_back(this);
}

NotInherited::~NotInherited() {
    const std::scoped_lock lock{all().mutex};
    std::erase(all().members, this);
}

NotInherited::All& NotInherited::all() {
    // Never destroyed: threads may use it while the process exits.
    static All* const only = [] {
        const auto in_child = [] {
            for (const NotInherited* member : all().members) member->replace_in_child();
            all().members.clear();
            all().mutex.unlock();
        };
        ::pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); }, in_child);
        return new All;
    }();
    return *only;
}

void NotInherited::replace_in_child() const {
    if (inode_ != 0 && inode_ != inode_of(descriptor_)) return;
    const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0) return;
    ::dup3(nothing, descriptor_, O_CLOEXEC);
    ::close(nothing);
}

}  // namespace tailrace
