// Links all of MIOpen's functions into a program. If a library is preloaded, each must come from that one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require_preloaded(const char *name, void *address) {
    const char *preloaded = getenv("LD_PRELOAD");
    Dl_info found = {.dli_fname = "nowhere"};
    dladdr(address, &found);
    if (!preloaded || strstr(preloaded, found.dli_fname)) return;
    printf("%s comes from %s\n", name, found.dli_fname);
    exit(1);
}

__attribute__((constructor)) static void check_every_symbol(void) {
#define SYMBOL(name) \
    int name(void);  \
    require_preloaded(#name, name);
#include "symbols.h"
}
