// Trains a convolutional network on Fashion-MNIST, and tests it.
#include <getopt.h>
#include <math.h>
#include <miopen/miopen_ext.h>
#include <time.h>

#include "data_set.h"
#include "fail.h"
#include "network.h"
#include "team.h"

#define DEFAULT_DATA "/usr/share/datasets/fashion-mnist"
#define REPORT(...) (team_rank == 0 ? printf(__VA_ARGS__) : 0)

enum { BATCH = 100 };  // of the whole team
static const float PEAK_RATE = 0.05f;
static const char USAGE[] =
    "Trains a convolutional network on Fashion-MNIST, and tests it.\n"
    "  --data FOLDER  where the four data files are (" DEFAULT_DATA
    ")\n"
    "  --epochs N     passes over the training images (2)\n"
    "  --images N     use only the first N training and test images, for a short run\n"
    "MIOPEN_DEVICE chooses the device.\n";

static int share;  // this process's images in each batch
static float images[BATCH * PIXELS], targets[BATCH * CLASSES], probabilities[BATCH * CLASSES];

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int *shuffled(int count) {
    int *order = calloc((size_t)count, sizeof *order);
    for (int i = 0; i < count; i++) {
        const long other = lrand48() % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

// Runs this process's part of the team's batch, and adds its mean loss and accuracy to `score`.
enum { LOSS, ACCURACY, SCORES };
static void forward(DataSet set, const int *batch, bool training, float score[SCORES]) {
    const int *mine = batch + team_rank * share;
    for (int i = 0; i < share * PIXELS; i++) images[i] = set.pixels[mine[i / PIXELS] * PIXELS + i % PIXELS] / 255.0f;
    for (int i = 0; i < share * CLASSES; i++) targets[i] = set.labels[mine[i / CLASSES]] == i % CLASSES;
    network_forward(images, training, probabilities);
    for (int i = 0; i < share; i++) {
        const float *row = probabilities + i * CLASSES;
        int guess = 0;
        for (int c = 1; c < CLASSES; c++) guess = row[c] > row[guess] ? c : guess;
        score[LOSS] -= logf(row[set.labels[mine[i]]]) / (float)share;
        score[ACCURACY] += (float)(guess == set.labels[mine[i]]) / (float)share;
    }
}

static void train(DataSet set, int epoch, int epochs) {
    const int batch = share * team_size, steps = set.count / batch;
    int *order = shuffled(set.count), reported = 0;
    float score[SCORES] = {0};
    double since = seconds();
    for (int step = 1; step <= steps; step++) {
        // The rate rises for the first tenth of the run, then falls to 0.
        const float done = ((float)epoch + ((float)step - 0.5f) / (float)steps) / (float)epochs;
        forward(set, order + (step - 1) * batch, true, score);
        network_learn(targets, PEAK_RATE * fminf(done / 0.1f, (1 - done) / 0.9f));
        if (step % 100 != 0 && step != steps && (step != 1 || epoch != 0)) continue;
        team_average(score, SCORES);
        REPORT("epoch %d/%d  step %3d/%d  loss %.3f  %6.0f images/s\n", epoch + 1, epochs, step, steps,
               score[LOSS] / (float)(step - reported), (step - reported) * batch / (seconds() - since));
        score[LOSS] = 0, reported = step, since = seconds();
    }
    free(order);
}

static void test(DataSet set) {
    const int batch = share * team_size, steps = set.count / batch;
    int *order = shuffled(set.count);
    float score[SCORES] = {0};
    for (int step = 0; step < steps; step++) forward(set, order + step * batch, false, score);
    team_average(score, SCORES);
    REPORT("test accuracy %.2f%% on %d images\n", 100 * score[ACCURACY] / (float)steps, steps * batch);
    free(order);
}

static int number(const char *option, const char *text, long least) {
    char *end;
    const long value = strtol(text, &end, 10);
    if (*end || value < least || value > INT32_MAX)
        FAIL("%s is \"%s\", but must be a whole number of at least %ld", option, text, least);
    return (int)value;
}

static DataSet read_at_most(const char *folder, const char *part, int limit) {
    DataSet set = data_set_read(folder, part);
    if (set.count < BATCH) FAIL("the %s files in %s hold fewer images than a batch of %d", part, folder, BATCH);
    if (set.count > limit) set.count = limit;
    return set;
}

int main(int argc, char **argv) {
    const struct option options[] = {{"data", required_argument, NULL, 'd'},
                                     {"epochs", required_argument, NULL, 'e'},
                                     {"images", required_argument, NULL, 'i'},
                                     {"help", no_argument, NULL, 'h'},
                                     {0}};
    const char *folder = DEFAULT_DATA;
    int epochs = 2, limit = INT32_MAX;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'd') folder = optarg;
        else if (option == 'e') epochs = number("--epochs", optarg, 1);
        else if (option == 'i') limit = number("--images", optarg, BATCH);
        else return fputs(USAGE, option == 'h' ? stdout : stderr), option != 'h';
    }
    if (optind < argc) FAIL("\"%s\" is not an option; see --help", argv[optind]);
    const double start = seconds();
    const DataSet training = read_at_most(folder, "train", limit), testing = read_at_most(folder, "t10k", limit);

    miopenHandle_t handle = team_start();
    if ((share = BATCH / team_size) == 0) FAIL("%d processes cannot share a batch of %d", team_size, BATCH);
    miopenExtDeviceInfo_t device;
    CHECK(miopenExtGetHandleDeviceInfo(handle, &device, sizeof device));
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("device: %s (%s), %zu compute units\n", device.name, device.platform, device.computeUnits);
    REPORT("the first run on a device compiles its kernels during the first step\n");

    srand48(1);  // every process draws the same weights and the same order
    network_create(handle, share);
    for (int epoch = 0; epoch < epochs; epoch++) {
        train(training, epoch, epochs);
        test(testing);
    }
    REPORT("%.1f s in all\n", seconds() - start);

    network_destroy();
    CHECK(miopenDestroy(handle));
    data_set_free(training);
    data_set_free(testing);
    team_stop();
    return 0;
}
