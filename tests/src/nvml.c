/* A stand-in for libnvidia-ml.so.1, written from NVML's API reference. It reads the same
   description of a host as the stand-in for nvidia-smi: see gpu_host.rs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, NO_DRIVER = 9, MISMATCH = 18 };
enum { INSTANCE = 100, SLOTS = 7 };

typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;

static char driver[32];
static int cards, used[16], instances[16];

int nvmlInit_v2(void) {
  FILE *host = fopen(getenv("GPU_HOST"), "r");
  if (fscanf(host, "%31s", driver) != 1) return 999;
  while (fscanf(host, "%d %d", &used[cards], &instances[cards]) == 2) cards++;
  fclose(host);
  if (!strcmp(driver, "hangs")) sleep(600);
  return !strcmp(driver, "unloaded") ? NO_DRIVER : !strcmp(driver, "mismatch") ? MISMATCH : OK;
}

int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = cards; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *device) { *device = index + 1; return OK; }
int nvmlDeviceGetName(intptr_t device, char *name, unsigned size) { snprintf(name, size, "Test GPU"); return OK; }
int nvmlDeviceGetMaxMigDeviceCount(intptr_t device, unsigned *count) { *count = SLOTS; return OK; }

int nvmlDeviceGetUUID(intptr_t device, char *uuid, unsigned size) {
  if (device < INSTANCE) snprintf(uuid, size, "GPU-%da", (int)device - 1);
  else snprintf(uuid, size, "MIG-%d-%d", (int)device / INSTANCE - 1, (int)device % INSTANCE);
  return OK;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t device, Memory *memory) {
  memory->total = 8192ULL << 20;
  memory->used = (unsigned long long)used[device - 1] << 20;
  return used[device - 1] < 0 ? NO_PERMISSION : OK;
}

int nvmlDeviceGetMigMode(intptr_t device, unsigned *current, unsigned *pending) {
  *current = *pending = 1;
  return instances[device - 1] < 0 ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t device, unsigned slot, intptr_t *instance) {
  *instance = device * INSTANCE + slot;
  return (int)slot < instances[device - 1] ? OK : NOT_FOUND;
}
