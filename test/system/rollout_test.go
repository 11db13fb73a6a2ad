//go:build system

package system_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

const (
	scriptPath = "/mnt/rollout.sh"
	lastL4     = "0000:e3:00.0"
)

var everyRelease = flag.Bool("every-release", false, "run each roll-out under every Slurm release, and not one")

// running is a cluster of n1, n2 and n3 whose daemons are up.
type running struct {
	*cluster.Cluster
	t *testing.T
}

// onRunning runs a test on a configless cluster and on one with copies. The tests take the releases in turn.
// Prepare may change the files before the daemons start.
func onRunning(t *testing.T, hardware string, prepare func(running), test func(running)) {
	for mode, name := range []string{"copies", "configless"} {
		turn := (int(crc32.ChecksumIEEE([]byte(t.Name()))) + mode) % len(slurms)
		for release, slurm := range slurms {
			if release != turn && !*everyRelease {
				continue
			}
			t.Run(name+"/"+slurm.Version, func(t *testing.T) {
				t.Parallel()
				c := running{bootThree(t, slurm, hardware), t}
				c.IsConfigless = name == "configless"
				prepare(c)
				c.Restart(threeNodes...)
				c.forgetRestarts()
				test(c)
			})
		}
	}
}

func withAutoDetect(c running) {
	c.Configure("GresTypes=gpu\nNodeName=n[1-3]"+interleavedLine, "# Ångström's Á, $(x) and `y`\r\nAutoDetect=nvml")
}

// withGeneratedLines gives the cluster gresgen's own files.
func withGeneratedLines(c running) {
	generated := func(format string) string {
		result := probeAnd(c.Cluster, "n[1-3]", "", "--type-style", "short", "--format", format)
		expectResult(c.t, result, 0)
		return result.Stdout
	}
	c.Configure(generated("slurm.conf"), generated("gres.conf"))
}

func (c running) forgetRestarts() {
	for _, m := range c.Nodes {
		m.Run("rm", "-f", "/mnt/systemctl.log")
	}
	c.Run("rm", "-f", "/mnt/systemctl.log")
}

// restarted returns the hosts on which a daemon was started since forgetRestarts.
func (c running) restarted() (hosts []string) {
	if strings.Contains(c.Read("systemctl.log"), "start") {
		hosts = append(hosts, "head")
	}
	for name, m := range c.Nodes {
		if strings.Contains(m.Read("systemctl.log"), "start slurmd") {
			hosts = append(hosts, name)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// plan writes the script, and makes sure that nothing else changes.
func (c running) plan(nodes, command string, flags ...string) {
	c.t.Helper()
	before := c.files()
	status := map[string]int{"sync": 1, "migrate": 0}[command]
	expectResult(
		c.t,
		probeAnd(c.Cluster, nodes, append([]string{command, "--script", scriptPath}, flags...)...),
		status,
	)
	expect.Equal(c.t, "the files", c.files(), before)
	if out, err := exec.Command("shellcheck", filepath.Join(c.Dir, "rollout.sh")).CombinedOutput(); err != nil {
		c.t.Errorf("shellcheck: %v\n%s", err, out)
	}
}
func (c running) files() string { return c.Read("etc/slurm.conf") + c.Read("etc/gres.conf") }

// roll runs the script. Words before it are variables.
func (c running) roll(variables ...string) cluster.Result {
	return c.Try(slices.Concat([]string{"env"}, variables, []string{"dash", scriptPath})...)
}

func (c running) expectDone(result cluster.Result, texts ...string) {
	c.t.Helper()
	expectResult(c.t, result, 0, append(texts, "Done")...)
	c.expectRightAndFree()
}

func (c running) expectRightAndFree() {
	c.t.Helper()
	expectResult(c.t, c.Try("scontrol", "show", "reservations"), 0, "No reservations")
	expectResult(c.t, probeAnd(c.Cluster, "n[1-3]", "verify"), 0, "0 errors")
}

func (c running) job(node string, options ...string) []string {
	c.t.Helper()
	return c.Srun(append(options, "--nodelist="+node)...)[0].Open
}

// reboot changes a node's hardware, and starts its slurmd with the files that it has.
func (c running) reboot(hardware *sim.Node) {
	m := c.Nodes[hardware.Host]
	m.Run("systemctl", "stop", "slurmd")
	m.Reboot(small(hardware))
	m.Run("systemctl", "start", "slurmd")
}

var bothA40s = []string{"/dev/nvidia0", "/dev/nvidia2"}

func TestRollOutAMigrationWhileAJobRunsAndANodeIsDrained(t *testing.T) {
	onRunning(t, "interleaved", withAutoDetect, func(c running) {
		job := startJob(c.Cluster)
		c.Run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=bad fan [it's $(loud)]")
		c.plan("n[1-3]", "migrate")
		c.Run("sh", "-c", "dash "+scriptPath+" >/mnt/out 2>&1 &")
		c.Eventually("the wait", func() bool { return strings.Contains(c.Read("out"), "with --nodes") })
		expectResult(
			c.t,
			cluster.Result{Stdout: c.Read("out")},
			0,
			"1 of 3 nodes wait (n1), and the last job has no time limit",
		)
		expect.Equal(c.t, "the restarts while the job runs", c.restarted(), nil)
		expect.Equal(c.t, "whether a held node takes a job", c.Try("srun", "--immediate", "--nodelist=n3", "true").Status, 1)

		c.Nodes["n1"].Run("touch", "/mnt/finish")
		c.Eventually("the end", func() bool { return regexp.MustCompile("Done|stopped:").MatchString(c.Read("out")) })
		c.expectDone(cluster.Result{Stdout: c.Read("out")}, "same reason: n2", "2 nodes tested")
		expect.Equal(c.t, "what the job had at its end", c.Nodes["n1"].SightsOf(job)[0].Open, []string{"/dev/nvidia0"})
		expectResult(c.t, c.Try("scontrol", "show", "job", job), 0, "JobState=COMPLETED")
		expect.Equal(
			c.t,
			"the drained node",
			c.Run("sinfo", "--noheader", "--nodes=n2", "--format=%T %E"),
			"drained bad fan [it's $(loud)]\n",
		)
		expect.Equal(c.t, "a job for two A40s", c.job("n1", "--gres=gpu:a40:2"), bothA40s)

		c.forgetRestarts()
		expectResult(c.t, c.roll(), 0, "done already")
		expect.Equal(c.t, "the restarts of a second run", c.restarted(), nil)
	})
}

func TestRollOutADeadGPU(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		dead := sitetest.Named("interleaved", "n2")
		dead.GPUs = dead.GPUs[:3]
		c.reboot(dead)
		// Slurm does this once slurmd has waited in vain for the missing file.
		c.Run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=Not responding")
		c.plan("n[1-3]", "sync")
		c.expectDone(c.roll(), "1 node tested")
		expect.Equal(c.t, "the restarts", c.restarted(), []string{"head", "n2"})
		expect.Equal(c.t, "a job for every GPU", len(c.job("n2", "--gres=gpu:3")), 3)
	})
}

// newerScontrol stands in for that of 26.11, which cannot be run here. It logs its arguments.
const newerScontrol = `#!/bin/bash
[ "$1" != --version ] || exec echo slurm 26.11.0
echo "$*" >>/mnt/scontrol.log
exec /usr/bin/scontrol "${@/RESUME_KEEP_TRES/RESUME}"
`

func TestRollOutResumesNoDrainedGPUFrom2611(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.Run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=gres/gpu count too low")
		c.plan("n2", "sync", "--type", "name:A40=big")
		c.Write("scontrol", newerScontrol)
		c.Run("cp", "/etc/slurm/scontrol", "/usr/local/bin")
		c.expectDone(c.roll(), "1 node tested")
		resumes := regexp.MustCompile(`State=RESUME\w*`).FindAllString(c.Read("scontrol.log"), -1)
		expect.Equal(c.t, "how the node is resumed", resumes, []string{"State=RESUME_KEEP_TRES"})
	})
}

func TestRollOutANodeThatSlurmHasMarkedInvalid(t *testing.T) {
	onRunning(t, "interleaved", withAutoDetect, func(c running) {
		dead := sitetest.Named("interleaved", "n2")
		dead.GPUs = dead.GPUs[:3]
		c.reboot(dead)
		c.Eventually("the drain", func() bool { return strings.Contains(c.Run("sinfo", "--list-reasons"), "gres/gpu") })
		c.plan("n[1-3]", "sync")
		c.expectDone(c.roll(), "1 node tested")
		expect.Equal(c.t, "a job for every GPU", len(c.job("n2", "--gres=gpu:3")), 3)
	})
}

func TestRollOutAReslicedNode(t *testing.T) {
	onRunning(t, "a100-mig", withGeneratedLines, func(c running) {
		c.reboot(sitetest.Resliced(sitetest.Named("a100-mig", "n3")))
		c.plan("n[1-3]", "sync")
		c.expectDone(c.roll(), "1 node tested")
		expect.Equal(
			c.t,
			"the job's slice",
			deviceOf(c.t, c.Nodes["n3"], c.job("n3", "--gres=gpu:a100_3g.20gb:1")).Profile,
			"3g.20gb",
		)
	})
}

func TestRollOutARenamedTypeAndGoBack(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		before := c.files()
		oldSlurmConf := c.Read("etc/slurm.conf")
		oldGresConf := c.Read("etc/gres.conf")
		pending := strings.TrimSpace(c.Run("sbatch", "--parsable", "--hold", "--gres=gpu:a40:1", "--wrap=true"))
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		c.expectDone(c.roll(), "job "+pending+" of root is pending and asks for a40, which becomes big")
		expect.Equal(c.t, "a job for the new type", c.job("n3", "--gres=gpu:big:2"), bothA40s)

		// Configuration management has put the old files back, and has restarted nothing.
		c.Write("slurm.conf", oldSlurmConf)
		c.Write("gres.conf", oldGresConf)
		c.expectDone(c.Try("dash", scriptPath, "back"), "3 nodes tested")
		expect.Equal(c.t, "the files", c.files(), before)
		expect.Equal(c.t, "a job for the old type", c.job("n3", "--gres=gpu:a40:2"), bothA40s)
	})
}

func TestRollOutTheFixForOverstatedMemory(t *testing.T) {
	prepare := func(c running) {
		withGeneratedLines(c)
		c.Write("slurm.conf", strings.NewReplacer(
			"\nGresTypes=gpu", "\nGresTypes=gpu,vram",
			"gpu:l4:2", "gpu:l4:2,vram:no_consume:80G",
		).Replace(c.Read("etc/slurm.conf")))
		c.CopyFiles(threeNodes...)
	}
	onRunning(t, "interleaved", prepare, func(c running) {
		const tooMuch = "--gres=gpu:l4:1,vram:80G"
		expect.Equal(c.t, "whether a job for too much is refused at first", c.Refuses(tooMuch), false)
		report := probeAnd(c.Cluster, "n[1-3]", "check")
		fix := regexp.MustCompile("`(gresgen sync --attr .*)`").FindStringSubmatch(report.Stdout)
		if fix == nil {
			c.t.Fatalf("check gives no command: %s", report)
		}
		plan := "pdsh -w 'n[1-3]' gresgen probe | " + fix[1] + " --inventory - --script " + scriptPath
		expectResult(c.t, c.Try("sh", "-c", plan), 1)
		c.expectDone(c.roll(), "3 nodes tested")
		expect.Equal(c.t, "whether it is refused in the end", c.Refuses(tooMuch), true)
		expect.Equal(c.t, "a job for what an L4 has", len(c.job("n1", "--gres=gpu:l4:1,vram:24G")), 1)
	})
}

func (c running) addNodes(names ...string) {
	for _, name := range names {
		c.Add(small(sitetest.Named("interleaved", name)))
	}
	c.Introduce()
	c.CopyFiles(names...)
}

func TestRollOutNewNodesAndGoBack(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		job := startJob(c.Cluster)
		c.addNodes("n4", "n5")
		c.plan("n[1-5]", "sync")
		c.Run("sh", "-c", "echo --broken >/mnt/slurmctld.options")
		expectResult(c.t, c.roll("WAIT_SECONDS=1"), 1, "slurmctld has not come back")
		c.Nodes["n1"].Run("systemctl", "is-active", "slurmd")
		c.Run("rm", "/mnt/slurmctld.options")
		expectResult(c.t, c.roll(), 0, "2 nodes tested", "Done")
		expect.Equal(c.t, "a job on a new node", c.job("n5", "--gres=gpu:a40:2"), bothA40s)
		c.expectDone(c.Try("dash", scriptPath, "back"))
		expect.Equal(c.t, "the nodes", c.Run("sinfo", "--noheader", "--format=%N"), "n[1-3]\n")
		expect.Equal(c.t, "the job on an old node", c.Run("squeue", "--noheader", "--format=%i %T"), job+" RUNNING\n")
	})
}

func TestRollOutStableNames(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--device-names", "stable")
		c.expectDone(c.roll(), "create the links", "3 nodes tested")
		expectResult(c.t, c.Try("cat", "/etc/slurm/gres.conf"), 0, "/dev/gresgen/gpu")
		expectResult(c.t, c.Nodes["n1"].Try("cat", "/mnt/systemctl.log"), 0, "enable gresgen-link\nstop slurmd\n")
	})
}

func TestRollOutFeaturesWithoutAWaitOrASlurmdRestart(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		startJob(c.Cluster)
		c.plan("n[1-3]", "sync", "--feature", "fast")
		c.Run("cp", "/mnt/hosts/n1", "/mnt/hosts/login.example.org")
		c.Nodes["n1"].Write("slurm.conf", c.Read("etc/slurm.conf"))
		c.expectDone(c.roll("OTHER_HOSTS=login.example.org"))
		expect.Equal(c.t, "the restarts", c.restarted(), []string{"head"})
		expect.Equal(c.t, "a job by constraint", len(c.job("n2", "--constraint=gpu_fast", "--gres=gpu:1")), 1)
		if !c.IsConfigless {
			expect.Equal(c.t, "a node's copy", c.Nodes["n3"].Read("etc/slurm.conf"), c.Read("etc/slurm.conf"))
		}
	})
}

func TestRollOutStopsAtANodeThatCannotBeReachedAndAtEditedFiles(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		before := c.files()
		expectUntouched := func(texts ...string) {
			c.t.Helper()
			expectResult(c.t, c.roll(), 1, append(texts, "has changed no file", "To go on", "To go back")...)
			expect.Equal(c.t, "the restarts", c.restarted(), nil)
			expectResult(c.t, c.Try("scontrol", "show", "reservations"), 0, "No reservations")
		}
		edited := []*cluster.Machine{c.Machine, c.Nodes["n2"]}
		if c.IsConfigless {
			edited = edited[:1]
		}
		for _, m := range edited {
			original := m.Read("etc/gres.conf")
			m.Write("gres.conf", original+"# edited\n")
			expectUntouched("is neither as it was nor as it should become")
			m.Write("gres.conf", original)
		}
		c.SetReachable("n2", false)
		expectUntouched("cannot reach n2")
		expect.Equal(c.t, "the files", c.files(), before)
		expectResult(c.t, c.roll("SKIP_NODES=n2"), 0, "before any job: n2", "2 nodes tested")
	})
}

func TestRollOutStopsAtADaemonThatDoesNotComeBack(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=bad fan")
		c.Run("sh", "-c", "echo --broken >/mnt/slurmctld.options")
		expectResult(c.t, c.roll("WAIT_SECONDS=1"), 1, "slurmctld has not come back", "gres.conf has the new text",
			"slurmd is stopped on some or all of n[1-3]")
		c.Run("rm", "/mnt/slurmctld.options")

		options := filepath.Join(c.Nodes["n2"].Dir, "slurmd.options")
		original := c.Nodes["n2"].Read("slurmd.options")
		expect.NoError(c.t, os.WriteFile(options, []byte("--broken"), 0o644))
		expectResult(c.t, c.roll("WAIT_SECONDS=5"), 1, "slurmd has not come back on n2", "The nodes get no new jobs")
		expect.NoError(c.t, os.WriteFile(options, []byte(original), 0o644))

		expectResult(c.t, c.roll("SRUN_OPTIONS=--partition=none"), 1, "could not test", "The nodes get no new jobs")
		// Slurm does this to a drained node that registers with wrong GRES.
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=gres/gpu count too low")
		c.Run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=Prolog error")
		expectResult(c.t, c.roll(), 1, "DRAIN (Prolog error)", "The nodes get no new jobs")
		c.Run("scontrol", "update", "NodeName=n1", "State=UNDRAIN")
		c.expectDone(c.roll(), "2 nodes tested")
		expect.Equal(c.t, "the drains", c.Run("sinfo", "--list-reasons", "--noheader", "--format=%N %E"), "n3 bad fan\n")
	})
}

// A slurmd of 24.11.5 now and then hangs as it shuts down, until systemd kills it.
func TestRollOutOutlastsASlurmdThatMustBeKilled(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		c.Nodes["n2"].Run("sh", "-c", "kill -STOP $(cat /run/test/slurmd.pid)")
		c.expectDone(c.roll(), "3 nodes tested")
		expect.Equal(c.t, "a job on that node", c.job("n2", "--gres=gpu:big:2"), bothA40s)
	})
}

var stepCall = regexp.MustCompile(`(?m)^\tstep .*$`)

func TestRollOutFinishesAfterAKillAtAnyStep(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		for n := 1; ; n++ {
			typ := fmt.Sprint("big", n)
			c.plan("n[1-3]", "sync", "--type", "name:A40="+typ, "--device-names", []string{"minor", "stable"}[n%2])
			script := c.Read("rollout.sh")
			forward, _, _ := strings.Cut(script, "go_back()")
			steps := stepCall.FindAllStringIndex(forward, -1)
			if n > len(steps) {
				return
			}
			end := steps[n-1][1]
			expect.NoError(
				c.t,
				os.WriteFile(
					filepath.Join(c.Dir, "rollout.sh"),
					[]byte(script[:end]+"; kill -KILL $$"+script[end:]),
					0o644,
				),
			)
			expectResult(c.t, c.Try("sh", "-c", "dash "+scriptPath+"; exit $?"), 137)
			expect.NoError(c.t, os.WriteFile(filepath.Join(c.Dir, "rollout.sh"), []byte(script), 0o644))
			expectResult(c.t, c.roll(), 0, "Done")
			expect.Equal(c.t, "a job for two A40s", c.job("n1", "--immediate=5", "--gres=gpu:"+typ+":2"), bothA40s)
		}
	})
}

var printedCommand = regexp.MustCompile(`(?m)^ +\d+\. [^:\n]*(?:: (.*))?$`)

// followSteps runs the commands that sync or migrate has printed.
func (c running) followSteps(result cluster.Result) {
	c.t.Helper()
	expectResult(c.t, result, 0, "give the nodes back")
	for _, step := range printedCommand.FindAllStringSubmatch(result.Stderr, -1) {
		if strings.Contains(step[0], "put the new") {
			for name := range c.Nodes {
				c.CopyFiles(name)
			}
		}
		c.Run("sh", "-ec", step[1])
	}
}

func TestThePrintedStepsWork(t *testing.T) {
	onRunning(t, "interleaved", withAutoDetect, func(c running) {
		c.followSteps(
			probeAnd(c.Cluster, "n[1-3]", "migrate", "--device-names", "stable", "--output", "/etc/slurm/gres.conf"),
		)
		expect.Equal(c.t, "a job for two A40s", c.job("n1", "--gres=gpu:a40:2"), bothA40s)

		c.addNodes("n4")
		c.Run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=gres/gpu count too low")
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=bad fan")
		c.followSteps(
			probeAnd(c.Cluster, "n[1-4]", "sync", "--exclude", lastL4, "--fence", "nic", "--write", "--force"),
		)
		expect.Equal(c.t, "the drains", c.Run("sinfo", "--list-reasons", "--noheader", "--format=%N %E"), "n3 bad fan\n")
		expect.Equal(c.t, "a job on the new node", len(c.job("n4", "--gres=gpu:3")), 3)
		c.expectRightAndFree()
	})
}

func TestRollOutReachesBackupControllersAndLeavesANodesOwnGresConf(t *testing.T) {
	prepare := func(c running) {
		withGeneratedLines(c)
		c.addNodes("backup")
		c.Write("slurm.conf", c.Read("etc/slurm.conf")+"SlurmctldHost=backup\n")
		c.CopyFiles(threeNodes...)
		for _, name := range []string{"slurm.conf", "gres.conf", "cgroup.conf"} {
			c.Nodes["backup"].Write(name, c.Read("etc/"+name))
		}
		if !c.IsConfigless {
			c.Nodes["n3"].Write("gres.conf", c.Nodes["n3"].Run("gresgen", "--type-style", "short"))
		}
	}
	onRunning(t, "interleaved", prepare, func(c running) {
		own := c.Nodes["n3"].Read("etc/gres.conf")
		c.plan("n[1-2]", "sync", "--type", "name:A40=big")
		expectResult(c.t, c.roll(), 0, "2 nodes tested")
		backup := c.Nodes["backup"]
		expect.Equal(c.t, "the backup's files", backup.Read("etc/slurm.conf")+backup.Read("etc/gres.conf"), c.files())
		expect.Equal(c.t, "the backup's daemon", backup.Read("systemctl.log"), "stop slurmctld\nstart slurmctld\n")
		expect.Equal(c.t, "the node's own file", c.Nodes["n3"].Read("etc/gres.conf"), own)
	})
}
