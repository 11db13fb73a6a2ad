package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	expect.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

// bare has no Slurm in the usual places.
var bare = System{Root: "/nonexistent"}

// installSlurm makes a script the only slurmd, and returns the prefix that it is installed in.
func installSlurm(t *testing.T, script string) string {
	t.Helper()
	prefix := t.TempDir()
	write(t, prefix+"/sbin/slurmd", "#!/bin/sh\nPATH=/usr/bin:/bin\n"+script)
	t.Setenv("PATH", prefix+"/sbin")
	return prefix
}

func TestLookupFollowsLinksWithoutLeavingTheRoot(t *testing.T) {
	root := t.TempDir()
	write(t, root+"/dev/nvidia0", "")
	expect.NoError(t, os.Link(root+"/dev/nvidia0", root+"/dev/same-file"))
	for name, target := range map[string]string{
		"relative": "nvidia0", "absolute": "/dev/relative", "dangling": "nvidia9", "loop": "loop",
	} {
		expect.NoError(t, os.Symlink(target, root+"/dev/"+name))
	}
	lookup := Lookup(root, &inventory.Inventory{GPUs: []inventory.GPU{{File: "/dev/nvidia0"}}})
	for _, path := range []string{"/dev/./nvidia0", "/dev/relative", "/dev/absolute", "/dev/same-file"} {
		if target, exists := lookup(path); target != "/dev/nvidia0" || !exists {
			t.Errorf("%s leads to %s, which exists: %t", path, target, exists)
		}
	}
	for _, path := range []string{"/dev/dangling", "/dev/loop", "/dev/null"} {
		if target, exists := lookup(path); exists {
			t.Errorf("%s leads to %s", path, target)
		}
	}
}

func TestOnlyAnInstalledSlurmThatIgnoresTheFenceGetsAWarning(t *testing.T) {
	fenced := generator.Group{Lines: []generator.Line{{Name: "excluded", File: "/dev/nvidia0"}}}
	installSlurm(t, "echo slurm-wlm 22.05.8")
	warnings := Node{System: bare}.Warnings(t.Context(), fenced)
	if len(warnings) != 1 || !strings.Contains(warnings[0].Text, "22.05 does not enforce") {
		t.Errorf("got %v", warnings)
	}
	expect.Same(t, Node{System: bare, AskedVersion: 2411}.Warnings(t.Context(), fenced), nil)
	expect.Same(
		t,
		Node{System: bare}.Warnings(t.Context(), generator.Group{Lines: []generator.Line{{Name: "gpu", File: "x"}}}),
		nil,
	)
	installSlurm(t, "echo slurm 24.11.5")
	expect.Same(t, Node{System: bare}.Warnings(t.Context(), fenced), nil)
}

func TestThePluginIsMissingOnlyWhereSlurmsOtherPluginsAreFound(t *testing.T) {
	plugins := installSlurm(t, "") + "/lib64/slurm"
	expect.Same(t, bare.LacksNVMLPlugin(""), false)
	expect.Same(t, bare.BuiltWithNVML(), false)

	write(t, plugins+"/gpu_generic.so", "")
	write(t, plugins+"/libslurmfull.so", "another build")
	expect.Same(t, bare.LacksNVMLPlugin(""), true)
	expect.Same(t, bare.BuiltWithNVML(), false)

	own := t.TempDir()
	write(t, own+"/gpu_nvml.so", "")
	expect.Same(t, bare.LacksNVMLPlugin(plugins+":"+own), false)
	write(t, plugins+"/gpu_nvml.so", "")
	expect.Same(t, bare.LacksNVMLPlugin(""), false)
}

func TestSlurmdsOptionsSayWhereItsFilesComeFrom(t *testing.T) {
	t.Setenv("SLURM_CONF", "/shared/slurm.conf")
	dynamic := ParseSlurmdOptions(`-Z --conf "Gres=gpu:1 -f" -Ngpu7 --conf-server='head:6817' -Fbig`)
	expect.Same(t, bare.IsConfigless(dynamic), true)
	expect.Same(t, dynamic.SlurmConf(), "")
	expect.Same(t, dynamic.forFetching(), []string{"--conf-server", "head:6817", "-N", "gpu7"})

	local := ParseSlurmdOptions("-f /opt/slurm.conf -N gpu7")
	expect.Same(t, bare.IsConfigless(local), false)
	expect.Same(t, local.SlurmConf(), "/opt/slurm.conf")
	expect.Same(t, local.NodeName(), "gpu7")
	expect.Same(t, bare.IsConfigless(ParseSlurmdOptions("")), false)
}

func TestAFetchCountsOnlyIfItRenewsTheCache(t *testing.T) {
	system := System{Root: t.TempDir()}
	cached := system.Path("/run/slurm/conf/slurm.conf")
	write(t, cached, "")
	earlier := time.Now().Add(-time.Hour)
	expect.NoError(t, os.Chtimes(cached, earlier, earlier))

	installSlurm(t, "echo cannot reach head; echo more")
	_, err := system.FetchConfig(t.Context(), nil)
	if err == nil || !strings.HasSuffix(err.Error(), ": cannot reach head") {
		t.Errorf("got %v", err)
	}

	// slurmd fails after the fetch if gres.conf is wrong.
	installSlurm(t, "touch "+cached+"; exit 1")
	path, err := system.FetchConfig(t.Context(), nil)
	expect.NoError(t, err)
	expect.Same(t, path, cached)
}

func TestSlurmConfIsFoundWhereSlurmLooks(t *testing.T) {
	t.Setenv("SLURM_CONF", "")
	system := System{Root: t.TempDir()}
	_, err := system.FindSlurmConf()
	expect.Error(t, err, "give --slurm-conf")
	// Each of these wins over the ones before it.
	for _, path := range []string{"/run/slurm/conf/slurm.conf", "/etc/slurm/slurm.conf"} {
		write(t, system.Path(path), "")
		found, _ := system.FindSlurmConf()
		expect.Equal(t, "it is "+path, SameFile(found, system.Path(path)), true)
	}
}

func TestADynamicNodesGresComesFromSlurmdsOptions(t *testing.T) {
	var target slurm.Target
	ParseSlurmdOptions(`-Z --conf "Feature=x Gres=gpu:2" --parameters=allow_ecores`).Describe(&target)
	expect.Equal(t, "Gres= and the parameters", target.DynamicGres+" "+target.Parameters, "gpu:2 allow_ecores")
}
