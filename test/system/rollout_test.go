//go:build system

package system_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

func TestRollOutAMigrationWhileAJobRunsAndANodeIsDrained(t *testing.T) {
	onRunning(t, "interleaved", withAutoDetect, func(c running) {
		job := startJob(c.Cluster)
		c.Run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=bad fan [it's $(loud)]")
		c.plan("n[1-3]", "migrate")
		rollout := c.start(scriptPath)
		rollout.waitFor("n1: waiting for a job without a time limit")
		expect.Equal(c.t, "the restarts while the job runs", c.restarted(), []string{"head", "n2", "n3"})
		c.WaitUntilIdle("n3")
		expect.Equal(c.t, "a job on a node that is done", c.job("n3", "--immediate=5", "--gres=gpu:a40:2"), bothA40s)
		expectResult(c.t, c.Try("gresgen", "rollout"), 0, "It is running", "n[2-3]: done", "n1: waiting for a job", "To go back")
		expectResult(c.t, c.roll(), 2, "is running already")

		c.Nodes["n1"].Run("touch", "/mnt/finish")
		c.expectDone(rollout.end(), "same reason: n2", "wave 1: n3", "wave 3: n1")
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
		expectResult(c.t, c.roll(), 0, "Done")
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
[ "$*" != 'show config' ] || { /usr/bin/scontrol "$@" | sed '/^SLURM_VERSION/s/=.*/= 26.11.0/'; exit; }
echo "$*" >>/mnt/scontrol.log
[[ ${!#} != Comment=* ]] || set -- "${@:1:$#-1}"
exec /usr/bin/scontrol "${@/RESUME_KEEP_TRES/RESUME}"
`

func TestRollOutResumesNoDrainedGPUFrom2611(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		if c.Version == "23.02" {
			c.t.Skip("23.02 cannot pass for 26.11, since it needs a step of its own")
		}
		c.Run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=Not responding")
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
		c.expectDone(c.roll(), "1 node tested", "2 nodes tested")
		expect.Equal(c.t, "whether it is refused in the end", c.Refuses(tooMuch), true)
		expect.Equal(c.t, "a job for what an L4 has", len(c.job("n1", "--gres=gpu:l4:1,vram:24G")), 1)
	})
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
		expectResult(c.t, c.roll(), 0, "wave 2: n5", "Done")
		expectResult(c.t, c.Try("srun", "--cpu-bind=none", "--nodelist=n2,n5", "true"), 0)
		expect.Equal(c.t, "a job on a new node", c.job("n5", "--gres=gpu:a40:2"), bothA40s)
		c.expectDone(c.Try("dash", scriptPath, "back"))
		expect.Equal(c.t, "the nodes", c.Run("sinfo", "--noheader", "--format=%N"), "n[1-3]\n")
		expect.Equal(c.t, "the job on an old node", c.Run("squeue", "--noheader", "--format=%i %T"), job+" RUNNING\n")
	})
}

func TestRollOutStableNames(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--device-names", "stable")
		c.expectDone(c.roll(), "1 node tested", "2 nodes tested")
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

func TestRollOutSetsAsideANodeThatCannotBeReachedOrHasAnEditedCopy(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		c.SetReachable("n2", false)
		original := c.Nodes["n3"].Read("etc/gres.conf")
		if !c.IsConfigless {
			c.Nodes["n3"].Write("gres.conf", original+"# edited\n")
		}
		stopped := c.roll()
		expectResult(c.t, stopped, 1, "n2: left out, since it cannot be reached", "To go on", "To go back")
		expectResult(c.t, c.Try("scontrol", "show", "reservations"), 0, "No reservations")
		expect.Equal(c.t, "a job on the node that is left out", c.job("n2", "--gres=gpu:a40:2"), bothA40s)
		if !c.IsConfigless {
			expectResult(c.t, stopped, 1, "n3: left out, since its copy of /etc/slurm/gres.conf has been edited")
			c.Nodes["n3"].Write("gres.conf", original)
		}

		// The printed command needs no script.
		c.SetReachable("n2", true)
		c.Run("rm", scriptPath)
		c.expectDone(c.Try("sh", "-c", commandAfter(c.t, stopped, "To go on: ")))
		expect.Equal(c.t, "a job for the new type", c.job("n2", "--gres=gpu:big:2"), bothA40s)
	})
}

func TestRollOutStopsAtADaemonThatDoesNotComeBack(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		const held = "get no new jobs: n1\n"
		before := c.files()
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=bad fan")
		c.Run("sh", "-c", "echo --broken >/mnt/slurmctld.options")
		expectResult(c.t, c.roll("WAIT_SECONDS=1"), 1, "slurmctld has not come back", "slurmctld is down")
		expect.Equal(c.t, "the files", c.files(), before)
		c.Run("rm", "/mnt/slurmctld.options")

		options := filepath.Join(c.Nodes["n1"].Dir, "slurmd.options")
		original := c.Nodes["n1"].Read("slurmd.options")
		expect.NoError(c.t, os.WriteFile(options, []byte("--broken"), 0o644))
		expectResult(c.t, c.roll("WAIT_SECONDS=8"), 1, "n1: failed: slurmd has not come back", held)
		expect.NoError(c.t, os.WriteFile(options, []byte(original), 0o644))

		// Slurm does this to a drained node that registers with wrong GRES.
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason="+slurmsReason)
		c.Run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=Prolog error")
		expectResult(c.t, c.roll(), 1, "DRAIN (Prolog error)", held)
		expect.Equal(c.t, "the restarts", c.restarted(), []string{"head", "n1"})
		c.Run("scontrol", "update", "NodeName=n1", "State=UNDRAIN")
		c.expectDone(c.roll())
		expect.Equal(c.t, "the drains", c.Run("sinfo", "--list-reasons", "--noheader", "--format=%N %E"), "n3 bad fan\n")
	})
}

// A slurmd of 24.11.5 now and then hangs as it shuts down, until systemd kills it.
func TestRollOutOutlastsASlurmdThatMustBeKilled(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		c.plan("n[1-3]", "sync", "--type", "name:A40=big")
		c.Nodes["n2"].Run("sh", "-c", "kill -STOP $(cat /run/test/slurmd.pid)")
		c.expectDone(c.roll(), "1 node tested", "2 nodes tested")
		expect.Equal(c.t, "a job on that node", c.job("n2", "--gres=gpu:big:2"), bothA40s)
	})
}

func TestRollOutFinishesAfterAKillAtAnyStep(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		steps := []string{
			"make sure that", "put the files", "stop slurmd", "restart the controller", "start slurmd", "wait for the nodes", "prove that",
		}
		for n, step := range steps {
			typ := fmt.Sprint("big", n)
			c.plan("n1", "sync", "--type", "name:A40="+typ, "--device-names", []string{"minor", "stable"}[n%2])
			rollout := c.start(scriptPath)
			rollout.waitForStep(step)
			rollout.signal("KILL")
			expectResult(c.t, rollout.end(), 137)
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
		if strings.Contains(step[0], "put the files") {
			for name := range c.Nodes {
				c.CopyFiles(name)
			}
		}
		c.Run("sh", "-c", step[1])
	}
}

func TestThePrintedStepsWork(t *testing.T) {
	onRunning(t, "interleaved", withAutoDetect, func(c running) {
		c.followSteps(
			probeAnd(c.Cluster, "n[1-3]", "migrate", "--device-names", "stable", "--output", "/etc/slurm/gres.conf"),
		)
		expect.Equal(c.t, "a job for two A40s", c.job("n1", "--gres=gpu:a40:2"), bothA40s)

		c.addNodes("n4")
		c.Run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason="+slurmsReason)
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=bad fan")
		c.followSteps(
			probeAnd(c.Cluster, "n[1-4]", "sync", "--exclude", lastL4, "--fence", "nic", "--write", "--force"),
		)
		expect.Equal(c.t, "the drains", c.Run("sinfo", "--list-reasons", "--noheader", "--format=%N %E"), "n3 bad fan\n")
		expect.Equal(c.t, "a job on the new node", len(c.job("n4", "--gres=gpu:3")), 3)
		c.expectRightAndFree()
	})
}

func TestRollOutLeavesANodesOwnGresConf(t *testing.T) {
	prepare := func(c running) {
		withGeneratedLines(c)
		c.Nodes["n3"].Write("gres.conf", c.Nodes["n3"].Run("gresgen", "--type-style", "short"))
	}
	onReleases(t, releasesFor(t), false, "interleaved", prepare, func(c running) {
		own := c.Nodes["n3"].Read("etc/gres.conf")
		c.plan("n2", "sync", "--type", "name:A40=big")
		expectResult(c.t, c.roll(), 0, "1 node tested")
		expect.Equal(c.t, "the node's own file", c.Nodes["n3"].Read("etc/gres.conf"), own)
	})
}

// Only that file shows that the controller has to restart.
func TestRollOutACommandThatRewritesANodesOwnGresConf(t *testing.T) {
	prepare := func(c running) {
		withAutoDetect(c)
		c.Nodes["n3"].Write("gres.conf", c.Nodes["n3"].Run("gresgen", "--type-style", "short"))
	}
	onReleases(t, releasesFor(t), false, "interleaved", prepare, func(c running) {
		c.planRun("n3", "gresgen --type-style short --no-links --output /etc/slurm/gres.conf")
		c.expectFree(c.roll("ACCEPT=yes"), "1 node tested")
		expect.Equal(c.t, "the restarts", c.restarted(), []string{"head", "n3"})
		expect.Lacks(c.t, c.Nodes["n3"].Read("etc/gres.conf"), "Links=")
	})
}

func TestTheRollOutThatInServiceNamesFollowsTheNodesConfigFile(t *testing.T) {
	prepare := func(c running) {
		withGeneratedLines(c)
		c.Nodes["n2"].Write("gres.conf", c.Nodes["n2"].Run("gresgen", "--type-style", "short"))
	}
	onReleases(t, releasesFor(t), false, "interleaved", prepare, withBystander(func(c running) {
		n2 := c.Nodes["n2"]
		n2.Write("it's mine.yaml", "type-style: short\ntype: ['name:A40=big']\n")
		write := []string{"gresgen", "--config", "/etc/slurm/it's mine.yaml", "--output", "/etc/slurm/gres.conf", "--in-service", "--force"}
		refusal := n2.Try(write...)
		expectResult(c.t, refusal, 2, "the controller must restart")
		c.Run("sh", "-c", "cd /mnt; "+commandAfter(c.t, refusal, "run this on the controller: "))
		c.expectFree(c.roll("ACCEPT=yes"), "1 node tested")
		expect.Equal(c.t, "a job for the new type", c.job("n2", "--gres=gpu:big:2"), bothA40s)
		expectResult(c.t, n2.Try(write...), 0, "unchanged")
	}))
}

// That script has its own engine, and needs only that probe, link and verify still answer it.
func TestAScriptOfRelease9a8c824StillRuns(t *testing.T) {
	t.Parallel()
	c := running{bootThree(t, slurms[1], "interleaved"), t}
	withAutoDetect(c)
	for _, name := range []string{"slurm.conf", "gres.conf", "rollout.sh"} {
		c.Write(name, projectFile(t, "test/system/testdata/9a8c824/"+name))
	}
	c.CopyFiles(threeNodes...)
	c.Restart(threeNodes...)
	c.expectFree(c.Try("dash", "/etc/slurm/rollout.sh"), "2 nodes tested")
	expect.Equal(t, "a job for two A40s", c.job("n1", "--gres=gpu:a40:2"), bothA40s)
	c.expectFree(c.Try("dash", "/etc/slurm/rollout.sh", "back"), "2 nodes tested")
}

func TestRollOutWaitsForItsTestJobsWhereSchedulingIsDeferred(t *testing.T) {
	onRunning(t, "interleaved", withSettings("SchedulerParameters=defer,sched_interval=2"), func(c running) {
		c.plan("n1", "sync", "--type", renameA40)
		c.expectFree(c.roll(), "1 node tested")
	})
}
