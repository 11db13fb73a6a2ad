//go:build system

package system_test

import (
	"regexp"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/test/cluster"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func TestTheTutorialEndsInJobsWithTheRightGPUs(t *testing.T) {
	t.Parallel()
	blocks := shellBlock.FindAllStringSubmatch(projectFile(t, "docs/tutorial.md"), -1)
	onEachSlurm(t, "workstation", func(t *testing.T, m *cluster.Machine) {
		m.Configure("", "")
		cgroupHost := cgroupOfHost(m)
		// The chroot is shared, so the packages' directories are made afresh.
		m.Run("sh", "-ec", `rm /etc/slurm/*; mount -t tmpfs tmpfs /var/lib
			install -d -o slurm /var/lib/slurm/slurmctld /var/lib/slurm/slurmd`)
		for _, block := range blocks {
			script := block[1]
			// The machine has Slurm already, and no systemd.
			if strings.HasPrefix(script, "apt ") || strings.HasPrefix(script, "systemctl ") {
				continue
			}
			if m.Version == "22.05" {
				script = strings.Replace(script, "type-style: short\n", "type-style: short\nfence: nic\n", 1)
			}
			m.Run("sh", "-ec", script)
		}
		m.Write("cgroup.conf", m.Read("etc/cgroup.conf")+cgroupHost)
		if state := m.Start(); state != cluster.Idle {
			t.Fatalf("the node is %s\n%s", state, m.Logs())
		}
		expect.Equal(t, "one GPU", m.Srun("--gres=gpu:1")[0].Open, []string{"/dev/nvidia0"})
		expect.Equal(t, "both GPUs", m.Srun("--gpus=rtx4090:2")[0].Open, []string{"/dev/nvidia0", "/dev/nvidia2"})
		expect.Equal(t, "jobs that run side by side", len(m.Hold(2, []string{"--gres=gpu:1"}, []string{"--gres=gpu:1"})), 2)
		expectResult(t, m.Try("gresgen", "verify"), 0, "0 errors")
		expect.Equal(t, "no GPU", m.Srun()[0].Open, nil)
		expect.Equal(t, "the patch from sync", m.Run("gresgen", "sync"), "")
	})
}
