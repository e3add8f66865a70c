#include <miopen/miopen_ext.h>
#include <mpi.h>

#include "fail.h"
#include "team.h"

int team_rank, team_size;

static bool is_like(int index, const miopenExtDeviceInfo_t *model) {
    miopenExtDeviceInfo_t device;
    CHECK(miopenExtGetDeviceInfo(index, &device, sizeof device));
    return device.available && device.isGpu == model->isGpu;
}

// The ranks of one machine take its GPUs in turn, or its CPU devices if it has none. MIOPEN_DEVICE overrides that.
miopenHandle_t team_start(void) {
    MPI_Comm machine;
    int local_rank, index, count;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &team_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team_size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_free(&machine);

    miopenExtDeviceInfo_t first;
    CHECK(miopenExtChooseDevice(NULL, &index));
    CHECK(miopenExtGetDeviceCount(&count));
    CHECK(miopenExtGetDeviceInfo(index, &first, sizeof first));
    for (int turns = getenv("MIOPEN_DEVICE") ? 0 : local_rank; turns > 0; turns -= is_like(index, &first))
        index = (index + 1) % count;

    char selector[16];
    snprintf(selector, sizeof selector, "%d", index);
    miopenHandle_t handle;
    CHECK(miopenExtCreateOnDevice(&handle, selector));
    return handle;
}

void team_average(float *values, size_t count) {
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; i++) values[i] /= (float)team_size;
}

void team_stop(void) { MPI_Finalize(); }
