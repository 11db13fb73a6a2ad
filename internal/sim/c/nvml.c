// A simulated libnvidia-ml.so.1. It reads "node.txt" from the folder that it was
// loaded from; library.go writes that file. It is built against NVIDIA's own
// header, and has what gresgen and Slurm's NVML plugin call.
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

enum { MAX_GPUS = 32, MAX_SLICES = 7, MAX_CPUS = 1024, MAX_FAILURES = 16, HANG = -1, CRASH = -2 };

typedef struct device {
	struct device *parent, *slices[MAX_SLICES];
	char name[96], uuid[96], pci[32], links[NVML_NVLINK_MAX_LINKS][32];
	int number, minor, arch, major_cc, minor_cc, memory, cores, display, mig, next_mig, status, hidden, link_count;
	int gi, ci, gi_cap, ci_cap, gi_size, ci_size;
	unsigned long cpus[MAX_CPUS / 64];
} device;

static device gpus[MAX_GPUS], *visible[MAX_GPUS];
static struct { char function[64]; int gpu, code; } failures[MAX_FAILURES];
static int gpu_count, visible_count, failure_count, confined, started;
static char driver[32];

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

static void read_line(const char *line)
{
	device *g = &gpus[gpu_count ? gpu_count - 1 : 0], *n = &gpus[gpu_count], s = { .parent = g };
	char word[256];
	int number;

	if (sscanf(line, "driver %31s", driver) == 1) {
	} else if (sscanf(line, "confined %d", &confined) == 1) {
	} else if (sscanf(line, "fail %63s %d %d", failures[failure_count].function, &failures[failure_count].gpu,
			  &failures[failure_count].code) == 3) {
		failure_count++;
	} else if (sscanf(line, "gpu %31s %95s %d %d %d.%d %d %d %d %d %d %d %d %95[^\n]", n->pci, n->uuid, &n->minor, &n->arch,
			  &n->major_cc, &n->minor_cc, &n->memory, &n->cores, &n->display, &n->mig, &n->next_mig, &n->status,
			  &n->hidden, n->name) == 14) {
		n->number = gpu_count++;
		for (char *c = n->name; (c = strchr(c, '\x1f'));)
			*c = '\n';
		if (!n->hidden && !denied("/dev/nvidia%d", n->minor))
			visible[visible_count++] = n;
	} else if (sscanf(line, "cpu %d", &number) == 1) {
		g->cpus[number / 64] |= 1UL << number % 64;
	} else if (sscanf(line, "link %31s", word) == 1) {
		strcpy(g->links[g->link_count++], word);
	} else if (sscanf(line, "slice %d %95s %d %d %d %d %d %d %d %95[^\n]", &number, s.uuid, &s.gi, &s.ci, &s.gi_cap, &s.ci_cap,
			  &s.gi_size, &s.ci_size, &s.memory, s.name) == 10) {
		const char *cap = "/dev/nvidia-caps/nvidia-cap%d";
		if (denied(cap, s.gi_cap) || denied(cap, s.ci_cap)) {
			g->hidden++;
			return;
		}
		s.number = g->number;
		*(g->slices[number - g->hidden] = malloc(sizeof s)) = s;
	} else {
		fprintf(stderr, "simulated NVML: bad line: %s", line);
		abort();
	}
}

__attribute__((constructor)) static void load(void)
{
	char line[4096];
	Dl_info self;
	dladdr(load, &self);
	char *copy = strdup(self.dli_fname), *dir = dirname(copy);

	// Tests look for this file to learn whether the library was loaded at all.
	snprintf(line, sizeof line, "%s/loaded", dir);
	close(open(line, O_CREAT | O_WRONLY, 0644));

	snprintf(line, sizeof line, "%s/node.txt", dir);
	FILE *file = fopen(line, "r");
	while (file && fgets(line, sizeof line, file))
		read_line(line);
	if (file)
		fclose(file);
	free(copy);
}

static nvmlReturn_t injected(const char *function, const device *d)
{
	for (int i = 0; i < failure_count; i++) {
		if (strcmp(failures[i].function, function) || (failures[i].gpu >= 0 && (!d || d->number != failures[i].gpu)))
			continue;
		while (failures[i].code == HANG)
			pause();
		if (failures[i].code == CRASH)
			abort();
		return failures[i].code;
	}
	return NVML_SUCCESS;
}

#define REFUSE_IF(condition, code) do { if (condition) return code; } while (0)
#define ENTER(d) do { nvmlReturn_t rc = injected(__func__, d); REFUSE_IF(rc, rc); REFUSE_IF(!started, NVML_ERROR_UNINITIALIZED); } while (0)
#define ENTER_DEVICE device *d = *(device **)&handle; REFUSE_IF(!d, NVML_ERROR_INVALID_ARGUMENT); ENTER(d)
#define ANSWER(target, value) return *(target) = (value), NVML_SUCCESS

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

nvmlReturn_t nvmlInit_v2(void) { nvmlReturn_t rc = injected(__func__, NULL); started += !rc; return rc; }
nvmlReturn_t nvmlShutdown(void) { ENTER(NULL); started--; return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { ENTER(NULL); return give_text(text, size, driver); }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *text, unsigned size) { ENTER(NULL); return give_text(text, size, driver); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { ENTER(NULL); ANSWER(count, visible_count); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *handle)
{
	REFUSE_IF(index >= (unsigned)visible_count, NVML_ERROR_INVALID_ARGUMENT);
	ENTER(visible[index]);
	REFUSE_IF(visible[index]->status, visible[index]->status);
	ANSWER((device **)handle, visible[index]);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t handle, char *text, unsigned size) { ENTER_DEVICE; return give_text(text, size, d->name); }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t handle, char *text, unsigned size) { ENTER_DEVICE; return give_text(text, size, d->uuid); }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t handle, nvmlPciInfo_t *pci) { ENTER_DEVICE; return give_pci(pci, d->pci); }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t handle, unsigned *minor) { ENTER_DEVICE; ANSWER(minor, d->minor); }
nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t handle, nvmlDeviceArchitecture_t *arch) { ENTER_DEVICE; ANSWER(arch, d->arch); }
nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t handle, unsigned *cores) { ENTER_DEVICE; ANSWER(cores, d->cores); }
nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t handle, nvmlEnableState_t *on) { ENTER_DEVICE; ANSWER(on, d->display); }

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t handle, int *major, int *minor)
{
	ENTER_DEVICE;
	*major = d->major_cc;
	ANSWER(minor, d->minor_cc);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t *memory)
{
	ENTER_DEVICE;
	REFUSE_IF(!d->memory, NVML_ERROR_NOT_SUPPORTED);
	// A sliced parent tells its size only to root, and the tests stand for any user.
	REFUSE_IF(d->mig == 1, NVML_ERROR_NO_PERMISSION);
	unsigned long long bytes = (unsigned long long)d->memory << 20;
	ANSWER(memory, ((nvmlMemory_t){ .total = bytes, .free = bytes }));
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t handle, unsigned words, unsigned long *mask)
{
	ENTER_DEVICE;
	for (unsigned i = 0; i < words; i++)
		mask[i] = i < MAX_CPUS / 64 ? d->cpus[i] : 0;
	return NVML_SUCCESS;
}

static nvmlReturn_t link_exists(const device *d, unsigned link)
{
	REFUSE_IF(!d->link_count || d->mig == 1, NVML_ERROR_NOT_SUPPORTED);
	return link < (unsigned)d->link_count ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t handle, unsigned link, nvmlEnableState_t *on)
{
	ENTER_DEVICE;
	REFUSE_IF(link_exists(d, link), link_exists(d, link));
	ANSWER(on, NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t handle, unsigned link, nvmlPciInfo_t *pci)
{
	ENTER_DEVICE;
	REFUSE_IF(link_exists(d, link), link_exists(d, link));
	return give_pci(pci, d->links[link]);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t handle, unsigned *now, unsigned *next)
{
	ENTER_DEVICE;
	REFUSE_IF(d->mig < 0, NVML_ERROR_NOT_SUPPORTED);
	*now = d->mig;
	ANSWER(next, d->next_mig);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t handle, unsigned *count) { ENTER_DEVICE; ANSWER(count, d->mig < 0 ? 0 : MAX_SLICES); }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t handle, unsigned index, nvmlDevice_t *slice)
{
	ENTER_DEVICE;
	REFUSE_IF(index >= MAX_SLICES, NVML_ERROR_INVALID_ARGUMENT);
	REFUSE_IF(!d->slices[index], NVML_ERROR_NOT_FOUND);
	ANSWER((device **)slice, d->slices[index]);
}

#define ENTER_SLICE ENTER_DEVICE; REFUSE_IF(!d->parent, NVML_ERROR_NOT_SUPPORTED)
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t handle, unsigned *id) { ENTER_SLICE; ANSWER(id, d->gi); }
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t handle, unsigned *id) { ENTER_SLICE; ANSWER(id, d->ci); }

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t handle, nvmlDeviceAttributes_t *a)
{
	ENTER_SLICE;
	ANSWER(a, ((nvmlDeviceAttributes_t){ .gpuInstanceSliceCount = d->gi_size, .computeInstanceSliceCount = d->ci_size, .memorySizeMB = d->memory }));
}

// Slurm's plugin links against these, for clocks and accounting. The aliases
// get round the header's prototypes.
#define UNSUPPORTED(name) nvmlReturn_t stub_##name(void) __asm__(#name); nvmlReturn_t stub_##name(void) { return NVML_ERROR_NOT_SUPPORTED; }
UNSUPPORTED(nvmlDeviceGetApplicationsClock)
UNSUPPORTED(nvmlDeviceGetClockInfo)
UNSUPPORTED(nvmlDeviceGetComputeRunningProcesses_v3)
UNSUPPORTED(nvmlDeviceGetGraphicsRunningProcesses_v3)
UNSUPPORTED(nvmlDeviceGetProcessUtilization)
UNSUPPORTED(nvmlDeviceGetSupportedGraphicsClocks)
UNSUPPORTED(nvmlDeviceGetSupportedMemoryClocks)
UNSUPPORTED(nvmlDeviceResetApplicationsClocks)
UNSUPPORTED(nvmlDeviceResetGpuLockedClocks)
UNSUPPORTED(nvmlDeviceResetMemoryLockedClocks)
UNSUPPORTED(nvmlDeviceSetApplicationsClocks)
UNSUPPORTED(nvmlDeviceSetGpuLockedClocks)
UNSUPPORTED(nvmlDeviceSetMemoryLockedClocks)
