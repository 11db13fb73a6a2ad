package deliver_test

import (
	"os"
	"path/filepath"
	"testing"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

const threeGPUs = "Name=gpu File=/dev/nvidia[0-2]\n"

// siteOnDisk has the node n1, whose files lack the last of its four GPUs.
func siteOnDisk(t *testing.T, more slurm.Files) (*slurm.Site, *sitesync.Result) {
	t.Helper()
	dir := t.TempDir()
	node := sitetest.Named("quad", "n1")
	files := slurm.Files{"slurm.conf": sitetest.Settings + sitetest.NodeLine(node, "gpu:3"), "gres.conf": threeGPUs}
	for _, some := range []slurm.Files{files, more} {
		for name, content := range some {
			expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
	}
	site, err := slurm.Load(slurm.Files{}, filepath.Join(dir, "slurm.conf"), "", slurm.Newest)
	expect.NoError(t, err)
	result, err := sitesync.Sync(sitesync.Request{
		Site:    site,
		Targets: []slurm.Target{sitetest.Target(t, node)},
		Asked:   func(slurm.Target) (policy.Asked, error) { return policy.Asked{}, nil },
	})
	expect.NoError(t, err)
	return site, result
}

func TestOnlyAForcedWriteChangesGresOnDisk(t *testing.T) {
	for name, c := range map[string]struct {
		files                       deliver.Site
		hasPatch, isKept, isWritten bool
	}{
		"a patch":        {files: deliver.Site{Mode: deliver.Print}, hasPatch: true},
		"a script":       {files: deliver.Site{Mode: deliver.Script}, hasPatch: true},
		"a write":        {files: deliver.Site{Mode: deliver.Write}, isKept: true},
		"a forced write": {files: deliver.Site{Mode: deliver.Write, Force: true}, isWritten: true},
	} {
		site, result := siteOnDisk(t, nil)
		c.files.SlurmConf = site.Conf.Path
		release, _, err := c.files.Open()
		expect.NoError(t, err)
		delivery, err := c.files.Deliver(result)
		release()
		onDisk, _ := os.ReadFile(site.Gres.Path)
		expect.Equal(t, name+" is kept", err != nil, c.isKept)
		expect.Equal(t, name+" has a patch", delivery.Patch != "", c.hasPatch)
		expect.Equal(t, name+" is written", string(onDisk) != threeGPUs, c.isWritten)
	}
}

func TestAnInterruptedWriteStopsAPatchAndIsUndoneByAWrite(t *testing.T) {
	site, _ := siteOnDisk(t, slurm.Files{".gresgen-sync-journal": "[]"})
	_, _, err := deliver.Site{SlurmConf: site.Conf.Path}.Open()
	expect.Error(t, err, "was interrupted")
	release, isRolledBack, err := deliver.Site{SlurmConf: site.Conf.Path, Mode: deliver.Write}.Open()
	defer release()
	expect.NoError(t, err)
	expect.Equal(t, "it is rolled back", isRolledBack, true)
}

func TestAResultReplacesOnlyTheFileThatItIsFor(t *testing.T) {
	site, result := siteOnDisk(t, nil)
	expect.NoError(t, deliver.RefuseSiteFile(site, site.Gres.Path, site.Gres.Path))
	expect.Error(t, deliver.RefuseSiteFile(site, site.Conf.Path, site.Gres.Path), "must not replace")
	_, err := deliver.Included(result, site.Gres.Path)
	expect.Error(t, err, "must change together")
}

func TestAnExampleIsNeverAddedToARealSite(t *testing.T) {
	site, _ := siteOnDisk(t, nil)
	expect.Error(t, deliver.Site{Mode: deliver.Write}.RefuseExample(site, "dgx-a100", ""), "would add it")
	expect.NoError(t, deliver.Site{Mode: deliver.Write}.RefuseExample(site, "dgx-a100", "n1"))
	expect.NoError(t, deliver.Site{Mode: deliver.Print}.RefuseExample(site, "dgx-a100", ""))
}
