package sitesync

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/errlist"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

// targetsAfter returns the changed nodes as check is to see them.
func targetsAfter(changes []*change) []slurm.Target {
	targets := make([]slurm.Target, len(changes))
	for i, c := range changes {
		// The links of stable names are created later, as one of the steps.
		targets[i] = slurm.Target{Name: c.Name, Inv: c.Inv}
		if c.keepsOwnLinks() {
			targets[i].Lookup = c.Lookup
		}
	}
	return targets
}

// verify refuses a result that has a new error, or that changes any other node.
func (s *syncer) verify(targets []slurm.Target, files slurm.Files) error {
	after, err := s.Site.With(files)
	if err != nil {
		return err
	}
	var problems []error
	for _, f := range check.NewErrors(s.Site, after, targets) {
		problems = append(problems, errlist.Prefix(f.Nodes, fmt.Errorf(
			"nothing is changed, since the result would have a new error: %s [%s]; %s", f.Message, f.Rule, f.Fix)))
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	if others := s.othersAffected(after, targets); len(others) > 0 {
		return fmt.Errorf("nothing is changed, since the change would also affect %s; "+
			"give those nodes lines of their own, with NodeName= and their own lists", hostlist.Compress(others))
	}
	return nil
}

// othersAffected returns the nodes besides the targets of which Slurm would know something else.
func (s *syncer) othersAffected(after *slurm.Site, targets []slurm.Target) (affected []string) {
	before := s.Site
	isTarget := make(map[string]bool, len(targets))
	for _, target := range targets {
		isTarget[target.Name] = true
	}
	keysBefore := keysOfOthers(before, isTarget)
	keysAfter := keysOfOthers(after, isTarget)
	for name, keys := range keysBefore {
		sameLines := s.withOwnFiles[name] || slices.Equal(offeredLines(before, name), offeredLines(after, name))
		if !maps.Equal(keys, keysAfter[name]) || !sameLines {
			affected = append(affected, name)
		}
	}
	return affected
}

func keysOfOthers(site *slurm.Site, isTarget map[string]bool) map[string]map[string]string {
	byNode := map[string]map[string]string{}
	for _, def := range site.Conf.Defs {
		if !slices.ContainsFunc(def.Names, func(name string) bool { return !isTarget[name] }) {
			continue
		}
		for i, keys := range def.KeysByNode() {
			if name := def.Names[i]; !isTarget[name] {
				byNode[name] = keys
			}
		}
	}
	return byNode
}

// offeredLines returns what the lines behind a node's Gres= say, in the order in which Slurm reads them.
func offeredLines(site *slurm.Site, name string) (lines []string) {
	all := site.Gres.For(name)
	offers := site.Conf.Def(name).Offers
	for _, gres := range offers.Names() {
		for _, line := range slurm.LinesOf(all, gres) {
			values := []string{line.Name, line.Type, line.FileList, line.Count, line.Cores, line.Links, line.Flags}
			lines = append(lines, strings.Join(values, " "))
		}
	}
	if len(lines) > 0 || offers.Of(slurm.GPU).Total() > 0 {
		lines = append(lines, string(site.DetectorOf(name)))
	}
	return lines
}

// warnOfWeaknesses tells of what the changed nodes now need from the rest of the site.
func (s *syncer) warnOfWeaknesses(changes []*change) {
	site := s.Site
	isConstrained := site.ConstrainsDevices() && site.Conf.Get("TaskPlugin").Has("cgroup")
	for _, c := range changes {
		if c.planned.ConstrainDevices && c.lines.any() && !isConstrained {
			s.notices.Warn(c.Name, "Slurm's GPU numbers here are not CUDA's, so jobs will use each other's GPUs "+
				"unless cgroup.conf has ConstrainDevices=yes and slurm.conf has TaskPlugin=task/cgroup")
		}
		if c.writesSlicesWithoutUUIDs() && site.Conf.Get("TaskProlog").Value == "" {
			s.notices.Hint(c.Name, "jobs with several MIG slices need `gresgen task-prolog` in Slurm's TaskProlog")
		}
		keepsNVML := c.autoDetect == string(slurm.DetectNVML)
		if keepsNVML && c.def.IsCloud() && !site.Version.Has(slurm.DetectsOnCloudNodes) {
			s.notices.Warn(c.Name, "the controller reads no lines for a cloud node with AutoDetect on, so it will "+
				"not know where the GPUs are while the node is off; leave --keep-nvml off for cloud nodes")
		}
	}
}
