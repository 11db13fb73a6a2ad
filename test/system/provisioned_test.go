//go:build system

package system_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// bootProvisioned returns an interleaved machine that is its own controller, and has Ansible and Puppet
// beside its real Slurm. It is up on AutoDetect, whose numbers are not those of explicit lines.
func bootProvisioned(t *testing.T) *cluster.Machine {
	dir := t.TempDir()
	for _, name := range []string{"upper", "work", "root"} {
		expect.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	// Both are Debian 12.
	layers := projectScript(t, "slurm-chroot", "22.05") + ":" + projectScript(t, "debian-chroot", "tools")
	root := filepath.Join(dir, "root")
	expect.NoError(
		t,
		syscall.Mount("overlay", root, "overlay", 0, "lowerdir="+layers+",upperdir="+dir+"/upper,workdir="+dir+"/work"),
	)
	t.Cleanup(func() { _ = syscall.Unmount(root, syscall.MNT_DETACH) })

	m := cluster.Boot(
		t,
		cluster.Slurm{Version: "22.05", Root: root, Gresgen: gresgen, Library: library},
		small(sim.Load("interleaved")),
	)
	expect.NoError(t, os.CopyFS(filepath.Join(m.Dir, "examples"), os.DirFS("../../examples")))
	m.UseStandIns()
	// Ansible and Puppet take these for the daemons' services.
	m.Run("sh", "-ec", `for unit in slurmd slurmctld; do
		printf '#!/bin/sh\n[ $1 != status ] || set is-active\nexec /usr/local/bin/systemctl $1 %s\n' $unit >/etc/init.d/$unit
	done`)
	m.Write("hosts", "[gpu]\nnode1\n[controller]\nnode1\n"+ansibleLocal)
	m.Configure("GresTypes=gpu\nNodeName=node1"+interleavedLine, "AutoDetect=nvml\n")
	m.RestartController()
	m.Run("systemctl", "start", "slurmd")
	m.WaitUntilIdle("node1")
	return m
}

// onEachAnsible runs a test with the oldest ansible-core that is supported, and with a current one.
func onEachAnsible(t *testing.T, test func(t *testing.T, m *cluster.Machine, play func(name, variables string) cluster.Result)) {
	t.Parallel()
	for version, program := range map[string]string{"2.14": "/usr/bin/ansible-playbook", "2.20": "/opt/ansible/bin/ansible-playbook"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			m := bootProvisioned(t)
			ansible := []string{"env", "LANG=C.UTF-8", "HOME=/tmp", program}
			expect.Contains(t, m.Run(append(ansible, "--version")...), "core "+version)
			test(t, m, func(name, variables string) cluster.Result {
				return m.Try(append(ansible, "-i", "/etc/slurm/hosts", "/mnt/examples/ansible/"+name, "-e", variables)...)
			})
		})
	}
}

func expectRestartsInOrder(t *testing.T, m *cluster.Machine) {
	t.Helper()
	log := m.Read("systemctl.log")
	_, afterStop, _ := strings.Cut(log, "stop slurmd\n")
	_, afterController, _ := strings.Cut(afterStop, "start slurmctld\n")
	if !strings.Contains(afterController, "start slurmd\n") {
		t.Errorf("the order is wrong:\n%s", log)
	}
	expectResult(t, m.Try("scontrol", "show", "reservations"), 0, "No reservations")
	expect.Equal(t, "a job for two A40s", m.Srun("--gres=gpu:a40:2")[0].Open, bothA40s)
}

// expectDeferral runs a tool while the node has a job, which must change nothing.
func expectDeferral(t *testing.T, m *cluster.Machine, status int, run func() cluster.Result) {
	t.Helper()
	before := m.Read("etc/gres.conf") + m.Read("systemctl.log")
	job := strings.TrimSpace(m.Run("sbatch", "--parsable", "--output=/dev/null", "--gres=gpu:1", "--wrap=sleep 600"))
	m.Eventually("the job to run", func() bool { return m.Run("squeue", "--noheader", "--format=%T") == "RUNNING\n" })
	expectResult(t, run(), status, "deferred")
	expect.Equal(t, "the file and the restarts", m.Read("etc/gres.conf")+m.Read("systemctl.log"), before)
	m.Run("scancel", job)
	m.Eventually("the job to end", func() bool { return m.Run("squeue", "--noheader") == "" })
}

// expectOnlySlurmdToRestart takes a tool that writes explicit lines, with stable names if it is told to.
func expectOnlySlurmdToRestart(t *testing.T, m *cluster.Machine, changed, failed int, run func(isStable bool) cluster.Result) {
	t.Helper()
	before := m.Read("etc/gres.conf") + m.Read("systemctl.log")
	refusal := run(false)
	expectResult(t, refusal, failed, "the controller must restart for this change")
	expect.Equal(t, "the file and the restarts", m.Read("etc/gres.conf")+m.Read("systemctl.log"), before)
	m.Run("sh", "-ec", "cd /mnt; "+regexp.MustCompile(`gresgen sync --nodes [^']*'[^']*'`).FindString(refusal.Stdout+refusal.Stderr)+"; ACCEPT=yes sh rollout.sh")
	expectRestartsInOrder(t, m)

	m.Run("sh", "-c", "gresgen link; rm /mnt/systemctl.log")
	expectDeferral(t, m, changed, func() cluster.Result { return run(true) })
	expectDeferral(t, m, 1, func() cluster.Result {
		return m.Try("gresgen", "--output", "/etc/slurm/gres.conf", "--in-service", "--node-name", "node[1-2]")
	})
	expectResult(t, run(true), changed)
	expect.Contains(t, m.Read("etc/gres.conf"), "/dev/gresgen/gpu")
	expect.Contains(t, m.Read("systemctl.log"), "start slurmd\n")
	expect.Lacks(t, m.Read("systemctl.log"), "slurmctld")
	expect.Equal(t, "a job for two A40s", m.Srun("--gres=gpu:a40:2")[0].Open, bothA40s)
}

func policyFlags(isStable bool) string {
	if isStable {
		return `["--type-style", "short", "--device-names", "stable"]`
	}
	return `["--type-style", "short", "--force"]`
}

func TestTheAnsibleRoleRestartsOnlySlurmd(t *testing.T) {
	onEachAnsible(t, func(t *testing.T, m *cluster.Machine, play func(name, variables string) cluster.Result) {
		expectOnlySlurmdToRestart(t, m, 0, 2, func(isStable bool) cluster.Result {
			return play("node.yml", `{"gresgen_args": `+policyFlags(isStable)+`}`)
		})

		// The handlers run after the play's own tasks.
		const startsJob = `  tasks:
    - ansible.builtin.shell: sbatch --output=/dev/null --gres=gpu:1 --wrap='sleep 600' && until squeue | grep -q ' R '; do sleep 0.1; done
`
		m.Run("sh", "-c", `cd /mnt/examples/ansible; { cat node.yml; printf %s "$0"; } >busy.yml; : >/mnt/systemctl.log`, startsJob)
		minorNames := `{"gresgen_args": ` + policyFlags(false) + `}`
		expectResult(t, play("busy.yml", minorNames), 0)
		expect.Lacks(t, m.Read("etc/gres.conf")+m.Read("systemctl.log"), "/dev/gresgen/gpu", "start slurmd")
		m.Run("scancel", "--user=root")
		m.Eventually("the job to end", func() bool { return m.Run("squeue", "--noheader") == "" })
		expectResult(t, play("node.yml", minorNames), 0)
		expect.Contains(t, m.Read("systemctl.log"), "start slurmd\n")
	})
}

func TestThePuppetClassRestartsOnlySlurmd(t *testing.T) {
	t.Parallel()
	m := bootProvisioned(t)
	const service = `service { 'slurmd': ensure => running, provider => base, status => "systemctl is-active slurmd",
			start => "systemctl start slurmd", restart => "systemctl restart slurmd" }`
	expectOnlySlurmdToRestart(t, m, puppetChanged, puppetFailed, func(isStable bool) cluster.Result {
		manifest := service + "class { 'gresgen': args => " + policyFlags(isStable) + " }"
		return m.Try("env", "HOME=/tmp", "puppet", "apply", "--detailed-exitcodes", "--modulepath=/mnt/examples/puppet", "-e", manifest)
	})
}

func TestTheFleetPlaybookCarriesARollOutThrough(t *testing.T) { onEachAnsible(t, testFleetPlaybook) }

func testFleetPlaybook(t *testing.T, m *cluster.Machine, play func(name, variables string) cluster.Result) {
	// A healthy node on AutoDetect needs nothing.
	expectResult(t, play("fleet.yml", "{}"), 0)
	m.Write("silent-scontrol", "#!/bin/sh\nexit 1\n")
	m.Run("install", "/etc/slurm/silent-scontrol", "/usr/local/bin/scontrol")
	expectResult(t, play("fleet.yml", "{}"), 2, "pidof")
	m.Run("rm", "/usr/local/bin/scontrol")

	dead := m.Node.Clone()
	dead.GPUs[3].State = sim.Lost
	m.Reboot(dead)
	const rollOut = `{"gresgen_args": ["--fence", "nic"]`
	fence := func() cluster.Result { return play("fleet.yml", rollOut+`, "gresgen_dead_gpus": ["`+lastL4+`"]}`) }
	expectDeferral(t, m, 0, fence)
	expectResult(t, fence(), 0, "1 node tested")
	expectRestartsInOrder(t, m)

	// A GPU that has only gone must not become the configuration.
	dead = dead.Clone()
	dead.GPUs = []sim.GPU{dead.GPUs[0], dead.GPUs[2]}
	m.Reboot(dead)
	before := m.Read("etc/slurm.conf")
	expectResult(t, play("fleet.yml", rollOut+`, "gresgen_roll_out": true}`), 2, `"rc": 4`)
	expect.Equal(t, "slurm.conf", m.Read("etc/slurm.conf"), before)
}
