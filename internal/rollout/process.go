package rollout

import (
	"errors"
	"os"
	"strings"
	"syscall"
)

// process is that of a run. It has the boot, since its number is soon another's after a reboot.
type process struct {
	ID   int    `json:"id"`
	Boot string `json:"boot"`
}

func thisProcess() process {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return process{ID: os.Getpid(), Boot: strings.TrimSpace(string(boot))}
}

func (p process) exists() bool {
	return p.ID > 0 && p.Boot == thisProcess().Boot && !errors.Is(syscall.Kill(p.ID, 0), syscall.ESRCH)
}
