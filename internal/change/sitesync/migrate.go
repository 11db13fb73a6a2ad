package sitesync

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/change/printconfig"
	"gresgen/internal/change/verdict"
	"gresgen/internal/check"
	"gresgen/internal/devices"
	"gresgen/internal/notice"
	"gresgen/internal/parallel"
	"gresgen/internal/slurm"
	"gresgen/internal/text/errlist"
)

// Migrate is the request for explicit lines that give Slurm the devices that AutoDetect gives it today.
func Migrate(request Request) (*Result, error) {
	site := request.Site
	if err := cmp.Or(check.Unreadable(site), check.BadReminders(site)); err != nil {
		return nil, err
	}
	if content, exists := site.Files[site.Gres.Path]; exists && content == "" && len(site.GPUNodesBesides(nil)) > 0 {
		return nil, fmt.Errorf("%s is empty, although slurm.conf has GPU nodes; "+
			"if a shell's > has just emptied it, restore it and use --output instead", site.Gres.Path)
	}
	s := &syncer{
		Request: request,
		command: verdict.Migrate,
		heading: "# Explicit GPUs, from `gresgen migrate`.",
		modeled: site,
		tell:    (*node).tellOfMigration,
	}
	targets, err := s.admit()
	if err != nil {
		return nil, err
	}
	return s.run(targets)
}

// admit returns the nodes that have GPUs to migrate, if Slurm has all of those as slurm.conf says.
func (s *syncer) admit() (targets []slurm.Target, err error) {
	type model struct {
		*slurm.Node
		mismatch error
	}
	resolve := func(target slurm.Target) model {
		// What the site meant is what AutoDetect would find if nothing kept it from working.
		target.LacksNVMLPlugin = false
		target.DetectsTrueCores = true
		node := s.Site.Resolve(target)
		return model{Node: node, mismatch: matchesHardware(node)}
	}
	var problems []error
	for target, node := range parallel.Map(s.Targets, resolve) {
		if faults := check.NodeFaults(s.Site, target, check.EveryFault); faults != nil {
			problems = append(problems, errlist.Prefix(target.Name, faults))
		} else if s.Site.Conf.Def(target.Name) == nil {
			problems = append(problems, s.noSuchNode(target.Name))
		} else if s.hasGPUsToMigrate(node.Node) {
			targets = append(targets, node.Target)
			problems = append(problems, errlist.Prefix(target.Name, node.mismatch))
		}
	}
	return targets, errors.Join(problems...)
}

func (s *syncer) hasGPUsToMigrate(n *slurm.Node) bool {
	const useSync = "`gresgen sync` takes --keep-nvml and --device-names for such a node"
	hasGPUs := n.Wanted.Of(slurm.GPU).Total() > 0
	switch {
	case n.Detector.On() && !n.Detector.NVIDIA(), n.Detector == slurm.DetectFull && len(n.Inv.GPUs) == 0:
		s.notices.Hint(n.Name, "AutoDetect="+string(n.Detector)+" finds another vendor's GPUs, and stays on", "")
	case hasGPUs && n.KeepsNVML():
		s.notices.Hint(n.Name, "AutoDetect only keeps the NVML plugin here, so there is nothing to migrate", useSync)
	case hasGPUs && !n.Detects():
		s.notices.Hint(n.Name, "AutoDetect is not on, so there is nothing to migrate", useSync)
	case hasGPUs:
		return true
	case len(n.Inv.GPUs) > 0:
		s.notices.Warn(n.Name, "slurm.conf gives the node no gpu GRES, so there is nothing to migrate",
			"`gresgen sync` adds its GPUs")
	}
	return false
}

// matchesHardware refuses a node whose GPUs Slurm does not have today as slurm.conf says.
func matchesHardware(n *slurm.Node) error {
	if _, misread := slurm.ParseGres(n.Def.Gres.Value); len(misread) > 0 {
		return fmt.Errorf("%s: Slurm misreads %s in Gres=; fix it first, as `gresgen check` says",
			n.Def.Gres.Pos, misread[0])
	}
	why := mismatch(n)
	if why == "" {
		return nil
	}
	var found slurm.Gres
	for _, d := range n.Inv.Devices() {
		found.Add(slurm.GresEntry{Name: slurm.GPU, Type: slurm.DefaultType(d), Count: 1})
	}
	return &generator.HardwareError{
		Cause: fmt.Sprintf("the hardware does not match %s, since %s\n  slurm.conf: Gres=%s\n  hardware:   Gres=%s\n"+
			"nothing is migrated", n.Def.Gres.Pos, why, n.Wanted.Of(slurm.GPU), found),
		Remedy: "repair the hardware, or first make the node line true with `gresgen sync`",
	}
}

func mismatch(n *slurm.Node) string {
	gpus := n.Bound(slurm.GPU)
	if want := n.Wanted.Of(slurm.GPU).Total(); uint64(len(gpus)) < want {
		return fmt.Sprintf("Slurm finds only %d of the %d devices%s", len(gpus), want, n.WhyUndetected())
	}
	offered := slurm.DevicesOf(gpus)
	for i, d := range offered {
		switch files := strings.Join(gpus[i].Files, ","); {
		case d.GPU == nil:
			return files + " is not one of its NVIDIA devices " +
				"(a node that also has another vendor's GPUs has to be migrated by hand)"
		case d.GPU.MIG && d.Slice == nil:
			return files + " is offered whole but is in MIG mode"
		case slices.Contains(offered[:i], d):
			return files + " is offered twice"
		}
	}
	if len(n.Site.Gres.RemindersOf(n.Name)) == 0 {
		return ""
	}
	for _, slot := range devices.Bind(n).Slots {
		if slot.Number >= 0 && slot.Reminder != nil {
			return slot.Reminder.String() + " keeps a GPU out of service that Slurm offers"
		}
	}
	return ""
}

// ConfigOf returns the gresgen config under which a site's lines are generated again, and what it cannot cover.
func ConfigOf(site *slurm.Site, targets []slurm.Target) ([]byte, []notice.Notice, error) {
	var notices notice.List
	var described []slurm.Target
	for _, target := range targets {
		switch model := site.Resolve(target); {
		case model.Wanted.Of(slurm.GPU).Total() == 0 || site.HasOtherVendors(target.Name) || len(target.Inv.GPUs) == 0:
		case matchesHardware(model) != nil:
			const problem = "the config leaves out the node, since its explicit lines do not fit its hardware"
			notices.Warn(target.Name, problem, "see `gresgen check`")
		default:
			described = append(described, target)
		}
	}
	config, err := printconfig.Write(site, described, &notices)
	return config, notices.All(len(targets) > 1), err
}

func (s *syncer) noSuchNode(name string) error {
	fix := "say which it is with --node-name"
	if s.Site.Dynamic() {
		fix = "on a dynamic node with a gres.conf of its own, run `" + s.Site.CommandForOwnLines() + "`, or else " + fix
	}
	return fmt.Errorf("%s: %s has no such node; %s", name, s.Site.Conf.Path, fix)
}
