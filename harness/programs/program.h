// What the CUDA programs share. Each takes `leak` or `fixed`, and then a number of rounds.
#include <cuda_runtime.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

#define CHECK(call) do { if (int code = (call)) { fprintf(stderr, "line %d: error %d\n", __LINE__, code); exit(1); } } while (0)

static bool fixed;
void serve(int round);

__global__ void fill(float *values) { values[threadIdx.x] = threadIdx.x; }

int main(int count, char **words) {
    fixed = count > 1 && strcmp(words[1], "fixed") == 0;
    int rounds = count > 2 ? atoi(words[2]) : 40;
    for (int round = 0; round < rounds; round++) {
        serve(round);
        usleep(10000);
    }
}
