//go:build system

package system_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// The driver moves the minors of the first kind of node, n1 to n4, and leaves the lines of the second true.
// apt-get fails on n3, n6 never comes back, and a long job keeps n4 busy until the controller has rebooted.
func TestBootedAWeekendNeedsNobody(t *testing.T) {
	t.Parallel()
	c, names := bootTwoKinds(t)
	c.Nodes["n3"].Run("sh", "-c", `printf '#!/bin/sh\necho "E: Could not get lock"; exit 100' >/usr/local/bin/apt-get`)
	c.Nodes["n6"].StayOff()
	c.Run("sh", "-ec", "cd /etc/slurm; git init -q; git config user.name admin; git config user.email admin@localhost; git add .; git commit -qm start")
	c.planRun("n[1-7]", "apt-get -y install nvidia-open nvidia-fabricmanager && reboot")
	expectResult(t, c.roll(), 4, "+NodeName=n1 ")
	expectResult(t, c.Try("gresgen", "rollout"), 4, "Its command: apt-get", "+NodeName=n1 ")

	const jobs = 60
	c.Run("sbatch", "--chdir=/", "--output=/dev/null", "--nodelist=n4", "--gres=gpu:1", "--time=14-0", "--wrap=until [ -e /mnt/finish ]; do sleep 1; done")
	c.Eventually("the long job", func() bool { return c.Run("squeue", "--noheader", "--format=%T") == "RUNNING\n" })
	c.Run("sbatch", "--chdir=/", "--output=/dev/null", fmt.Sprint("--array=2-", jobs), "--gres=gpu:2", "--time=5", "--wrap=sleep 8")
	blocks := runbookBlocks(t)
	c.startAndLogOut("cd /mnt; export MAX_FAILURES=2 RUN_SECONDS=90 WAVE_SECONDS=5\n" + strings.TrimSpace(blocks["Living with configuration management"][0]))
	c.waitForStatus("n3: failed")
	c.RebootInOrder()
	expectResult(t, c.waitForStatus("n4: waiting for jobs, until"), 1, "It is running", "of root on n4 reaches its time limit")
	expectResult(t, c.waitForUsersStatus("It is running"), 1, "shorter --time")
	asUser := slices.Concat(asDaemon, []string{"gresgen", "rollout"})
	expectResult(t, c.Nodes["n4"].Try(asUser...), 0, "A roll-out has reserved nodes", "n4: from ", "shorter --time")
	c.Nodes["n4"].Run("touch", "/mnt/finish")

	for deadline := time.Now().Add(6 * time.Minute); strings.Contains(c.Try("gresgen", "rollout").Stdout, "It is running") && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	monday := c.Try("gresgen", "rollout")
	t.Log(monday)
	expectResult(t, monday, 1, "2 nodes failed", "n[1-2,4-5,7]: done")
	expect.Equal(t, "the nodes that are out of service", strings.Count(c.reasons(), "\n"), 2)
	expect.Contains(t, c.reasons(), "failed: the command has ended with the status 100", "failed: it has not come back in RUN_SECONDS")
	for _, name := range names {
		expect.Equal(t, "whether "+name+" has rebooted once", c.Nodes[name].Boots() == 2, name != "n3" && name != "n6")
	}
	expect.Equal(t, "a job for two A40s", c.job("n4", "--gres=gpu:a40:2"), swappedA40s)
	c.Eventually("the queue to end", func() bool { return c.Run("squeue", "--noheader") == "" })
	ended := regexp.MustCompile(`Name=wrap JobState=(\w+)`).FindAllString(c.Run("cat", "/shared/jobs"), -1)
	expect.Equal(t, "how the jobs have ended", ended, slices.Repeat([]string{"Name=wrap JobState=COMPLETED"}, jobs))

	expect.Equal(t, "what is not committed", c.Run("git", "-C", "/etc/slurm", "status", "--short"), "")
	// Which of the later nodes share a wave is up to the jobs.
	const nodesOfCommits = `git -C /etc/slurm log --reverse --format=%s | sed -n "s/^gresgen $0: //p" | xargs -n 1 scontrol show hostnames`
	expect.Contains(t, "^"+c.Run("sh", "-c", nodesOfCommits, c.rollOutID()), "^n1\n", "n2\n", "n4\n")
	c.Run("sh", "-c", "mkdir -p /var/lib/prometheus/node-exporter\n"+blocks["Watching a roll-out"][0])
	expectOneAlert(t, c.Run("cat", "/var/lib/prometheus/node-exporter/rollout.prom"))
}

func bootTwoKinds(t *testing.T) (c running, names []string) {
	var nodes []*sim.Node
	for number := 1; number <= 7; number++ {
		name := fmt.Sprint("n", number)
		names = append(names, name)
		if number <= 4 {
			nodes = append(nodes, interleaved(name))
		} else {
			nodes = append(nodes, runbookHardware(name))
		}
	}
	c = running{cluster.BootHosts(t, bootingSlurm(t), nodes...), t}
	t.Cleanup(func() { t.Log(c.log()) })
	c.Introduce()
	generated := func(format string) string {
		return probeAnd(c.Cluster, "n[1-7]", "", "--type-style", "short", "--format", format).Stdout
	}
	c.Configure(generated("slurm.conf")+"JobCompType=jobcomp/filetxt\nJobCompLoc=/shared/jobs", generated("gres.conf"))
	for i, name := range names {
		installCUDA(t, c.Nodes[name])
		if i < 4 {
			c.Nodes[name].AtEachBoot(func() *sim.Node { return withSwappedModels(name) })
		}
	}
	c.StartAtBoot(names...)
	return c, names
}

// expectOneAlert has promtool judge some metrics, and the runbook's rule on them.
func expectOneAlert(t *testing.T, metrics string) {
	expect.Contains(t, metrics, `phase="failed"} 2`, `phase="done"} 5`, "gresgen_rollout_last_progress_timestamp_seconds{")
	rules := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(projectFile(t, "docs/runbooks.md"))[1]
	var series string
	for _, sample := range regexp.MustCompile(`(?m)^(gresgen_.*) (\d+)$`).FindAllStringSubmatch(metrics, -1) {
		series += fmt.Sprintf("{series: '%s', values: %sx20},", sample[1], sample[2])
	}
	const ruleTest = `{rule_files: [rules.yml], tests: [{interval: 1m, input_series: [%s],
  alert_rule_test: [{eval_time: 15m, alertname: RollOutNeedsAnAdmin, exp_alerts: [{exp_labels: {}}]}]}]}`
	s := newSandbox(t, "tools")
	s.write("/mnt/metrics", metrics)
	s.write("/mnt/rules.yml", rules)
	s.write("/mnt/test.yml", fmt.Sprintf(ruleTest, series))
	s.run("sh", "-ec", "cd /mnt; promtool check metrics <metrics; promtool check rules rules.yml; promtool test rules test.yml")
}
