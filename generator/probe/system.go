package probe

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// hostname reads /proc/sys/kernel/hostname, up to its first dot.
func (r root) hostname() string {
	name, err := r.read("proc/sys/kernel/hostname")
	if err != nil {
		name, _ = os.Hostname()
	}
	short, _, _ := strings.Cut(name, ".")
	return cmp.Or(text.Line(short), "localhost")
}

var memTotal = regexp.MustCompile(`(?m)^MemTotal:\s+(\d{4,12}) kB$`)

// memoryMiB reads /proc/meminfo.
func (r root) memoryMiB() (int, error) {
	content, err := r.read("proc/meminfo")
	if err != nil {
		return 0, err
	}
	m := memTotal.FindStringSubmatch(content)
	if m == nil {
		return 0, fmt.Errorf("%s has no MemTotal", r.path("proc/meminfo"))
	}
	kib, err := strconv.Atoi(m[1])
	return kib / 1024, err
}

// unsupportedPlatform names the platform if its GPUs are not used through /dev/nvidiaN.
func (r root) unsupportedPlatform() string {
	switch {
	case r.exists("dev/dxg"):
		return "/dev/dxg shows that it is WSL"
	case r.exists("dev/nvgpu"):
		return "/dev/nvgpu shows that it is a Jetson"
	case r.exists("dev/nvhost-gpu"):
		return "/dev/nvhost-gpu shows that it is a Jetson"
	}
	return ""
}
