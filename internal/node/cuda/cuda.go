package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>

enum { NO_LIBRARY = -1 };

// start_cuda returns the result of cuInit, and sets name for an error that the library can name.
static int start_cuda(const char **name) {
	void *library = dlopen("libcuda.so.1", RTLD_LAZY);
	int (*init)(unsigned int) = library ? dlsym(library, "cuInit") : NULL;
	if (!init) {
		*name = dlerror();
		return NO_LIBRARY;
	}
	int result = init(0);
	int (*name_of)(int, const char **) = dlsym(library, "cuGetErrorName");
	if (result != 0 && name_of) {
		name_of(result, name);
	}
	return result;
}
*/
import "C"

import (
	"errors"
	"fmt"
)

// Start calls cuInit. That can hang or crash, so it belongs in a process of its own.
func Start() error {
	var name *C.char
	result := C.start_cuda(&name) //nolint:gocritic // The finding is in the code that cgo writes.
	switch result {
	case 0:
		return nil
	case C.NO_LIBRARY:
		return errors.New(C.GoString(name))
	default:
		return fmt.Errorf("cuInit gives the error %d %s", result, C.GoString(name))
	}
}
