/* A stand-in for libnvidia-ml.so.1, written from nvml.h. It reads the same
   description of a host as the stand-in for nvidia-smi: see gpu_host.rs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7 };
enum { NO_DRIVER = 9, TIMEOUT = 10, LOST = 15, NEEDS_RESET = 16, MISMATCH = 18, BAD_VERSION = 25 };
enum { INSTANCE = 100, SLOTS = 7 };

typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned id, scope; long long time, latency; int type, result; unsigned long long value; } Field;
typedef struct { unsigned pid; unsigned long long used; unsigned instance, compute_instance; } Holder;
typedef struct { unsigned char cluster[16]; int status; unsigned clique; unsigned char state; } Fabric;
typedef struct { unsigned version; Fabric fabric; unsigned health; } FabricV2;

static char driver[32], health[16][16], model[16][16];
static int cards, used[16], instances[16], holder[16];

static int is(intptr_t device, const char *state) { return !strcmp(health[device - 1], state); }
static int is_model(intptr_t device, const char *name) { return !strcmp(model[device - 1], name); }

static int is_alive(int pid) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
  FILE *line = fopen(path, "r");
  return line && fgetc(line) != EOF;
}

int nvmlInit_v2(void) {
  FILE *host = fopen(getenv("GPU_HOST"), "r");
  if (fscanf(host, "%31s", driver) != 1) return 999;
  for (char line[64]; fgets(line, sizeof line, host);) {
    if (sscanf(line, "%d %d %15s %d %15s", &used[cards], &instances[cards], health[cards], &holder[cards], model[cards]) < 2) continue;
    if (holder[cards] && !is_alive(holder[cards])) used[cards] = holder[cards] = 0;
    cards++;
  }
  fclose(host);
  if (!strcmp(driver, "hangs")) sleep(600);
  return !strcmp(driver, "unloaded") ? NO_DRIVER : !strcmp(driver, "mismatch") ? MISMATCH : OK;
}

int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = cards; return OK; }
int nvmlDeviceGetMaxMigDeviceCount(intptr_t device, unsigned *count) { *count = SLOTS; return OK; }

int nvmlDeviceGetName(intptr_t device, char *name, unsigned size) {
  snprintf(name, size, "%s", is_model(device, "t400") ? "NVIDIA T400 4GB" : is_model(device, "gb10") ? "NVIDIA GB10"
           : is_model(device, "gh200") ? "NVIDIA GH200 480GB" : "Test GPU");
  return OK;
}

int nvmlDeviceGetUUID(intptr_t device, char *uuid, unsigned size) {
  if (device < INSTANCE) snprintf(uuid, size, "GPU-%da", (int)device - 1);
  else snprintf(uuid, size, "MIG-%d-%d", (int)device / INSTANCE - 1, (int)device % INSTANCE);
  return OK;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t device, Memory *memory) {
  intptr_t card = device < INSTANCE ? device : device / INSTANCE;
  unsigned long long total = device != card ? 1024 : is_model(card, "t400") ? 4096 : is_model(card, "gh200") ? 97871 : 8192;
  memory->total = total << 20;
  memory->used = device != card && device % INSTANCE ? 0 : (unsigned long long)used[card - 1] << 20;
  return is_model(card, "gb10") ? NOT_SUPPORTED : used[card - 1] < 0 ? NO_PERMISSION : OK;
}

int nvmlDeviceGetMigMode(intptr_t device, unsigned *current, unsigned *pending) {
  *current = *pending = instances[device - 1] >= 0;
  return is_model(device, "t400") ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t device, unsigned slot, intptr_t *instance) {
  *instance = device * INSTANCE + slot;
  return (int)slot < instances[device - 1] ? OK : NOT_FOUND;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *device) {
  *device = index + 1;
  return is(*device, "lost") ? LOST : is(*device, "forbidden") ? NO_PERMISSION : OK;
}

int nvmlDeviceGetPerformanceState(intptr_t device, int *state) {
  *state = 0;
  return is(device, "reset") ? NEEDS_RESET : OK;
}

int nvmlDeviceGetTotalEccErrors(intptr_t device, int type, int counter, unsigned long long *count) {
  *count = is(device, "ecc");
  return is_model(device, "t400") ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetComputeMode(intptr_t device, int *mode) {
  *mode = is(device, "exclusive") ? 3 : is(device, "prohibited") ? 2 : 0;
  return OK;
}

int nvmlDeviceGetRetiredPagesPendingStatus(intptr_t device, int *pending) {
  *pending = 1;
  return is(device, "pages") ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetGpuFabricInfo(intptr_t device, Fabric *fabric) {
  fabric->state = is_model(device, "t400") ? 0 : is(device, "unjoined") ? 1 : is(device, "joining") ? 2 : 3;
  fabric->status = is(device, "refused") ? TIMEOUT : OK;
  return OK;
}

int nvmlDeviceGetGpuFabricInfoV(intptr_t device, FabricV2 *info) {
  if (info->version != (sizeof *info | 2 << 24)) abort();
  return !strcmp(driver, "old") ? BAD_VERSION : nvmlDeviceGetGpuFabricInfo(device, &info->fabric);
}

int nvmlDeviceGetFieldValues(intptr_t device, int count, Field *field) {
  field->type = 1;
  field->value = field->id == 230 && is(device, "reboot") ? 2 : field->id == 145 && is(device, "rows");
  field->result = field->id == 230 && !strcmp(driver, "old") ? INVALID : OK;
  return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t device, unsigned *count, Holder *holders) {
  *count = holder[device - 1] != 0;
  if (!holders) return *count ? TOO_SMALL : OK;
  *holders = (Holder){holder[device - 1], (unsigned long long)used[device - 1] << 20};
  return OK;
}
