// A simulated libnvidia-ml.so.1. It reads "node.txt" from the directory that it
// was loaded from; description.go writes that file. It is built against NVIDIA's own
// header, and has what gresgen and Slurm's NVML plugin call.
//
// Two more files there stand for running work. A process that "uses" a GPU adds a
// line "PID MINOR MIB PERCENT" to "processes.txt". Each clock that is set adds a
// line "PCI KIND MHZ" to "clocks.txt".
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <nvml.h>

enum { MAX_GPUS = 32, MAX_SLICES = 7, MAX_CPUS = 1024, MAX_FAILURES = 16, MAX_PROCESSES = 16 };
enum { CPUS_PER_WORD = 64, CPU_WORDS = MAX_CPUS / CPUS_PER_WORD };
enum { MIB = 1 << 20 };
// These have the same values in the Go code.
enum { HANG = -1, CRASH = -2, SLOW = -3, MIG_UNSUPPORTED = -1 };
enum { SLOW_SECONDS = 2 };

// A device is a GPU, or a slice if it has a parent.
typedef struct device {
	char name[96], uuid[96];
	int number; // the GPU's position in the description
	int memory; // in MiB

	// Only a GPU has these.
	char pci[32];
	int minor, arch, major_cc, minor_cc, cores, display;
	int mig, next_mig;
	int status; // what asking for its handle returns
	int hidden;
	int recovery; // the action that the driver asks for
	unsigned long cpus[CPU_WORDS];
	char links[NVML_NVLINK_MAX_LINKS][32];
	int link_count;
	struct device *slices[MAX_SLICES];
	int denied_slices;

	// Only a slice has these.
	struct device *parent;
	int gi, ci, gi_cap, ci_cap, gi_size, ci_size;
} device;

typedef struct {
	char function[64];
	int gpu; // negative for any GPU
	int code;
} failure;

static device gpus[MAX_GPUS];
static int gpu_count;
static device *visible[MAX_GPUS];
static int visible_count;
static failure failures[MAX_FAILURES];
static int failure_count;
static char driver[32];
static char *directory;
static int confined;
static int started; // calls of nvmlInit, minus calls of nvmlShutdown

// As the real library does, leave out what the device cgroup denies.
static int denied(const char *format, int minor)
{
	char path[64];
	if (!confined)
		return 0;
	snprintf(path, sizeof path, format, minor);
	int fd = open(path, O_RDONLY);
	if (fd >= 0)
		close(fd);
	return fd < 0 && errno == EPERM;
}

// Each read_ function returns whether the line was of its kind.

static int read_failure(const char *line)
{
	failure *f = &failures[failure_count];
	if (sscanf(line, "fail %63s %d %d", f->function, &f->gpu, &f->code) != 3)
		return 0;
	failure_count++;
	return 1;
}

static int read_gpu(const char *line)
{
	device *gpu = &gpus[gpu_count];
	int fields = sscanf(line, "gpu %31s %95s %d %d %d.%d %d %d %d %d %d %d %d %95[^\n]",
			    gpu->pci, gpu->uuid, &gpu->minor, &gpu->arch, &gpu->major_cc, &gpu->minor_cc,
			    &gpu->memory, &gpu->cores, &gpu->display, &gpu->mig, &gpu->next_mig,
			    &gpu->status, &gpu->hidden, gpu->name);
	if (fields != 14)
		return 0;
	gpu->number = gpu_count++;
	// The description has \x1f for a line break in a name.
	for (char *c = gpu->name; *c; c++) {
		if (*c == '\x1f')
			*c = '\n';
	}
	if (!gpu->hidden && !denied("/dev/nvidia%d", gpu->minor))
		visible[visible_count++] = gpu;
	return 1;
}

static int read_cpu(const char *line, device *gpu)
{
	int cpu;
	if (sscanf(line, "cpu %d", &cpu) != 1)
		return 0;
	gpu->cpus[cpu / CPUS_PER_WORD] |= 1UL << (cpu % CPUS_PER_WORD);
	return 1;
}

static int read_link(const char *line, device *gpu)
{
	char peer[32];
	if (sscanf(line, "link %31s", peer) != 1)
		return 0;
	strcpy(gpu->links[gpu->link_count++], peer);
	return 1;
}

static int read_slice(const char *line, device *gpu)
{
	device slice = { .parent = gpu, .number = gpu->number };
	int index;
	int fields = sscanf(line, "slice %d %95s %d %d %d %d %d %d %d %95[^\n]",
			    &index, slice.uuid, &slice.gi, &slice.ci, &slice.gi_cap, &slice.ci_cap,
			    &slice.gi_size, &slice.ci_size, &slice.memory, slice.name);
	if (fields != 10)
		return 0;
	const char *cap_file = "/dev/nvidia-caps/nvidia-cap%d";
	if (denied(cap_file, slice.gi_cap) || denied(cap_file, slice.ci_cap)) {
		gpu->denied_slices++;
		return 1;
	}
	device *copy = malloc(sizeof slice);
	*copy = slice;
	// A denied slice leaves no gap in the indexes.
	gpu->slices[index - gpu->denied_slices] = copy;
	return 1;
}

static void read_line(const char *line)
{
	if (sscanf(line, "driver %31s", driver) == 1 || sscanf(line, "confined %d", &confined) == 1)
		return;
	if (read_failure(line) || read_gpu(line))
		return;
	// The other lines add to the latest GPU.
	if (gpu_count > 0) {
		device *gpu = &gpus[gpu_count - 1];
		if (sscanf(line, "recovery %d", &gpu->recovery) == 1)
			return;
		if (read_cpu(line, gpu) || read_link(line, gpu) || read_slice(line, gpu))
			return;
	}
	fprintf(stderr, "simulated NVML: bad line: %s", line);
	abort();
}

static FILE *open_beside_library(const char *name, const char *mode)
{
	char path[4096];
	snprintf(path, sizeof path, "%s/%s", directory, name);
	return fopen(path, mode);
}

static void read_description(void)
{
	char line[4096];
	memset(gpus, 0, sizeof gpus);
	gpu_count = 0;
	visible_count = 0;
	failure_count = 0;
	FILE *file = open_beside_library("node.txt", "r");
	if (!file)
		return;
	while (fgets(line, sizeof line, file))
		read_line(line);
	fclose(file);
}

__attribute__((constructor)) static void load(void)
{
	Dl_info self;
	dladdr(load, &self);
	directory = dirname(strdup(self.dli_fname));

	// Tests look for this file to learn whether the library was loaded at all.
	FILE *mark = open_beside_library("loaded", "a");
	if (mark)
		fclose(mark);
}

static int applies(const failure *f, const char *function, const device *d)
{
	if (strcmp(f->function, function) != 0)
		return 0;
	int any_gpu = f->gpu < 0;
	return any_gpu || (d && d->number == f->gpu);
}

// Returns the failure that the description sets for this call, if there is one.
static nvmlReturn_t injected(const char *function, const device *d)
{
	for (int i = 0; i < failure_count; i++) {
		const failure *f = &failures[i];
		if (!applies(f, function, d))
			continue;
		while (f->code == HANG)
			pause();
		if (f->code == CRASH)
			abort();
		if (f->code == SLOW) {
			sleep(SLOW_SECONDS);
			continue;
		}
		return f->code;
	}
	return NVML_SUCCESS;
}

#define REFUSE_IF(condition, code) \
	do { \
		if (condition) \
			return code; \
	} while (0)

// Each NVML function starts with one of the ENTER macros.
#define ENTER(d) \
	do { \
		nvmlReturn_t code = injected(__func__, d); \
		REFUSE_IF(code != NVML_SUCCESS, code); \
		REFUSE_IF(!started, NVML_ERROR_UNINITIALIZED); \
	} while (0)

// This declares d, the device that the argument "handle" points to.
#define ENTER_DEVICE \
	device *d = *(device **)&handle; \
	REFUSE_IF(!d, NVML_ERROR_INVALID_ARGUMENT); \
	ENTER(d)

#define ENTER_SLICE \
	ENTER_DEVICE; \
	REFUSE_IF(!d->parent, NVML_ERROR_NOT_SUPPORTED)

static nvmlReturn_t give_text(char *target, unsigned size, const char *text)
{
	REFUSE_IF(strlen(text) >= size, NVML_ERROR_INSUFFICIENT_SIZE);
	strcpy(target, text);
	return NVML_SUCCESS;
}

static nvmlReturn_t give_pci(nvmlPciInfo_t *pci, const char *address)
{
	unsigned function;
	memset(pci, 0, sizeof *pci);
	sscanf(address, "%x:%x:%x.%x", &pci->domain, &pci->bus, &pci->device, &function);
	snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.%X", pci->domain, pci->bus, pci->device, function);
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t code)
{
	switch (code) {
	case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
	case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
	case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
	case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
	case NVML_ERROR_FUNCTION_NOT_FOUND: return "Function Not Found";
	case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
	default: return "Unknown Error";
	}
}

nvmlReturn_t nvmlInit_v2(void)
{
	// The devices are listed now, since slurmstepd enters a job's cgroup after it loads the library.
	if (!started)
		read_description();
	nvmlReturn_t code = injected(__func__, NULL);
	if (code == NVML_SUCCESS)
		started++;
	return code;
}

nvmlReturn_t nvmlShutdown(void)
{
	ENTER(NULL);
	started--;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size)
{
	ENTER(NULL);
	return give_text(text, size, driver);
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char *text, unsigned size)
{
	ENTER(NULL);
	return give_text(text, size, driver);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	ENTER(NULL);
	*count = visible_count;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *handle)
{
	REFUSE_IF(index >= (unsigned)visible_count, NVML_ERROR_INVALID_ARGUMENT);
	ENTER(visible[index]);
	REFUSE_IF(visible[index]->status, visible[index]->status);
	*(device **)handle = visible[index];
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t handle, char *text, unsigned size)
{
	ENTER_DEVICE;
	return give_text(text, size, d->name);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t handle, char *text, unsigned size)
{
	ENTER_DEVICE;
	return give_text(text, size, d->uuid);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t handle, nvmlPciInfo_t *pci)
{
	ENTER_DEVICE;
	return give_pci(pci, d->pci);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t handle, unsigned *minor)
{
	ENTER_DEVICE;
	*minor = d->minor;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t handle, nvmlDeviceArchitecture_t *arch)
{
	ENTER_DEVICE;
	*arch = d->arch;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t handle, unsigned *cores)
{
	ENTER_DEVICE;
	*cores = d->cores;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t handle, nvmlEnableState_t *on)
{
	ENTER_DEVICE;
	*on = d->display;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t handle, int count, nvmlFieldValue_t *values)
{
	ENTER_DEVICE;
	for (int i = 0; i < count; i++) {
		int is_known = values[i].fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION && atoi(driver) >= 570;
		values[i].nvmlReturn = is_known ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
		values[i].valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		values[i].value.uiVal = d->recovery;
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t handle, int *major, int *minor)
{
	ENTER_DEVICE;
	*major = d->major_cc;
	*minor = d->minor_cc;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t *memory)
{
	ENTER_DEVICE;
	REFUSE_IF(!d->memory, NVML_ERROR_NOT_SUPPORTED);
	// A GPU in MIG mode reports its size only to root, and the tests simulate an ordinary user.
	REFUSE_IF(d->mig == NVML_DEVICE_MIG_ENABLE, NVML_ERROR_NO_PERMISSION);
	unsigned long long bytes = (unsigned long long)d->memory * MIB;
	*memory = (nvmlMemory_t){ .total = bytes, .free = bytes };
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t handle, unsigned words, unsigned long *mask)
{
	ENTER_DEVICE;
	for (unsigned i = 0; i < words; i++)
		mask[i] = i < CPU_WORDS ? d->cpus[i] : 0;
	return NVML_SUCCESS;
}

static nvmlReturn_t check_link(const device *d, unsigned link)
{
	REFUSE_IF(!d->link_count || d->mig == NVML_DEVICE_MIG_ENABLE, NVML_ERROR_NOT_SUPPORTED);
	return link < (unsigned)d->link_count ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t handle, unsigned link, nvmlEnableState_t *on)
{
	ENTER_DEVICE;
	nvmlReturn_t code = check_link(d, link);
	REFUSE_IF(code != NVML_SUCCESS, code);
	*on = NVML_FEATURE_ENABLED;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t handle, unsigned link, nvmlPciInfo_t *pci)
{
	ENTER_DEVICE;
	nvmlReturn_t code = check_link(d, link);
	REFUSE_IF(code != NVML_SUCCESS, code);
	return give_pci(pci, d->links[link]);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t handle, unsigned *now, unsigned *next)
{
	ENTER_DEVICE;
	REFUSE_IF(d->mig == MIG_UNSUPPORTED, NVML_ERROR_NOT_SUPPORTED);
	*now = d->mig;
	*next = d->next_mig;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t handle, unsigned *count)
{
	ENTER_DEVICE;
	*count = d->mig == MIG_UNSUPPORTED ? 0 : MAX_SLICES;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t handle, unsigned index, nvmlDevice_t *slice)
{
	ENTER_DEVICE;
	REFUSE_IF(index >= MAX_SLICES, NVML_ERROR_INVALID_ARGUMENT);
	REFUSE_IF(!d->slices[index], NVML_ERROR_NOT_FOUND);
	*(device **)slice = d->slices[index];
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t handle, unsigned *id)
{
	ENTER_SLICE;
	*id = d->gi;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t handle, unsigned *id)
{
	ENTER_SLICE;
	*id = d->ci;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t handle, nvmlDeviceAttributes_t *a)
{
	ENTER_SLICE;
	*a = (nvmlDeviceAttributes_t){
		.gpuInstanceSliceCount = d->gi_size,
		.computeInstanceSliceCount = d->ci_size,
		.memorySizeMB = d->memory,
	};
	return NVML_SUCCESS;
}

typedef struct {
	unsigned pid, memory_mib, percent;
} process;

// Reads the processes that use a GPU, and returns how many there are.
static unsigned read_processes(const device *d, process *found)
{
	unsigned count = 0;
	int minor;
	process p;
	FILE *file = open_beside_library("processes.txt", "r");
	if (!file)
		return 0;
	while (count < MAX_PROCESSES && fscanf(file, "%u %d %u %u", &p.pid, &minor, &p.memory_mib, &p.percent) == 4) {
		if (minor == d->minor)
			found[count++] = p;
	}
	fclose(file);
	return count;
}

// Sets the caller's count, as the real library does even if the list is too short.
static nvmlReturn_t give_count(unsigned *count, unsigned needed)
{
	unsigned room = *count;
	*count = needed;
	return room < needed ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t handle, unsigned *count, nvmlProcessInfo_t *list)
{
	ENTER_DEVICE;
	process found[MAX_PROCESSES];
	nvmlReturn_t code = give_count(count, read_processes(d, found));
	REFUSE_IF(code != NVML_SUCCESS, code);
	for (unsigned i = 0; i < *count; i++) {
		unsigned long long bytes = (unsigned long long)found[i].memory_mib * MIB;
		list[i] = (nvmlProcessInfo_t){ .pid = found[i].pid, .usedGpuMemory = bytes };
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t handle, unsigned *count, nvmlProcessInfo_t *list)
{
	ENTER_DEVICE;
	return give_count(count, 0);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t handle, nvmlProcessUtilizationSample_t *list,
					     unsigned *count, unsigned long long since)
{
	ENTER_DEVICE;
	process found[MAX_PROCESSES];
	nvmlReturn_t code = give_count(count, read_processes(d, found));
	REFUSE_IF(code != NVML_SUCCESS, code);
	for (unsigned i = 0; i < *count; i++)
		list[i] = (nvmlProcessUtilizationSample_t){ .pid = found[i].pid, .smUtil = found[i].percent };
	return NVML_SUCCESS;
}

// Every GPU has an A100's memory clock, and three of its graphics clocks. All are in MHz.
static const unsigned memory_clocks[] = { 1215 };
static const unsigned graphics_clocks[] = { 1410, 1005, 210 };

static nvmlReturn_t give_clocks(unsigned *count, unsigned *list, const unsigned *clocks, size_t size)
{
	nvmlReturn_t code = give_count(count, size / sizeof *clocks);
	REFUSE_IF(code != NVML_SUCCESS, code);
	memcpy(list, clocks, size);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSupportedMemoryClocks(nvmlDevice_t handle, unsigned *count, unsigned *list)
{
	ENTER_DEVICE;
	return give_clocks(count, list, memory_clocks, sizeof memory_clocks);
}

nvmlReturn_t nvmlDeviceGetSupportedGraphicsClocks(nvmlDevice_t handle, unsigned memory, unsigned *count, unsigned *list)
{
	ENTER_DEVICE;
	return give_clocks(count, list, graphics_clocks, sizeof graphics_clocks);
}

static nvmlReturn_t set_clock(const device *d, const char *kind, unsigned mhz)
{
	FILE *file = open_beside_library("clocks.txt", "a");
	REFUSE_IF(!file, NVML_ERROR_NO_PERMISSION);
	fprintf(file, "%s %s %u\n", d->pci, kind, mhz);
	fclose(file);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetApplicationsClocks(nvmlDevice_t handle, unsigned memory, unsigned graphics)
{
	ENTER_DEVICE;
	set_clock(d, "memory", memory);
	return set_clock(d, "graphics", graphics);
}

nvmlReturn_t nvmlDeviceSetMemoryLockedClocks(nvmlDevice_t handle, unsigned lowest, unsigned highest)
{
	ENTER_DEVICE;
	return set_clock(d, "memory", highest);
}

nvmlReturn_t nvmlDeviceSetGpuLockedClocks(nvmlDevice_t handle, unsigned lowest, unsigned highest)
{
	ENTER_DEVICE;
	return set_clock(d, "graphics", highest);
}

// Slurm's plugin also links against these. The aliases avoid conflicts with the
// header's prototypes.
#define UNSUPPORTED(name) \
	nvmlReturn_t stub_##name(void) __asm__(#name); \
	nvmlReturn_t stub_##name(void) \
	{ \
		return NVML_ERROR_NOT_SUPPORTED; \
	}

UNSUPPORTED(nvmlDeviceGetApplicationsClock)
UNSUPPORTED(nvmlDeviceGetClockInfo)
UNSUPPORTED(nvmlDeviceResetApplicationsClocks)
UNSUPPORTED(nvmlDeviceResetGpuLockedClocks)
UNSUPPORTED(nvmlDeviceResetMemoryLockedClocks)
