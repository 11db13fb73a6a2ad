//go:build system

package system_test

import (
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

const (
	refreshUnit   = "gresgen.service"
	linkUnit      = "gresgen-link.service"
	checkUnit     = "gresgen-check.service"
	rolloutUnit   = "gresgen-rollout.service"
	unitDirectory = "/etc/systemd/system/"
)

// withSystemd runs a shell command beside a real service manager that has the
// sandbox's system units. It is a user instance, so that it boots nothing, and it
// has a cgroup of its own below the test's.
const withSystemd = `#!/bin/sh
set -eu
export XDG_RUNTIME_DIR=/run/manager SYSTEMD_UNIT_PATH=/etc/systemd/system:
mkdir -p /run/systemd /run/cgroup $XDG_RUNTIME_DIR
mount -t tmpfs tmpfs $XDG_RUNTIME_DIR
mount -t tmpfs tmpfs /run/systemd
mkdir /run/systemd/system
mount -t cgroup2 cgroup2 /run/cgroup
cgroup=$(mktemp -d /run/cgroup/gresgen-test.XXXXXX)
sh -ec 'echo $$ >"$0/cgroup.procs"
	exec unshare --cgroup --mount sh -ec "mount -t cgroup2 cgroup2 /sys/fs/cgroup
		exec /lib/systemd/systemd --user"' "$cgroup" &
manager=$!
trap 'kill $manager || :; wait $manager || :; find "$cgroup" -depth -type d -delete' EXIT
until systemctl --user show-environment >/dev/null 2>&1; do
	kill -0 $manager
	sleep 0.05
done
sh -ec "$1"
`

// newUnitSandbox has the packaged units, and a slurmd.service that only saves the gres.conf it starts on.
func newUnitSandbox(t *testing.T) *sandbox {
	t.Helper()
	s := newGPUSandbox(t)
	s.run("sh", "-c", "rm /etc/init.d/slurmd && cp /srv/packaging/systemd/* "+unitDirectory)
	s.write("/usr/bin/with-systemd", withSystemd)
	s.write("/usr/sbin/note-start", "#!/bin/sh\necho slurmd >>/mnt/applied\ncat /etc/slurm/gres.conf >/mnt/seen || :\n")
	s.write(unitDirectory+"slurmd.service",
		"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/usr/sbin/note-start\n")
	return s
}

func startSlurmd(s *sandbox) {
	s.t.Helper()
	s.run("with-systemd", "systemctl --user start slurmd")
}

// slurmdIsHeldBack checks that slurmd does not start, because unit ends with status.
func slurmdIsHeldBack(s *sandbox, unit, status string) {
	s.t.Helper()
	before := s.applied()
	script := "systemctl --user start slurmd || systemctl --user show -p ExecMainStatus " + unit
	s.expect([]string{"with-systemd", script},
		0, "A dependency job for slurmd.service failed", "ExecMainStatus="+status+"\n")
	expect.Equal(s.t, "starts of slurmd", s.applied(), before)
}

func TestSystemdVerifiesTheUnits(t *testing.T) {
	t.Parallel()
	s := newUnitSandbox(t)
	expect.Equal(t, "complaints about "+rolloutUnit, s.try("systemd-analyze", "verify", "--man=no", unitDirectory+rolloutUnit), cluster.Result{})
	for _, unit := range []string{linkUnit, refreshUnit, checkUnit} {
		// verify only warns about most faults, so any output counts.
		complaints := func() string {
			result := s.try("systemd-analyze", "verify", "--man=no", unitDirectory+unit)
			if result.Status != 0 {
				return result.String()
			}
			return result.Stdout + result.Stderr
		}
		s.run("systemctl", "enable", unit)
		expect.Equal(t, "complaints about "+unit, complaints(), "")

		source := s.read(unitDirectory + unit)
		for _, fault := range []struct{ old, new, want string }{
			{old: "Before=", new: "Befor=", want: "Unknown key"},
			{old: "ExecStart=gresgen", new: "ExecStart=gresgem", want: "not executable"},
			{
				old:  "Before=",
				new:  "After=slurmd.service\nRequires=slurmd.service\nBefore=",
				want: "ordering cycle",
			},
		} {
			s.write(unitDirectory+unit, strings.Replace(source, fault.old, fault.new, 1))
			if got := complaints(); !strings.Contains(got, fault.want) {
				t.Errorf("%s with %q: want %q, got %q", unit, fault.new, fault.want, got)
			}
		}
		s.write(unitDirectory+unit, source)
	}
}

func TestSystemdUnitsWaitForNVIDIAsServicesAndTakeSettings(t *testing.T) {
	t.Parallel()
	s := newUnitSandbox(t)
	s.run("systemctl", "enable", refreshUnit, checkUnit)
	s.write("/etc/default/gresgen", "GRES_CONF=\"/mnt/own lines.conf\"\nGRESGEN_OPTIONS=\"--node-name node1\"\n")
	for _, service := range []string{"nvidia-persistenced", "nvidia-fabricmanager", "nvidia-mig-manager"} {
		// The device file appears only as the service ends.
		s.run("rm", "-f", "/mnt/node/dev/nvidia1", "/mnt/own lines.conf")
		s.write(unitDirectory+service+".service",
			"[Service]\nType=oneshot\nExecStart=sh -c 'sleep 1; touch /dev/nvidia1'\n")
		s.run("with-systemd", "systemctl --user start --no-block "+service+"; systemctl --user start slurmd")
		s.holds("/mnt/own lines.conf", "NodeName=node1 "+sandboxV100Line)
	}
	expect.Equal(t, "the default file", s.read(sandboxGresConf), "")
	expect.Equal(t, "starts of slurmd", s.applied(), 3)
}

func TestSystemdLinkUnitLetsSlurmdStartWithoutGPUsDriverOrFiles(t *testing.T) {
	t.Parallel()
	s := newUnitSandbox(t)
	withoutGPUs := sim.Load("v100-and-rtx")
	withoutGPUs.GPUs = nil
	s.plug(withoutGPUs)
	s.run("sh", "-c", "rm -r /etc/slurm /mnt/node/lib /mnt/node/proc/driver/* && ldconfig")
	s.write("/etc/gresgen/config.yaml", "{ not YAML")
	s.run("systemctl", "enable", linkUnit)
	s.run("with-systemd", "systemctl --user start slurmd; test ! -e /dev/gresgen")
	expect.Equal(t, "starts of slurmd", s.applied(), 1)
}

// fetchingSlurmd stands in for `slurmd -G`, with the controller's files in /mnt/controller.
const fetchingSlurmd = `#!/bin/sh
[ "$*" = "-G --conf-server head:6817 -N gpu7" ] || exit 1
mkdir -p /run/slurm/conf
cp /mnt/controller/* /run/slurm/conf
`

func TestSystemdCheckTakesTheControllerAndNodeNameFromSlurmdsSettings(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"/etc/default/slurmd", "/etc/sysconfig/slurmd"} {
		s := newUnitSandbox(t)
		s.writeSlurmConf(strings.Replace(sandboxNodeLine, "node1", "gpu7", 1))
		s.run("gresgen", "--output", sandboxGresConf)
		s.run("mv", "/etc/slurm", "/mnt/controller")
		s.write("/usr/sbin/slurmd", fetchingSlurmd)
		s.write(settings, `SLURMD_OPTIONS="-v --conf-server=head:6817 -N gpu7"`+"\n")
		s.run("systemctl", "enable", checkUnit)
		startSlurmd(s)
		expect.Equal(t, "starts of slurmd", s.applied(), 1)

		s.plug(withSwappedMinors())
		slurmdIsHeldBack(s, checkUnit, "1")
	}
}
