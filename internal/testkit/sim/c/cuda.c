// A simulated libcuda.so.1. cuInit gives the number that is in a file beside the
// library, whose name ends in .error, and succeeds if there is no such file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int cuInit(unsigned int flags) {
	Dl_info self;
	char path[4096];
	int error = 0;
	if (flags != 0 || !dladdr((void *)cuInit, &self)) {
		return 1;
	}
	snprintf(path, sizeof path, "%s.error", self.dli_fname);
	FILE *file = fopen(path, "r");
	if (file) {
		if (fscanf(file, "%d", &error) != 1) {
			error = 999;
		}
		fclose(file);
	}
	return error;
}

int cuGetErrorName(int error, const char **name) {
	*name = error == 802 ? "CUDA_ERROR_SYSTEM_NOT_READY" : NULL;
	return *name ? 0 : 1;
}
