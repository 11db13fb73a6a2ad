package remote_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/testkit/expect"
)

// localPdsh runs a command here, once, and answers for every host but "gone". Like pdsh, it expands %h.
func localPdsh(t *testing.T) remote.Pdsh {
	const script = `hosts=$2
		case $hosts in ^*) hosts=$(cat "${hosts#^}") ;; *) hosts=$(echo "$hosts" | tr , ' ') ;; esac
		output=$(sh -c "$(printf %s "$3" | sed "s/%h/host/g; s|/run/|$0/|g")")
		for host in $hosts; do
			[ "$host" != gone ] || { echo "gone: ssh: no route to host" >&2; continue; }
			echo "$host: Welcome"
			printf '%s\n' "$output" | while IFS= read -r line; do printf '%s: %s\n' "$host" "$line"; done
		done`
	return remote.Pdsh{"sh", "-c", script, t.TempDir()}
}

type shell string

func (s shell) Script() string { return string(s) }

func TestEachHostHasItsOutputAndStatusOrTheReasonForNone(t *testing.T) {
	answers := localPdsh(t).Run(t.Context(), []string{"a", "gone"}, shell(`echo '%h $HOME'; exit 3`))
	expect.Same(t, answers["a"], remote.Answer{IsWhole: true, Status: 3, Output: "%h $HOME\n\n"})
	expect.Same(t, answers["gone"].IsWhole, false)
	expect.Same(t, answers["gone"].Problem(), "ssh: no route to host")
	expect.Contains(t, remote.Pdsh{"no-such-pdsh"}.Run(t.Context(), []string{"a"}, shell("true"))["a"].Problem(), "no-such-pdsh")
}

func TestFiveThousandNamesThatDoNotCompressAreReached(t *testing.T) {
	var hosts []string
	for range 5000 {
		hosts = append(hosts, rand.Text()+"x")
	}
	answersAll := remote.Pdsh{"sh", "-c", `sed 's/.*/&: gresgen-begin\n&: gresgen-status 0/' "${2#^}"`, "sh"}
	for host, answer := range answersAll.Run(t.Context(), hosts, shell("true")) {
		if !answer.Succeeded() {
			t.Fatalf("%s: %s", host, answer.Problem())
		}
	}
}

func TestFilesAreReplacedByteForByteAndAllOrNone(t *testing.T) {
	pdsh, dir := localPdsh(t), t.TempDir()
	first, second := filepath.Join(dir, "it's $(a) file"), filepath.Join(dir, "new")
	const old = "NodeName=a \xff\r\nsame\nlast"
	var large strings.Builder
	for range 8000 {
		large.WriteString(rand.Text() + "\n")
	}
	expect.NoError(t, os.WriteFile(first, []byte(old), 0o640))
	run := func(task remote.Task) remote.Answer { return pdsh.Run(t.Context(), []string{"a"}, task)["a"] }
	compare := remote.Compare{Paths: []string{first, second}}

	wrong := remote.Replace{Files: []remote.File{{Path: second, New: "x"}, {Path: first, Old: "other\nsame\n", New: "more\nsame\n"}}}
	expect.Contains(t, run(wrong).Problem(), "cannot make the new text")
	expect.Same(t, compare.Read(run(compare)), []remote.Copy{{Sum: remote.Sum(old), NamesNodes: true}, {Sum: remote.Sum("")}})

	const fresh = "# '%s' `b` \\n\nsame\nlast\n"
	right := remote.Replace{Files: []remote.File{{Path: first, Old: old, New: fresh}, {Path: second, New: large.String()}}}
	for range 2 {
		expect.Same(t, run(right).Succeeded(), true)
		expect.Same(t, compare.Read(run(compare)), []remote.Copy{{Sum: remote.Sum(fresh)}, {Sum: remote.Sum(large.String())}})
	}
	info, err := os.Stat(first)
	expect.NoError(t, err)
	expect.Same(t, info.Mode(), 0o640)
	left, err := os.ReadDir(dir)
	expect.NoError(t, err)
	expect.Same(t, len(left), 2)
}

func TestACommandRunsOnceAsTypedAndLeavesItsOutputAndStatus(t *testing.T) {
	pdsh, dir := localPdsh(t), t.TempDir()
	run := func(task remote.Task) remote.Answer {
		return pdsh.Run(t.Context(), []string{"a"}, shell(strings.NewReplacer("/var/lib/gresgen", dir, "/run/systemd", dir).Replace(task.Script())))["a"]
	}
	start := remote.StartCommand{RolloutID: "id", Attempt: "first", Command: `printf '%s\n' "it's" '$HOME' 100%h; exit 4`}
	run(start)
	run(start)
	watch := remote.WatchCommand{RolloutID: "id"}
	var output []string
	var progress remote.Progress
	for progress.IsRunning = true; progress.IsRunning; time.Sleep(50 * time.Millisecond) {
		progress = watch.Read(run(watch))
		output = append(output, progress.Output...)
	}
	expect.Same(t, output, []string{"it's", "$HOME", "100%h"})
	expect.Same(t, progress.Status, new(4))
	expect.Same(t, progress.Attempt, "first")
}

func TestAUnitsNameStaysText(t *testing.T) {
	restart := remote.Service{Action: remote.Restart, Unit: "a;%b"}
	expect.Same(t, restart.Script(), "! systemctl is-active 'a;%b' || systemctl restart 'a;%b'")
	expect.Contains(t, remote.Typed([]string{"n1", "n2"}, restart), "-w 'n[1-2]'", "a;%%b")
}
