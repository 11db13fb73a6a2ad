package cluster

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// changeScript stands in for a tool that changes the hardware. The test does the work, since only it can.
const changeScript = `#!/bin/sh
printf '<%s>' "$0" "$@" >>/mnt/changes.log
echo >>/mnt/changes.log
! systemctl is-active slurmd >/dev/null || { echo "slurmd is running"; exit 9; }
touch /mnt/change-wanted
while [ -e /mnt/change-wanted ]; do sleep 0.05; done
echo "the hardware is changed"
`

// InstallChanger puts that tool on each node, under some names.
func (c *Cluster) InstallChanger(names ...string) {
	c.t.Helper()
	for _, m := range c.Nodes {
		for _, name := range names {
			m.Run("sh", "-c", `printf %s "$0" >"$1"; chmod +x "$1"`, changeScript, "/usr/local/bin/"+name)
		}
	}
}

// Change is what the tool does to one node.
type Change struct {
	After *sim.Node
	// Reboots drops the connection, ends every process of the tool's, and starts slurmd on the files that it has.
	Reboots bool
}

// ServeChanges answers the tool until the result is called.
func (c *Cluster) ServeChanges(change func(host string) Change) (stop func()) {
	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case <-ending:
				return
			case <-time.After(50 * time.Millisecond):
			}
			for host, m := range c.Nodes {
				if wanted := filepath.Join(m.Dir, "change-wanted"); exists(wanted) {
					c.apply(m, change(host))
					expect.NoError(c.t, os.Remove(wanted))
				}
			}
		}
	}()
	return func() {
		close(ending)
		<-ended
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (c *Cluster) apply(m *Machine, change Change) {
	if !change.Reboots {
		m.Reboot(change.After)
		return
	}
	c.SetReachable(m.Node.Host, false)
	m.Run("sh", "-c", `kill -s KILL -- "-$(cat "$(ls -t /var/lib/gresgen/run-*.pid-* | head -n 1)")"`)
	m.Reboot(change.After)
	expect.NoError(c.t, os.WriteFile(filepath.Join(m.Dir, "boot_id"), []byte(rand.Text()), 0o644))
	// With -b, slurmd reports a reboot. The controller compares its time, in seconds, with that of the node's last answer.
	time.Sleep(2 * time.Second)
	m.Run("sh", "-c", `cd /mnt; touch slurmd.options; cp slurmd.options kept; echo " -b" >>slurmd.options
		systemctl start slurmd; mv kept slurmd.options; sleep 2`)
	c.SetReachable(m.Node.Host, true)
}
