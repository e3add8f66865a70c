// Compiled kernels and Find results on disk: shared, damaged, unwritable and limited.
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "child.h"
#include "job.h"
#include "shim.h"

#define STORING "MIOPEN_DISABLE_CACHE", "MIOPEN_DEBUG_DISABLE_FIND_DB"
#define STORING_IN(folder) \
    STORING, test_format("MIOPEN_CUSTOM_CACHE_DIR=%s", folder), test_format("MIOPEN_USER_DB_PATH=%s", folder)
// Drivers keep caches of their own under HOME, and PoCL offers no device without one.
#define NO_DEFAULT_FOLDERS "XDG_CACHE_HOME", "XDG_CONFIG_HOME", test_format("POCL_CACHE_DIR=%s", test_folder())

static enum { HEALTHY, FULL, FATAL } disk;

// Takes the C library's place. The header of a stored entry gets through, and the disk fails within what follows.
ssize_t write(int file, const void *bytes, size_t count) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (disk != HEALTHY && readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/miopen-rs/") &&
        lseek(file, 0, SEEK_CUR) > 0) {
        syscall(SYS_write, file, bytes, count / 2);
        if (disk == FATAL) raise(SIGKILL);
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_write, file, bytes, count);
}

static void relu(void) {
    CHECK_ONCE(job_relu(handle, 100));
    printf("%s\n", shim.from_source ? "compiled" : "all kernels were stored");
}

static void find(void) {
    CHECK_ONCE(job_find(handle, 32));
    printf("%s\n", shim.from_source ? "compiled" : "all kernels were stored");
    printf("%s\n", shim.launches > 1 ? "searched" : "the result was stored");
}

static void on_a_full_disk(void) { disk = FULL, find(); }
static void killed_while_writing(void) { disk = FATAL, relu(); }

static void as_another_device(void) {
    shim.device_name = "Fiji";
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, queue));
    CHECK_ONCE(job_relu(own, 100));
    CHECK_EQUAL(shim.from_source, 1);
    CHECK_OK(miopenDestroy(own));
}

static void free_glob(void *found) { globfree(found); }

// `kind` is "kernels" or "tuning". Temporary files count too.
static const glob_t *files_in(const char *folder, const char *kind) {
    glob_t *found = test_alloc(1, sizeof *found);
    glob(test_format("%s/miopen-rs/%s/[!.]*/{[!.],.[!.]}*", folder, kind), GLOB_BRACE, NULL, found);
    at_test_end(free_glob, found);
    return found;
}

static off_t size_of(const char *path) {
    struct stat status = {0};
    CHECK(!stat(path, &status), "%s is missing", path);
    return status.st_size;
}

static void check_says(const Child *child, const char *line) {
    CHECK_PASSED(child);
    CHECK_COUNT(child->out, line, 1);
}

static void check_is_warm(const char *folder) {
    const Child *child = RUN_CHILD("find", STORING_IN(folder), "MIOPEN_LOG_LEVEL=5");
    check_says(child, "all kernels were stored");
    CHECK_COUNT(child->out, "the result was stored", 1);
    CHECK_COUNT(child->err, "damaged", 0);
}

static void check_one_warning(const Child *child) {
    CHECK_PASSED(child);
    CHECK_COUNT(child->err, "MIOpen", 1);
    CHECK_COUNT(child->err, "cannot store kernels or tuning results", 1);
}

static void a_second_process_compiles_nothing_unless_disabled(void) {
    const char *folder = test_format("%s/not yet made, caf\xc3\xa9", test_folder());
    check_says(RUN_CHILD("relu", STORING_IN(folder), "MIOPEN_DISABLE_CACHE=1"), "compiled");
    CHECK_EQUAL(files_in(folder, "kernels")->gl_pathc, 0);
    check_says(RUN_CHILD("relu", STORING_IN(folder)), "compiled");
    check_says(RUN_CHILD("relu", STORING_IN(folder)), "all kernels were stored");
    check_says(RUN_CHILD("relu", STORING_IN(folder), "MIOPEN_DISABLE_CACHE=1"), "compiled");

    miopenExtDeviceInfo_t device;
    CHECK_OK(miopenExtGetHandleDeviceInfo(handle, &device, sizeof device));
    const glob_t *files = files_in(folder, "kernels");
    if (CHECK_EQUAL(files->gl_pathc, 1)) CHECK_COUNT(files->gl_pathv[0], test_format("/%s/", device.storageName), 1);
    CHECK_PASSED(RUN_CHILD("as_another_device", STORING_IN(folder)));
}

static void default_folders_are_under_home(void) {
    const char *home = test_folder();
    CHECK_PASSED(RUN_CHILD("find", STORING, NO_DEFAULT_FOLDERS, test_format("HOME=%s", home)));
    CHECK(files_in(test_format("%s/.cache", home), "kernels")->gl_pathc > 0, "no kernels");
    CHECK_EQUAL(files_in(test_format("%s/.config", home), "tuning")->gl_pathc, 1);
}

static void eight_processes_share_an_empty_folder(void) {
    const char *folder = test_folder();
    Child *children[8];
    for (size_t i = 0; i < COUNT(children); i++) children[i] = START_CHILD("find", STORING_IN(folder));
    for (size_t i = 0; i < COUNT(children); i++) {
        CHECK_PASSED(child_wait(children[i]));
        CHECK_COUNT(children[i]->err, "MIOpen", 0);
    }
    const glob_t *files = files_in(folder, "*");
    for (size_t i = 0; i < files->gl_pathc; i++) CHECK_COUNT(files->gl_pathv[i] + strlen(folder), "/.", 0);
    check_is_warm(folder);
}

static void without_a_home_there_is_one_warning(void) {
    check_one_warning(RUN_CHILD("find", STORING, NO_DEFAULT_FOLDERS, "HOME"));
    // Not even root can write under /proc.
    check_one_warning(RUN_CHILD("find", STORING, NO_DEFAULT_FOLDERS, "HOME=/proc/self"));
}

static void damaged_files_are_ignored_and_rebuilt(void) {
    enum { CUT_SHORT, EMPTIED, JUNK, ONE_BYTE_CHANGED, DAMAGES };
    const char *folder = test_folder();
    check_says(RUN_CHILD("find", STORING_IN(folder)), "searched");
    for (int damage = 0; damage < DAMAGES; damage++) {
        test_case("damage %d", damage);
        const glob_t *files = files_in(folder, "*");
        for (char **path = files->gl_pathv; path < files->gl_pathv + files->gl_pathc; path++) {
            const off_t size = size_of(*path);
            FILE *file = fopen(*path, "r+b");
            if (damage == CUT_SHORT || damage == EMPTIED)
                CHECK(!truncate(*path, damage == EMPTIED ? 0 : size - 1), "%m");
            for (off_t i = 0; damage == JUNK && i < size; i++) fputc(random_int(0, 255), file);
            if (damage == ONE_BYTE_CHANGED) fseek(file, -2, SEEK_END), fputc(0xa5, file);
            fclose(file);
        }
        const Child *child = RUN_CHILD("find", STORING_IN(folder));
        check_says(child, "compiled");
        CHECK_COUNT(child->out, "searched", 1);
        check_is_warm(folder);
    }
}

static void a_full_disk_costs_one_warning(void) {
    const char *folder = test_folder();
    const Child *child = RUN_CHILD("on_a_full_disk", STORING_IN(folder));
    check_one_warning(child);
    CHECK_COUNT(child->err, "No space left on device", 1);
    CHECK_EQUAL(files_in(folder, "*")->gl_pathc, 0);
}

static void a_killed_writer_leaves_nothing_that_is_read(void) {
    const char *folder = test_folder();
    CHECK_EQUAL(RUN_CHILD("killed_while_writing", STORING_IN(folder))->exit_code, 128 + SIGKILL);
    CHECK_EQUAL(files_in(folder, "kernels")->gl_pathc, 1);
    const Child *child = RUN_CHILD("relu", STORING_IN(folder), "MIOPEN_LOG_LEVEL=5");
    check_says(child, "compiled");
    CHECK_COUNT(child->err, "damaged", 0);
    check_says(RUN_CHILD("relu", STORING_IN(folder)), "all kernels were stored");
}

static void the_size_limit_drops_kernels_and_keeps_results(void) {
    const char *folder = test_folder();
    check_says(RUN_CHILD("find", STORING_IN(folder), "MIOPEN_CACHE_LIMIT_MB=0.0001"), "compiled");
    CHECK_EQUAL(files_in(folder, "kernels")->gl_pathc, 0);
    CHECK_EQUAL(files_in(folder, "tuning")->gl_pathc, 1);
}

static void only_the_owner_can_supply_kernels(void) {
    const char *folder = test_folder();
    const mode_t mask = umask(002);
    check_says(RUN_CHILD("find", STORING_IN(folder)), "compiled");
    umask(mask);
    glob_t all;
    glob(test_format("%s/miopen-rs{,/*,/*/*,/*/*/*}", folder), GLOB_BRACE, NULL, &all);
    CHECK(all.gl_pathc >= 7, "only %zu files and folders", all.gl_pathc);
    for (size_t i = 0; i < all.gl_pathc; i++) {
        struct stat status = {0};
        CHECK(!stat(all.gl_pathv[i], &status) && !(status.st_mode & 022), "others may write %s", all.gl_pathv[i]);
    }
    globfree(&all);
    check_is_warm(folder);
    // Only root can give a file away.
    for (int gives_away = 0; gives_away <= (geteuid() == 0); gives_away++) {
        const glob_t *kernels = files_in(folder, "kernels");
        for (size_t i = 0; i < kernels->gl_pathc; i++)
            CHECK_EQUAL(gives_away ? chown(kernels->gl_pathv[i], 12345, 12345) : chmod(kernels->gl_pathv[i], 0664), 0);
        check_says(RUN_CHILD("find", STORING_IN(folder)), "compiled");
        check_is_warm(folder);
    }
}

static const Test CHILDREN[] = {TEST(relu), TEST(find), TEST(on_a_full_disk), TEST(killed_while_writing),
                                TEST(as_another_device)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(a_second_process_compiles_nothing_unless_disabled),
                        TEST(default_folders_are_under_home), TEST(eight_processes_share_an_empty_folder),
                        TEST(without_a_home_there_is_one_warning), TEST(damaged_files_are_ignored_and_rebuilt),
                        TEST(a_full_disk_costs_one_warning), TEST(a_killed_writer_leaves_nothing_that_is_read),
                        TEST(the_size_limit_drops_kernels_and_keeps_results), TEST(only_the_owner_can_supply_kernels))
