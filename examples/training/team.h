// The processes that train together: this one alone (team_of_one.c), or MPI's ranks (team_mpi.c).
#pragma once

#include <miopen/miopen.h>

extern int team_rank, team_size;

// Returns a handle on this process's device.
miopenHandle_t team_start(void);
// Replaces each value by its mean over the team.
void team_average(float *values, size_t count);
void team_stop(void);
