//go:build system

package system_test

import (
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// keepingLinks wraps a command, since each one in a sandbox gets a fresh copy of the node's /dev.
func keepingLinks(command []string) []string {
	const script = `"$@"; status=$?; [ ! -d /dev/gresgen ] || cp -a /dev/gresgen /mnt/node/dev; exit $status`
	// No systemd is running in the sandbox.
	return append([]string{"env", "SYSTEMD_OFFLINE=1", "sh", "-c", script, "keep"}, command...)
}

func (s *sandbox) installLinkUnit() {
	s.t.Helper()
	s.run("cp", "/srv/packaging/systemd/"+linkUnit, "/usr/lib/systemd/system")
}

func (s *sandbox) firstLink() string {
	s.t.Helper()
	return strings.TrimSpace(s.try("readlink", "/dev/gresgen/gpu0").Stdout)
}

// holdsBothOptions checks a v100-and-rtx that was set up with stable names and --keep-nvml.
func (s *sandbox) holdsBothOptions() {
	s.t.Helper()
	s.holds(sandboxGresConf, "\nAutoDetect=nvml\nName=gpu Type=tesla_v100-pcie-32gb File=/dev/gresgen/gpu0 ")
	expect.Equal(s.t, "the link", s.firstLink(), "../nvidia0")
	s.run("systemctl", "is-enabled", linkUnit)
}

// moveMinorsAndKeepLinks is what loading the driver again can do.
func (s *sandbox) moveMinorsAndKeepLinks() {
	s.t.Helper()
	s.run("cp", "-a", "/dev/gresgen", "/mnt/links")
	s.plug(withSwappedMinors())
	s.run("mv", "/mnt/links", "/mnt/node/dev/gresgen")
}

func TestAnsibleRoleSetsUpStableNamesAndKeepsNVML(t *testing.T) {
	t.Parallel()
	s := newAnsibleNode(t)
	s.installLinkUnit()
	play := keepingLinks(ansiblePlaybook("node.yml", "-e", "gresgen_device_names=stable gresgen_keep_nvml=true"))
	s.expect(append(play, "--check"), 0, "/dev/gresgen/gpu0")
	expect.Equal(t, "the link after check mode", s.firstLink(), "")

	s.expect(play, 0)
	s.holdsBothOptions()
	s.expect(play, 0, "changed=0")

	s.moveMinorsAndKeepLinks()
	s.expect(play, 0)
	expect.Equal(t, "the link after minors moved", s.firstLink(), "../nvidia2")
	expect.Equal(t, "restarts", s.applied(), 2)
}

func TestAnsibleFleetLinksTheNodesAndNotTheController(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	s.installLinkUnit()
	s.write("/mnt/hosts", "[controller]\nhead\n[gpu]\ngpu[1:2]\n"+ansibleLocal+ansibleGPUVars)
	placeHost(s, "gpu1", sim.Load("v100-and-rtx"))
	placeHost(s, "gpu2", withSwappedMinors())
	s.writeSlurmConf(strings.Replace(sandboxNodeLine, "node1", "gpu[1-2]", 1))
	s.write("/usr/bin/scontrol", scontrolThatOnlyReconfigures)

	s.expect(keepingLinks(ansiblePlaybook("fleet.yml", "-e", "gresgen_device_names=stable")), 0, "ignored=0")
	s.holds(sandboxGresConf, "NodeName=gpu[1-2] Name=gpu Type=tesla_v100-pcie-32gb File=/dev/gresgen/gpu0 ")
	links := s.run("readlink", "/mnt/gpu1/dev/gresgen/gpu0", "/mnt/gpu2/dev/gresgen/gpu0")
	expect.Equal(t, "the nodes' links", links, "../nvidia0\n../nvidia2\n")
	expect.Equal(t, "the controller's link", s.firstLink(), "")
}
