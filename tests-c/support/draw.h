// Property tests: random valid problems, each from a seed of its own. All that is drawn is printed, a line a problem.
//   TEST_PROBLEMS=n   takes n problems in each test, in place of the few that it names
//   TEST_SEED=n       is the first problem's seed, in place of 1
#pragma once

#include "tensor.h"

void check_random_problems(int usual_count, void (*draw_and_check)(void));
// Ends the problem's line, and gives the name of its case.
const char *drawn(void);

int draw(const char *name, int low, int high);  // both included
bool draw_flag(const char *name, int one_in);
// Small numbers are as likely as large ones, and multiples of vector widths are frequent.
int draw_length(const char *name, int most);
Shape draw_shape(int least_rank, int most_rank, int most_elements);
miopenDataType_t draw_float_type(void);
Arrangement draw_arrangement(const char *name);
// Mostly the same, since the fastest kernels need that.
Arrangement draw_arrangement_near(const char *name, Arrangement other);
