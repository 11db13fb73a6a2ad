package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

// siteFlags is the flags that find a site's own files, and its nodes.
type siteFlags struct {
	slurmConf, gresConf, version, nodeName string
	source                                 source

	// versionFrom says how load chose the version: flag, installed or newest.
	versionFrom string
}

func (s *siteFlags) addFlags(cmd *cobra.Command) {
	group(cmd, "Which site", func(set *pflag.FlagSet) {
		set.StringVar(&s.slurmConf, "slurm-conf", "", "read slurm.conf from `FILE` (default: where Slurm looks)")
		set.StringVar(&s.gresConf, "gres-conf", "", "read gres.conf from `FILE` (default: beside slurm.conf)")
		set.StringVar(&s.version, "slurm-version", "", "judge for Slurm `X.YY` (default: the installed one, else "+slurm.Newest.String()+")")
		set.StringVar(&s.nodeName, "node-name", "", "the `NAME` that slurm.conf gives this node, or a hostlist of like ones")
	})
	s.source.addFlags(cmd, true)
}

func (s *siteFlags) load(cmd *cobra.Command) (site *slurm.Site, err error) {
	if err := s.source.open(cmd); err != nil {
		return nil, err
	}
	var version slurm.Version
	var installed bool
	if s.versionFrom = "flag"; s.version != "" {
		if version, err = slurm.ParseVersion(s.version); err != nil {
			return nil, about("--slurm-version", err)
		}
	} else if version, installed = slurm.Installed(cmd.Context()); installed {
		s.versionFrom = "installed"
	} else {
		version, s.versionFrom = slurm.Newest, "newest"
	}
	if s.slurmConf == "" {
		if s.slurmConf, err = slurm.FindConf(); err != nil {
			return nil, err
		}
	}
	return slurm.Load(slurm.Files{}, s.slurmConf, s.gresConf, version)
}

// forVersion says which Slurm is assumed, and why.
func (s *siteFlags) forVersion(site *slurm.Site) string {
	why := map[string]string{"flag": "as asked", "installed": "which is installed", "newest": "the newest that gresgen knows"}
	return "for Slurm " + site.Version.String() + ", " + why[s.versionFrom]
}

// names returns the nodes in --node-name, or else the given ones.
func (s *siteFlags) names(otherwise ...string) ([]string, error) {
	if s.nodeName == "" {
		return otherwise, nil
	}
	names, err := hostlist.Expand(s.nodeName)
	if err == nil && len(names) == 0 {
		err = errors.New("it names no node")
	}
	slices.SortFunc(names, hostlist.Compare)
	return slices.Compact(names), about("--node-name", err)
}

// targets returns the nodes that there is hardware for. Blinding picks the
// faults under which a node's hardware is not known well enough.
func (s *siteFlags) targets(cmd *cobra.Command, site *slurm.Site, blinding func(inventory.Fault) bool) (targets []check.Target, err error) {
	if len(s.source.files) > 1 && s.nodeName != "" {
		return nil, errors.New("--node-name is for one inventory; several are matched by their host names")
	}
	fileOf := map[string]string{}
	err = s.source.each(cmd, func(file string, inv *inventory.Inventory) error {
		names, err := s.names(site.Conf.NodeOfHost(inv.Host))
		if err != nil {
			return err
		}
		wantsGPUs := false
		for _, name := range names {
			if other, taken := fileOf[name]; taken {
				return fmt.Errorf("the node %s is also in %s; keep one inventory for each", name, other)
			}
			fileOf[name] = file
			target := check.Target{Name: name, Def: site.Conf.Def(name), Inv: inv}
			if s.source.live() {
				target.Exists = func(path string) bool {
					_, err := os.Stat(filepath.Join(s.source.probe.Root, path))
					return !errors.Is(err, os.ErrNotExist)
				}
			}
			targets, wantsGPUs = append(targets, target), wantsGPUs || site.ExpectsNVIDIA(name)
		}
		return faultsOf(inv, func(f inventory.Fault) bool {
			if f.Kind == inventory.FaultNoGPU {
				return wantsGPUs
			}
			return blinding(f)
		})
	})
	slices.SortFunc(targets, func(a, b check.Target) int { return hostlist.Compare(a.Name, b.Name) })
	return targets, err
}
