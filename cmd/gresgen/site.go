package main

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/sitesync"
	"gresgen/internal/node/gather"
	"gresgen/internal/node/host"
	"gresgen/internal/notice"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// siteFlags is the flags that find a site's own files, and its nodes.
type siteFlags struct {
	slurmConf, gresConf, version, nodeName string
	nodes                                  nodeList
	source                                 source
	versionFrom                            versionOrigin
	// changesFiles is set by the commands that do.
	changesFiles bool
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
	set.Var(&s.nodes, "nodes", "work only on these nodes, and ignore other inventories")
}

// chooseVersion returns the version that was asked for, or else the installed one, or else the newest.
func chooseVersion(cmd *cobra.Command, asked slurm.Version) (slurm.Version, versionOrigin) {
	if asked != 0 {
		return asked, fromFlag
	}
	if installed, found := systemOf(cmd).InstalledSlurm(cmd.Context()); found {
		return installed, fromInstalled
	}
	return slurm.Newest, fromNewest
}

func (s *siteFlags) findSlurmConf(cmd *cobra.Command) (err error) {
	if s.slurmConf == "" {
		s.slurmConf, err = systemOf(cmd).FindSlurmConf()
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
	if err := s.findSlurmConf(cmd); err != nil {
		return nil, err
	}
	if live, _ := systemOf(cmd).FindSlurmConf(); live == s.slurmConf || host.SameFile(live, s.slurmConf) {
		return slurm.Load(slurm.Files{}, s.slurmConf, s.gresConf, version)
	}
	site, err := slurm.LoadCopy(s.slurmConf, s.gresConf, version)
	if err != nil {
		return nil, err
	}
	if copied := slices.Concat(site.Conf.Copied, site.Gres.Copied, site.Cgroup.Copied); len(copied) > 0 {
		say(cmd, notice.Note, s.slurmConf+" is a copy, so in place of an absolute Include this reads "+text.List(copied))
	}
	return site, nil
}

// loadToCreate is load for a command that creates gres.conf beside slurm.conf, so that this one need not exist.
func (s *siteFlags) loadToCreate(cmd *cobra.Command) (*slurm.Site, error) {
	if filepath.Clean(s.gresConf) == filepath.Join(filepath.Dir(s.slurmConf), "gres.conf") {
		s.gresConf = ""
	}
	return s.load(cmd)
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

// sumUp says in one line what a change does.
func (s *siteFlags) sumUp(cmd *cobra.Command, result *sitesync.Result) {
	if len(result.Files) > 0 {
		say(cmd, notice.Note, plan.Summary(result.Impact)+"; "+s.forVersion(result.Impact.Before))
	}
}

// choice returns the nodes in --node-name and --nodes.
func (s *siteFlags) choice() (gather.Choice, error) {
	choice := gather.Choice{Only: s.nodes.names, IsFleet: s.source.isFleet, ChangesFiles: s.changesFiles}
	if s.nodeName == "" {
		return choice, nil
	}
	names, err := hostlist.Expand(s.nodeName)
	if err == nil && len(names) == 0 {
		err = errors.New("it names no node")
	}
	choice.As = hostlist.Sorted(names)
	return choice, errlist.Prefix("--node-name", err)
}

// readTargets reads the inventories, and matches them with the site's nodes.
func (s *siteFlags) readTargets(cmd *cobra.Command, site *slurm.Site) (gather.Matched, error) {
	items, readErr := s.source.all(cmd)
	if errors.Is(readErr, gather.ErrEndless) {
		return gather.Matched{}, readErr
	}
	matched, err := s.match(cmd, site, items)
	return matched, errors.Join(readErr, err)
}

func (s *siteFlags) match(cmd *cobra.Command, site *slurm.Site, items []gather.Item) (gather.Matched, error) {
	choice, err := s.choice()
	if err != nil {
		return gather.Matched{}, err
	}
	matched, err := gather.Match(site, items, choice)
	sayAll(cmd, matched.Notices)
	if s.source.isLive() {
		for i := range matched.Targets {
			systemOf(cmd).Inspect(&matched.Targets[i], site, s.source.probe.options.Root)
		}
	}
	return matched, err
}

func warnOfMissing(cmd *cobra.Command, matched gather.Matched, consequence string) {
	if len(matched.Missing) > 0 {
		say(cmd, notice.Warning,
			"these GPU nodes have no inventory, and "+consequence+": "+hostlist.Compress(matched.Missing))
	}
}
