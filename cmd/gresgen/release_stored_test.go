package main

// What the later releases added to the compatibility promise: sync, link, features,
// the two files that those commands leave behind, and the reminders in gres.conf.

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

const (
	secondReleaseDir = releaseDir + "/d82ee26"
	thirdReleaseDir  = releaseDir + "/9a8c824"
	fourthReleaseDir = releaseDir + "/b6719a5"
)

func TestReleasedScriptsStillPass(t *testing.T) {
	testscript.Run(t, scriptsIn(secondReleaseDir+"/script"))
	testscript.Run(t, scriptsIn(thirdReleaseDir+"/script"))
}

// installAsRecorded installs the node on which the released record was written. That
// record depends on the times of the driver's entries, so they are fixed.
func installAsRecorded(t *testing.T) (machine, *sim.Node) {
	node := sim.Load("h200-compute-instances")
	m := install(t, node)
	loaded := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	expect.NoError(t, filepath.WalkDir(m.path("proc/driver"), func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, loaded, loaded)
	}))
	return m, node
}

func TestReleasedLinksRemain(t *testing.T) {
	m, _ := installAsRecorded(t)
	expect.Same(t, m.run(t, "link").ok(t), "changed "+m.path("dev/gresgen")+"\n")
	for line := range strings.Lines(read(t, secondReleaseDir+"/links.txt")) {
		name, target, _ := strings.Cut(strings.TrimSpace(line), " ")
		expect.Same(t, m.links(t)[name], target)
	}
}

func TestAReleasedRecordStillSparesTheDriver(t *testing.T) {
	m, node := installAsRecorded(t)
	write(t, m.path("dev/gresgen/.devices.json"), read(t, secondReleaseDir+"/devices.json"))
	var uuids []string
	for _, d := range node.Devices() {
		uuids = append(uuids, d.UUID)
	}
	printed := capture(t, m.taskProlog(t.Context(), "0,1,2,3,4")).ok(t)
	expect.Same(t, printed, "export CUDA_VISIBLE_DEVICES="+strings.Join(uuids, ",")+"\n")
	expect.Same(t, m.loadedNVML(), false)
}
