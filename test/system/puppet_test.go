//go:build system

package system_test

import (
	"encoding/json"
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// The statuses of puppet apply --detailed-exitcodes. Changes and failures add up.
const (
	puppetChanged = 2
	puppetFailed  = 4
)

func puppetApply(manifest string, args ...string) []string {
	command := []string{
		"puppet", "apply", "--detailed-exitcodes", "--color=false",
		"--modulepath", "/srv/examples/puppet", "-e", manifest,
	}
	return append(command, args...)
}

// puppetSlurmd is the sandbox's init script.
const puppetSlurmd = "service { 'slurmd': ensure => running, hasrestart => true }\n"

func TestPuppetClassChangesTheFileOnceAndKeepsItWhenTheDriverBreaks(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	const manifest = puppetSlurmd + "include gresgen"

	s.expect(puppetApply(manifest, "--noop"), 0, "Exec[gresgen write]/returns: current_value 'notrun'")
	expect.Equal(t, "files after --noop", s.run("ls", "-A", "/etc/slurm"), "cgroup.conf\nslurm.conf\n")
	expect.Equal(t, "restarts after --noop", s.applied(), 0)

	s.expect(puppetApply(manifest), puppetChanged)
	s.holds(sandboxGresConf, sandboxV100Line)
	expect.Equal(t, "restarts after the first run", s.applied(), 1)
	written := s.read(sandboxGresConf)

	s.expect(puppetApply(manifest), 0)

	s.plug(withBrokenDriver(withSwappedMinors()))
	s.expect(puppetApply(manifest), puppetFailed, "returned 3", "gresgen: error: ")
	expect.Equal(t, "gres.conf", s.read(sandboxGresConf), written)
	expect.Equal(t, "restarts in the end", s.applied(), 1)
}

func TestPuppetClassRestartsSlurmdOnlyOnceTheCheckPasses(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	s.writeSlurmConf(strings.Replace(sandboxNodeLine, "6000:2", "6000:3", 1))
	s.loseDeviceFile()
	const class = "class { 'gresgen': create_devices => true, args => ['--type', 'name:Tesla V100=v100'] }"
	apply := puppetApply(puppetSlurmd + class)
	s.expect(apply, puppetChanged+puppetFailed, "Exec[gresgen check]", "returned 1")
	s.holds(sandboxGresConf, "Type=v100 File=/dev/nvidia0 ")
	expect.Equal(t, "restarts after a failed check", s.applied(), 0)

	s.writeSlurmConf(strings.Replace(sandboxNodeLine, "tesla_v100-pcie-32gb", "v100", 1))
	s.expect(apply, puppetChanged)
	expect.Equal(t, "restarts once slurm.conf is fixed", s.applied(), 1)
}

func TestPuppetClassTestsAChangeAgainAfterVerifyHasFailed(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	const failsOnce = `#!/bin/sh
[ "$1" != verify ] || { echo >>/mnt/verified; ! mkdir /mnt/failed || exit 1; }
exec /usr/bin/gresgen "$@"
`
	s.write("/usr/local/bin/gresgen", failsOnce)
	apply := puppetApply(puppetSlurmd + "include gresgen")
	s.expect(apply, puppetChanged+puppetFailed, "Exec[gresgen verify]")
	s.expect(apply, puppetChanged)
	s.expect(apply, 0)
	expect.Equal(t, "the runs of verify", strings.Count(s.read("/mnt/verified"), "\n"), 2)
}

func TestPuppetAndFacterReadTheExternalFact(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	facter := []string{"facter", "--json", "--external-dir", "/srv/examples/puppet/gresgen/facts.d", "gresgen"}
	var facts struct{ Gresgen generator.Plan }
	s.must(json.Unmarshal([]byte(s.run(facter...)), &facts))
	checkPlanFact(t, facts.Gresgen)
	s.expect(puppetApply("notice($facts['gresgen']['nodes'][0]['gres'])"), 0, sandboxGres)

	s.plug(withBrokenDriver(sim.Load("v100-and-rtx")))
	expect.Equal(t, "Facter's complaints", s.expect(facter, 0, `"gresgen": null`).Stderr, "")
}

func TestPuppetClassSetsUpStableNamesAndKeepsNVML(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	const manifest = puppetSlurmd + "class { 'gresgen': device_names => 'stable', keep_nvml => true }"
	s.installLinkUnit()
	s.expect(keepingLinks(puppetApply(manifest, "--noop")), 0)
	expect.Equal(t, "the link after --noop", s.firstLink(), "")

	s.expect(keepingLinks(puppetApply(manifest)), puppetChanged)
	s.holdsBothOptions()
	s.expect(keepingLinks(puppetApply(manifest)), 0)

	s.moveMinorsAndKeepLinks()
	s.expect(keepingLinks(puppetApply(manifest)), puppetChanged)
	expect.Equal(t, "the link after minors moved", s.firstLink(), "../nvidia2")
	expect.Equal(t, "restarts", s.applied(), 2)
}
