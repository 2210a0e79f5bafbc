// The best that two threads can do with a body: the second is already spinning, and they claim small tiles in turn.

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

typedef int (*Body)(void* const* data, const int64_t* shapes, const int64_t* strides, const int64_t* ranks);

typedef struct {
  Body body;
  float* x;
  float* out;
  int64_t batch, rows, columns, axis;
  atomic_long next;
  atomic_int phase;
} Job;

enum { TILE = 16 };
enum { STARTING, READY, RUNNING, DONE };

static void work(Job* job) {
  const int64_t extent = job->axis == 1 ? job->rows : job->columns;
  const int64_t tiles = (extent + TILE - 1) / TILE;
  float scale = 0.125F;
  for (int64_t i = job->next++; i < job->batch * tiles; i = job->next++) {
    const int64_t first = i % tiles * TILE;
    const int64_t count = extent - first < TILE ? extent - first : TILE;
    const int64_t offset = i / tiles * job->rows * job->columns + first * (job->axis == 1 ? job->columns : 1);
    const int64_t rows = job->axis == 1 ? count : job->rows;
    const int64_t columns = job->axis == 1 ? job->columns : count;
    job->body((void*[]){job->x + offset, &scale, job->out + offset}, (int64_t[]){rows, columns, rows, columns},
              (int64_t[]){job->columns, 1, job->columns, 1}, (int64_t[]){2, 0, 2});
  }
}

static void* help(void* argument) {
  Job* job = argument;
  for (job->phase = READY; job->phase != RUNNING;) {
  }
  work(job);
  job->phase = DONE;
  return 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double seconds_for_pair(Body body, float* x, float* out, int64_t batch, int64_t rows, int64_t columns, int64_t axis) {
  Job job = {body, x, out, batch, rows, columns, axis, 0, STARTING};
  pthread_t helper;
  pthread_create(&helper, 0, help, &job);
  while (job.phase != READY) {
  }
  const double start = now();
  job.phase = RUNNING;
  work(&job);
  while (job.phase != DONE) {
  }
  const double seconds = now() - start;
  pthread_join(helper, 0);
  return seconds;
}
