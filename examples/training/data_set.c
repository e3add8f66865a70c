#include "data_set.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "fail.h"

// An IDX file of bytes, compressed or not: a magic number and `rank` lengths, all big-endian, then the items.
static unsigned char *read_idx(const char *path, unsigned rank, int *count) {
    gzFile file = gzopen(path, "rb");
    if (!file) FAIL("cannot open %s: %s. --data names the folder with the Fashion-MNIST files", path, strerror(errno));
    uint32_t header[4] = {0};
    gzfread(header, sizeof *header, 1 + rank, file);
    if (ntohl(header[0]) != 0x800 + rank || (rank == 3 && (ntohl(header[2]) != SIDE || ntohl(header[3]) != SIDE)))
        FAIL("%s is damaged: it does not start like a file of %s", path, rank == 3 ? "28x28 images" : "labels");
    const size_t items = ntohl(header[1]), item_bytes = rank == 3 ? PIXELS : 1;
    unsigned char *data = items <= INT_MAX / PIXELS ? malloc(items * item_bytes + 1) : NULL;
    if (!data) FAIL("%s is damaged or too large: it claims %zu items", path, items);
    // Asking for one byte more makes zlib reach the checksum.
    const size_t got = gzfread(data, 1, items * item_bytes + 1, file);
    int code;
    const char *problem = gzerror(file, &code);
    if (code != Z_OK) FAIL("%s is damaged: %s", path, problem + (strstr(problem, path) ? strlen(path) + 2 : 0));
    if (got != items * item_bytes) FAIL("%s is damaged: its length is not that of %zu items", path, items);
    gzclose(file);
    *count = (int)items;
    return data;
}

static void locate(char path[PATH_MAX], const char *folder, const char *part, const char *kind) {
    snprintf(path, PATH_MAX, "%s/%s-%s-ubyte", folder, part, kind);
    if (access(path, F_OK)) snprintf(path, PATH_MAX, "%s/%s-%s-ubyte.gz", folder, part, kind);
}

DataSet data_set_read(const char *folder, const char *part) {
    char images[PATH_MAX], labels[PATH_MAX];
    locate(images, folder, part, "images-idx3");
    locate(labels, folder, part, "labels-idx1");
    DataSet set;
    int label_count;
    set.pixels = read_idx(images, 3, &set.count);
    set.labels = read_idx(labels, 1, &label_count);
    if (label_count != set.count || set.count == 0)
        FAIL("%s has %d labels, and %s has %d images", labels, label_count, images, set.count);
    for (int i = 0; i < set.count; i++)
        if (set.labels[i] >= CLASSES) FAIL("%s is damaged: label %d is %d", labels, i, set.labels[i]);
    return set;
}

void data_set_free(DataSet set) {
    free(set.pixels);
    free(set.labels);
}
