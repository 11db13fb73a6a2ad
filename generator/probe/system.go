package probe

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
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

// aliases returns the host's other names in /etc/hosts, by which slurmd also looks for its node.
func (r root) aliases(host string) (aliases []string) {
	content, _ := r.read("etc/hosts")
	for line := range strings.Lines(content) {
		entry, _, _ := strings.Cut(line, "#")
		var names []string
		for i, field := range strings.Fields(entry) {
			// The first field is the address.
			if short, _, _ := strings.Cut(field, "."); i > 0 && hostlist.ValidName(short) {
				names = append(names, short)
			}
		}
		for _, name := range names {
			isNew := name != host && !strings.HasPrefix(name, "localhost") && !slices.Contains(aliases, name)
			if isNew && slices.Contains(names, host) {
				aliases = append(aliases, name)
			}
		}
	}
	return aliases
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
