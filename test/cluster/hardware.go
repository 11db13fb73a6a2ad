package cluster

import (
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

// ServeChanges gives a node other hardware whenever the tool runs there, until the result is called.
func (c *Cluster) ServeChanges(change func(host string) *sim.Node) (stop func()) {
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
					m.Reboot(change(host))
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
