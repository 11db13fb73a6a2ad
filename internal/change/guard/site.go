package guard

import (
	"cmp"
	"fmt"
	"path/filepath"

	"gresgen/internal/change/impact"
	"gresgen/internal/node/host"
	"gresgen/internal/slurm"
)

// Which site a file belongs to.

func (r Replacement) slurmConfIsBeside() bool {
	target, _ := filepath.EvalSymlinks(r.Path)
	dir := filepath.Dir(r.SlurmConf)
	return host.SameFile(dir, filepath.Dir(r.Path)) || target != "" && host.SameFile(dir, filepath.Dir(target))
}

// loadSites reads the site once with each text. The sites are nil if the file is not a part of one.
func (r Replacement) loadSites(kind kind) (impact.Change, error) {
	if r.SlurmConf == "" {
		return impact.Change{}, nil
	}
	before, path, err := r.siteWithOldText(kind)
	if err != nil || before == nil {
		return impact.Change{}, err
	}
	if problems := before.Conf.Errors; len(problems) > 0 {
		return impact.Change{}, fmt.Errorf("%s: %s", problems[0].Pos, problems[0].Problem)
	}
	after, err := before.With(slurm.Files{path: r.New})
	if err != nil {
		return impact.Change{}, err
	}
	return impact.Change{Before: before, After: after}, nil
}

// siteWithOldText also returns the path under which the site reads the file.
func (r Replacement) siteWithOldText(kind kind) (site *slurm.Site, path string, err error) {
	site, err = slurm.Load(slurm.Files{}, r.SlurmConf, "", r.Version)
	if err != nil {
		return nil, "", err
	}
	for path := range site.Files {
		if host.SameFile(path, r.Path) {
			return site, path, nil
		}
	}
	if kind != gresLines || !r.slurmConfIsBeside() {
		return nil, "", nil
	}
	// Such a file, like gres.conf.new, is probably meant to become gres.conf.
	site, err = slurm.Load(site.Files, r.SlurmConf, r.Path, r.Version)
	return site, r.Path, err
}

// asSite returns a site that has only this text.
func (d document) asSite() *slurm.Site {
	return &slurm.Site{
		Version: slurm.LastKnown(),
		Conf:    cmp.Or(d.nodes, &slurm.Conf{}),
		Gres:    cmp.Or(d.gres, &slurm.GresConf{}),
		Cgroup:  &slurm.Conf{},
	}
}
