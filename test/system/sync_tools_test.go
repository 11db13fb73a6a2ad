//go:build system

package system_test

import (
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// newClusterSandbox has the example cluster's files in /etc/slurm.
func newClusterSandbox(t *testing.T) *sandbox {
	t.Helper()
	s := newSandbox(t, "tools")
	s.run("install", s.carry(gresgen), "/usr/bin/gresgen")
	s.run("cp", "-r", "/srv/examples/cluster", "/etc/slurm")
	return s
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func TestSyncReadsWhatPdshAndClushPrint(t *testing.T) {
	t.Parallel()
	s := newClusterSandbox(t)
	for _, host := range []string{"volta01", "volta02", "volta03", "volta04"} {
		node := sitetest.ClusterNode(host)
		if host == "volta03" {
			node.GPUs = node.GPUs[:7]
		}
		s.place(host, node, library)
	}
	// The pauses make the hosts' lines mix.
	s.write("/usr/bin/probe-slowly", "#!/bin/sh\n"+
		"gresgen probe --root /mnt/$1 --nvml-library /mnt/$1/lib/"+sim.LibraryName+" |\n"+
		"while IFS= read -r line; do printf '%s\\n' \"$line\"; sleep 0.001; done\n")
	s.write("/usr/bin/greet", "#!/bin/sh\n[ $1 != volta02 ] || echo Authorized use only\nprobe-slowly $1\n")
	for _, tool := range []string{"pdsh -R exec -w 'volta[01-04]'", "clush -n -R exec -w 'volta[01-04]'"} {
		printed := s.run(shell(tool + " probe-slowly %h")...)
		if strings.Index(printed, "volta04: ") > strings.LastIndex(printed, "volta01: ") {
			t.Errorf("%s does not interleave the hosts", tool)
		}
		const missing = "b[1-4],gpu[001-032],mig[01-08],viz[1-2],volta[05-08]"
		s.expect(shell(tool+" probe-slowly %h | gresgen sync --inventory -"), 1,
			"+NodeName=volta03 CoresPerSocket=20 Gres=gpu:v100:7 ", missing)
		s.expect(shell(tool+" greet %h | gresgen sync --inventory -"), 2, `"volta02: Authorized use only"`)
	}
}

func TestSyncLeavesWholeFilesAfterAKillOrAFailure(t *testing.T) {
	t.Parallel()
	s := newClusterSandbox(t)
	s.write("/mnt/lost.json", sitetest.JSON(t, sitetest.WithLostGPU(sitetest.ClusterNode("gpu003"), 2)))
	const sync = "gresgen sync --inventory /mnt/lost.json --exclude 0000:47:00.0"
	const write = sync + " --write --force"
	const reset = "rm -r /etc/slurm; cp -r /srv/examples/cluster /etc/slurm; "
	bothFiles := func() [2]string { return [2]string{s.read("/etc/slurm/gres.conf"), s.read("/etc/slurm/nodes.conf")} }
	// strace makes something happen at the system call that renames or removes a file.
	at := func(call, file, what string) []string {
		return shell(reset + "strace -f -o /dev/null -P /etc/slurm/" + file + " -e inject=/^" + call + ":" + what +
			" " + write)
	}
	before := bothFiles()
	s.run(shell(write)...)
	after := bothFiles()

	for _, c := range []struct {
		call, file string
		want       [2]string
	}{
		{"rename", "gres.conf", before},
		{"rename", "nodes.conf", [2]string{after[0], before[1]}},
		{"unlink", ".gresgen-sync-journal", after},
	} {
		const killed = 128 + 9
		s.expect(at(c.call, c.file, "error=EIO:signal=KILL"), killed)
		expect.Equal(t, "the files after a kill at "+c.file, bothFiles(), c.want)
		s.expect(shell("gresgen check --offline --strict"), 1, "[sync-interrupted]")
		s.expect(shell(sync), 2, "interrupted")
		s.expect(shell(write), 0, "put back")
		expect.Equal(t, "the files after the next run", bothFiles(), after)
		s.expect(shell("gresgen check --offline --strict"), 0)
	}

	for _, file := range []string{".gresgen-sync-journal", "gres.conf", "nodes.conf"} {
		s.expect(at("rename", file, "error=ENOSPC"), 2, "no space left")
		s.run("diff", "-r", "/srv/examples/cluster", "/etc/slurm")
	}

	s.expect(at("rename", "gres.conf", "signal=TERM"), 0)
	expect.Equal(t, "the files after SIGTERM", bothFiles(), after)
}
