#include "fail.h"
#include "team.h"

int team_rank = 0, team_size = 1;

miopenHandle_t team_start(void) {
    miopenHandle_t handle;
    CHECK(miopenCreate(&handle));
    return handle;
}

void team_average(float *values, size_t count) { (void)values, (void)count; }
void team_stop(void) {}
