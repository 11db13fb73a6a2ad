package sitesync_test

import (
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/sim"
)

// FuzzSite runs Slurm's files through the parser, the model, check, migrate and sync.
func FuzzSite(f *testing.F) {
	names := examples.Names()
	for _, c := range sim.Cases() {
		for i, name := range names {
			if name == c.Node {
				f.Add(c.SlurmConf(), c.GresConf, uint8(i), uint8(1))
				f.Add(c.SlurmConf()+"NodeName=node2 Gres=gpu:1\n", "AutoDetect=nvml\n"+c.GresConf, uint8(i), uint8(2))
			}
		}
	}
	f.Fuzz(func(t *testing.T, slurmConf, gresConf string, node, release uint8) {
		inv, err := examples.Load(names[int(node)%len(names)])
		if err != nil {
			t.Fatal(err)
		}
		// An Include would read this machine's files.
		joined := strings.NewReplacer(`\`, "", "\n", "", "\r", "").Replace(slurmConf + gresConf)
		if strings.Contains(strings.ToLower(joined), "include") {
			return
		}
		load := func(gresConf string) (*slurm.Site, []slurm.Target, error) {
			files := slurm.Files{
				"slurm.conf":  "SelectType=select/cons_tres\n" + slurmConf,
				"gres.conf":   gresConf,
				"cgroup.conf": "",
			}
			site, err := slurm.Load(files, "slurm.conf", "", []slurm.Version{2205, 2411, 2605}[release%3])
			if err != nil {
				return nil, nil, err
			}
			return site, []slurm.Target{{Name: "node1", Inv: inv}}, nil
		}
		site, targets, err := load(gresConf)
		if err != nil {
			return
		}
		for _, finding := range check.Run(site, append(targets, slurm.Target{Name: "node1"}), check.Options{}) {
			if finding.File == "" || finding.Fix == "" || strings.ContainsAny(finding.Message+finding.Fix, "\n\x1b") {
				t.Fatalf("a malformed finding: %+v", finding)
			}
		}
		for _, run := range []func(sitesync.Request) (*sitesync.Result, error){sitesync.Migrate, sitesync.Sync} {
			request := sitesync.Request{Site: site, Targets: targets, Asked: asking(t, "")}
			once, err := run(request)
			if err != nil || once.Broken != nil {
				continue
			}
			request.Site = once.Impact.After
			if twice, err := run(request); err != nil || len(twice.Files) > 0 {
				t.Fatalf("running again gives %v, %+v after:\n%s", err, twice, once.Files)
			}
		}
	})
}
