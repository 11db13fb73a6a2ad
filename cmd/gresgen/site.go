package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator/inventory"
	"gresgen/internal/errlist"
	"gresgen/internal/host"
	"gresgen/internal/hostlist"
	"gresgen/internal/planner"
	"gresgen/internal/slurm"
)

// siteFlags is the flags that find a site's own files, and its nodes.
type siteFlags struct {
	slurmConf, gresConf, version, nodeName string
	source                                 source

	versionFrom versionOrigin
}

// versionOrigin says how the Slurm version was chosen.
type versionOrigin string

const (
	fromFlag      versionOrigin = "flag"
	fromInstalled versionOrigin = "installed"
	fromNewest    versionOrigin = "newest"
)

const whichSite = "Which site"

func (s *siteFlags) addFlags(cmd *cobra.Command) {
	group(cmd, whichSite, func(set *pflag.FlagSet) {
		s.addFileFlags(set)
		set.StringVar(&s.version, "slurm-version", "",
			"assume Slurm `X.YY` (default: the installed one, else "+slurm.Newest.String()+")")
		set.StringVar(&s.nodeName, "node-name", "",
			"the `NAME` that slurm.conf gives this node, or a hostlist of identical nodes")
	})
	s.source.addFlags(cmd)
}

func (s *siteFlags) addFileFlags(set *pflag.FlagSet) {
	set.StringVar(&s.slurmConf, "slurm-conf", "", "read slurm.conf from `FILE` (default: where Slurm looks)")
	set.StringVar(&s.gresConf, "gres-conf", "", "read gres.conf from `FILE` (default: beside slurm.conf)")
}

// chooseVersion returns the version that was asked for, or else the installed one, or else the newest.
func chooseVersion(cmd *cobra.Command, asked slurm.Version) (slurm.Version, versionOrigin) {
	if asked != 0 {
		return asked, fromFlag
	}
	if installed, found := host.InstalledSlurm(cmd.Context()); found {
		return installed, fromInstalled
	}
	return slurm.Newest, fromNewest
}

func (s *siteFlags) findSlurmConf() (err error) {
	if s.slurmConf == "" {
		s.slurmConf, err = host.FindSlurmConf()
	}
	return err
}

func (s *siteFlags) load(cmd *cobra.Command) (*slurm.Site, error) {
	var version slurm.Version
	if s.version != "" {
		var err error
		version, err = slurm.ParseVersion(s.version)
		if err != nil {
			return nil, errlist.Prefix("--slurm-version", err)
		}
	}
	version, s.versionFrom = chooseVersion(cmd, version)
	if err := s.findSlurmConf(); err != nil {
		return nil, err
	}
	return slurm.Load(slurm.Files{}, s.slurmConf, s.gresConf, version)
}

// forVersion says which Slurm is assumed, and why.
func (s *siteFlags) forVersion(site *slurm.Site) string {
	why := map[versionOrigin]string{
		fromFlag:      "as asked",
		fromInstalled: "which is installed",
		fromNewest:    "since no Slurm was found (see --slurm-version)",
	}
	return "for Slurm " + site.Version.String() + ", " + why[s.versionFrom]
}

// namesOr returns the nodes in --node-name, or else the given ones.
func (s *siteFlags) namesOr(otherwise ...string) ([]string, error) {
	if s.nodeName == "" {
		return otherwise, nil
	}
	names, err := hostlist.Expand(s.nodeName)
	if err == nil && len(names) == 0 {
		err = errors.New("it names no node")
	}
	slices.SortFunc(names, hostlist.Compare)
	return slices.Compact(names), errlist.Prefix("--node-name", err)
}

// readTargets reads the inventories, and matches them with the site's nodes.
func (s *siteFlags) readTargets(cmd *cobra.Command, site *slurm.Site) ([]slurm.Target, error) {
	inventories, readErr := s.source.all(cmd)
	targets, err := s.targets(site, inventories)
	return targets, errors.Join(readErr, err)
}

// targets matches inventories with the site's nodes, and sorts them by name.
func (s *siteFlags) targets(site *slurm.Site, inventories []named) ([]slurm.Target, error) {
	var targets []slurm.Target
	var problems []error
	sourceOf := map[string]string{}
	for _, item := range inventories {
		names, err := s.namesOr(site.Conf.NodeOfHost(item.inv.Host, item.inv.Aliases...))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if other, taken := sourceOf[name]; taken {
				problems = append(problems, fmt.Errorf("%s: the node %s is also in %s; keep one inventory for each",
					item.source, name, other))
				continue
			}
			sourceOf[name] = item.source
			targets = append(targets, s.target(site, name, item.inv))
		}
	}
	slices.SortFunc(targets, func(a, b slurm.Target) int { return hostlist.Compare(a.Name, b.Name) })
	return targets, errors.Join(problems...)
}

func (s *siteFlags) target(site *slurm.Site, name string, inv *inventory.Inventory) slurm.Target {
	target := slurm.Target{Name: name, Inv: inv}
	if s.source.isLive() {
		root := s.source.probe.options.Root
		target.Lookup = host.Lookup(root, inv)
		// Below another root, the Slurm of this machine may not be the node's.
		target.LacksNVMLPlugin = root == "" && site.DetectorOf(name) == slurm.DetectNVML &&
			host.LacksNVMLPlugin(site.Conf.Get("PluginDir").Value)
		target.BuiltWithNVML = target.LacksNVMLPlugin && host.BuiltWithNVML()
	}
	return target
}

// faultsOf returns an error for each of a node's faults that matters. Having no
// GPU matters only where the site expects one.
func (s *siteFlags) faultsOf(site *slurm.Site, target slurm.Target, matters func(inventory.Fault) bool) error {
	err := planner.FaultErrors(target.Inv, func(fault inventory.Fault) bool {
		if fault.Kind == inventory.FaultNoGPU {
			return site.ExpectsNVIDIA(target.Name)
		}
		return matters(fault)
	})
	if len(s.source.paths) == 0 {
		return err
	}
	return errlist.Prefix(target.Name, err)
}

func everyFault(inventory.Fault) bool { return true }
