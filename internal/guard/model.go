package guard

import (
	"fmt"
	"slices"

	"gresgen/internal/check"
	"gresgen/internal/hostlist"
	"gresgen/internal/output"
	"gresgen/internal/slurm"
)

// loadSite reads the site beside the file, once with each text.
func (c *comparison) loadSite() {
	if c.SlurmConf == "" {
		return
	}
	before, path, err := c.siteWithOldText()
	if err == nil && before == nil {
		return
	}
	if err == nil && len(before.Conf.Errors) > 0 {
		err = fmt.Errorf("%s: %s", before.Conf.Errors[0].Pos, before.Conf.Errors[0].Problem)
	}
	var after *slurm.Site
	if err == nil {
		after, err = before.With(slurm.Files{path: c.New})
	}
	if err != nil {
		c.warnings = append(c.warnings, "the new file is not checked against "+c.SlurmConf+": "+err.Error())
		return
	}
	c.before = before
	c.after = after
}

// siteWithOldText also returns the path under which the site reads the file. The
// site is nil if the file has node lines that slurm.conf does not include.
func (c *comparison) siteWithOldText() (site *slurm.Site, path string, err error) {
	site, err = slurm.Load(slurm.Files{}, c.SlurmConf, "", c.Version)
	if err != nil {
		return nil, "", err
	}
	for path := range site.Files {
		if output.SameFile(path, c.Path) {
			return site, path, nil
		}
	}
	if c.old.kind != gresLines {
		return nil, "", nil
	}
	site, err = slurm.Load(site.Files, c.SlurmConf, c.Path, c.Version)
	return site, c.Path, err
}

// nodeName returns the node that slurmd is on a probed host.
func (c *comparison) nodeName(probed slurm.Target) string {
	if c.before == nil {
		return probed.Name
	}
	return c.before.Conf.NodeOfHost(probed.Name, probed.Inv.Aliases...)
}

// askModel looks for errors that the new text has and the old one does not.
func (c *comparison) askModel() {
	if c.before == nil {
		return
	}
	for _, f := range check.NewErrors(c.before, c.after, c.nodesToJudge()) {
		found := change{what: f.Message + " [" + f.Rule + "]"}
		nodes, _ := hostlist.Expand(f.Nodes)
		c.changes[found] = nodes
	}
}

// nodesToJudge returns the probed nodes with their hardware, and other GPU nodes
// without. Of those it leaves out the ones that the old text does not fit, since
// they must be reading a gres.conf of their own.
func (c *comparison) nodesToJudge() []slurm.Target {
	var targets []slurm.Target
	for _, probed := range c.Probed {
		probed.Name = c.nodeName(probed)
		targets = append(targets, probed)
	}
	for _, name := range c.before.GPUNodesBesides(targets) {
		other := slurm.Target{Name: name}
		if !slices.ContainsFunc(check.Errors(c.before, other), func(f check.Finding) bool { return f.Refused }) {
			targets = append(targets, other)
		}
	}
	return targets
}
