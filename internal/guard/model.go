package guard

import (
	"fmt"
	"path/filepath"
	"slices"

	"gresgen/internal/check"
	"gresgen/internal/hostlist"
	"gresgen/internal/output"
	"gresgen/internal/slurm"
)

// loadSite reads the site that the file belongs to, once with each text.
func (c *comparison) loadSite() {
	if c.SlurmConf == "" {
		return
	}
	err := c.loadBothSites()
	// A slurm.conf elsewhere that cannot be read may have nothing to do with the file.
	if err != nil && c.slurmConfIsBeside() {
		c.warnings = append(c.warnings, "the new file is not checked against "+c.SlurmConf+": "+err.Error())
	}
}

func (c *comparison) slurmConfIsBeside() bool {
	target, _ := filepath.EvalSymlinks(c.Path)
	dir := filepath.Dir(c.SlurmConf)
	return output.SameFile(dir, filepath.Dir(c.Path)) || target != "" && output.SameFile(dir, filepath.Dir(target))
}

func (c *comparison) loadBothSites() error {
	before, path, err := c.siteWithOldText()
	if err != nil || before == nil {
		return err
	}
	if problems := before.Conf.Errors; len(problems) > 0 {
		return fmt.Errorf("%s: %s", problems[0].Pos, problems[0].Problem)
	}
	after, err := before.With(slurm.Files{path: c.New})
	if err != nil {
		return err
	}
	c.before = before
	c.after = after
	return nil
}

// siteWithOldText also returns the path under which the site reads the file. The
// site is nil if the file is not a part of it.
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
	if c.old.kind != gresLines || !c.slurmConfIsBeside() {
		return nil, "", nil
	}
	// Such a file, like gres.conf.new, is probably meant to become gres.conf.
	site, err = slurm.Load(site.Files, c.SlurmConf, c.Path, c.Version)
	return site, c.Path, err
}

// nodeLineOf returns nil if the node's line is not known.
func (c *comparison) nodeLineOf(node string) *slurm.NodeDef {
	if c.before == nil {
		return nil
	}
	return c.before.Conf.Def(node)
}

// nodesOn returns the nodes whose slurmd runs on a machine, as far as can be known.
func (c *comparison) nodesOn(machine Machine) []string {
	own := machine.Inv.Host
	if c.before != nil {
		own = c.before.Conf.NodeOfHost(own, machine.Inv.Aliases...)
	}
	named, _ := hostlist.Expand(machine.NodeName)
	isDefined := func(node string) bool { return c.nodeLineOf(node) != nil }
	// A host that slurm.conf lacks can still be one of its nodes, as with `slurmd -N`.
	if slices.Contains(named, own) || !isDefined(own) && slices.ContainsFunc(named, isDefined) {
		return named
	}
	return []string{own}
}

// askModel looks for errors that the new text has and the old one does not.
func (c *comparison) askModel() {
	if c.before == nil {
		return
	}
	var probed []slurm.Target
	for _, machine := range c.Machines {
		for _, node := range c.nodesOn(machine) {
			probed = append(probed, slurm.Target{Name: node, Inv: machine.Inv})
		}
	}
	for _, f := range check.NewErrors(c.before, c.after, slices.Concat(probed, c.otherReaders(probed))) {
		nodes, _ := hostlist.Expand(f.Nodes)
		found := change{what: f.Message + " [" + f.Rule + "]"}
		c.changes[found] = append(c.changes[found], nodes...)
	}
	c.warnOfRenumbering(probed)
}

// otherReaders returns the GPU nodes that were not probed and may read the file.
func (c *comparison) otherReaders(probed []slurm.Target) (readers []slurm.Target) {
	for _, name := range c.before.GPUNodesBesides(probed) {
		if !check.HasOwnGresConf(c.before, name) {
			readers = append(readers, slurm.Target{Name: name})
		}
	}
	return readers
}

// warningsAboutFirstFile is for a node's first gres.conf. There is no working node to
// protect, but a node line that is already there should not be contradicted in silence.
func (c *comparison) warningsAboutFirstFile() (warnings []string) {
	if c.fresh.kind != gresLines || c.SlurmConf == "" || !c.slurmConfIsBeside() {
		return nil
	}
	site, err := slurm.Load(slurm.Files{c.Path: c.New}, c.SlurmConf, c.Path, c.Version)
	if err != nil || len(site.Conf.Errors) > 0 {
		return nil
	}
	var refused []string
	for _, machine := range c.Machines {
		node := site.Conf.NodeOfHost(machine.Inv.Host, machine.Inv.Aliases...)
		def := site.Conf.Def(node)
		if def == nil || def.Offers.Of(slurm.GPU).Total() == 0 {
			continue
		}
		if check.Refuses(site, slurm.Target{Name: node, Inv: machine.Inv}) {
			refused = append(refused, node)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return []string{hostlist.Compress(refused) + ": Slurm will refuse this file beside today's " + c.SlurmConf +
		"; `gresgen check` says why, and `gresgen sync` makes the two agree"}
}

// warnOfRenumbering is for --keep-nvml, under which Slurm sorts the devices in its own way.
func (c *comparison) warnOfRenumbering(probed []slurm.Target) {
	var renumbered []string
	for _, target := range probed {
		if c.before.DetectorOf(target.Name).On() == c.after.DetectorOf(target.Name).On() {
			continue
		}
		oldOrder := slurm.DevicesOf(c.before.Resolve(target).Held(slurm.GPU))
		newOrder := slurm.DevicesOf(c.after.Resolve(target).Held(slurm.GPU))
		if !slices.Equal(oldOrder, newOrder) {
			renumbered = append(renumbered, target.Name)
		}
	}
	if len(renumbered) > 0 {
		c.warnings = append(c.warnings, hostlist.Compress(renumbered)+": Slurm will number the devices differently, "+
			"so drain the node before you restart slurmd")
	}
}
