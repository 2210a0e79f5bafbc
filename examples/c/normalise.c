// A C program with a layer norm that was compiled ahead of time. It needs neither Tilefold nor LLVM to run.

#include <stdio.h>

#include "run_norm.h"

int main(void) {
  const float x[2][4] = {{1, 1, 3, 3}, {0, 10, 10, 0}};
  const float weight[4] = {1, 2, 3, 4};
  const float bias[4] = {0, 0, 0, 100};
  const int64_t table[2] = {2, 4};
  const int64_t row[1] = {4};
  float y[2][4];

  const char* error = run_norm(x[0], table, weight, row, bias, row, y[0], table);
  if (error != NULL) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }
  for (int i = 0; i < 2; ++i) printf("%.2f %.2f %.2f %.2f\n", y[i][0], y[i][1], y[i][2], y[i][3]);
  return 0;
}
