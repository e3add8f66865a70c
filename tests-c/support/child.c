#include "child.h"

#include <ftw.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

static void require(bool holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(1);
}

char *test_format(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    require(vasprintf(&text, format, args) >= 0, "vasprintf");
    va_end(args);
    at_test_end(free, text);
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void *path) { nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

const char *test_folder(void) {
    char *path = test_format("%s/miopen-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    require(mkdtemp(path), path);
    at_test_end(remove_folder, path);
    return path;
}

static size_t length(const char *const *list) {
    size_t count = 0;
    while (list[count]) count++;
    return count;
}

static bool names(const char *const *settings, const char *variable) {
    const size_t size = strcspn(variable, "=");
    for (; *settings; settings++)
        if (strcspn(*settings, "=") == size && !strncmp(*settings, variable, size)) return true;
    return false;
}

// Khronos's OpenCL loader cuts OCL_ICD_FILENAMES short in place, and a child would then see other devices.
static char *icd_filenames;

__attribute__((constructor)) static void remember_icd_filenames(void) {
    const char *names = getenv("OCL_ICD_FILENAMES");
    if (names) icd_filenames = strdup(names);
}

static char **child_environment(const char *const *settings) {
    static const char *const DEFAULTS[] = {"MIOPEN_DISABLE_CACHE=1", "MIOPEN_DEBUG_DISABLE_FIND_DB=1"};
    if (icd_filenames) setenv("OCL_ICD_FILENAMES", icd_filenames, 1);
    const char *const *inherited = (const char *const *)environ;
    const char **all = test_alloc(length(inherited) + length(settings) + COUNT(DEFAULTS), sizeof *all), **next = all;
    for (; *inherited; inherited++) {
        const bool dropped = !strncmp(*inherited, "MIOPEN_", 7) && strncmp(*inherited, "MIOPEN_DEVICE", 13);
        if (!dropped && !names(settings, *inherited)) *next++ = *inherited;
    }
    for (size_t i = 0; i < COUNT(DEFAULTS); i++)
        if (!names(settings, DEFAULTS[i])) *next++ = DEFAULTS[i];
    for (; *settings; settings++)
        if (strchr(*settings, '=')) *next++ = *settings;
    return (char **)all;
}

Child *child_start(const char *name, const char *const *settings) {
    Child *child = test_alloc(1, sizeof *child);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < 2; stream++) {
        require((child->files[stream] = tmpfile()), "tmpfile");
        posix_spawn_file_actions_adddup2(&actions, fileno(child->files[stream]), STDOUT_FILENO + stream);
    }
    char *const argv[] = {"/proc/self/exe", "--child", (char *)name, NULL};
    require(!posix_spawn(&child->id, argv[0], &actions, NULL, argv, child_environment(settings)), "posix_spawn");
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

static char *read_and_close(FILE *file) {
    fseek(file, 0, SEEK_END);
    const size_t size = (size_t)ftell(file);
    char *text = test_alloc(size, 1);
    rewind(file);
    require(fread(text, 1, size, file) == size, "fread");
    fclose(file);
    return text;
}

Child *child_wait(Child *child) {
    int status;
    require(waitpid(child->id, &status, 0) == child->id, "waitpid");
    child->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    child->out = read_and_close(child->files[0]);
    child->err = read_and_close(child->files[1]);
    return child;
}

bool check_passed(const Child *child, const char *file, int line) {
    return check_that(!child->exit_code, file, line, "exit code %d:\n%s%s", child->exit_code, child->out, child->err);
}

bool check_count(const char *text, const char *part, int want, const char *file, int line) {
    int count = 0;
    for (const char *rest = text; (rest = strstr(rest, part)); rest++) count++;
    return check_that(count == want, file, line, "\"%s\" occurs %d times, want %d, in:\n%s", part, count, want, text);
}
