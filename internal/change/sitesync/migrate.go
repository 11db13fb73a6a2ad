package sitesync

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/change/choices"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
)

// The preset behind `gresgen migrate`: explicit lines that give Slurm the devices that AutoDetect gives it today.

// admitToMigration returns the targets as a migration sees them.
func (s *syncer) admitToMigration() (targets []slurm.Target, err error) {
	site := s.Site
	if content, exists := site.Files[site.Gres.Path]; exists && content == "" && len(site.GPUNodesBesides(nil)) > 0 {
		return nil, fmt.Errorf("%s is empty, although slurm.conf has GPU nodes; "+
			"if a shell's > has just emptied it, restore it and use --output instead", site.Gres.Path)
	}
	var problems []error
	for _, target := range s.Targets {
		// What the site meant is what AutoDetect would find if nothing kept it from working.
		target.LacksNVMLPlugin = false
		target.DetectsTrueCores = true
		targets = append(targets, target)
		if site.Conf.Def(target.Name) == nil {
			problems = append(problems, fmt.Errorf("%s: %s has no such node; say which it is with --node-name",
				target.Name, site.Conf.Path))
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
	gpus := n.Held(slurm.GPU)
	if want := n.Wanted.Of(slurm.GPU).Total(); uint64(len(gpus)) < want {
		return fmt.Sprintf("Slurm finds only %d of the %d devices%s", len(gpus), want, n.WhyUndetected())
	}
	devices := slurm.DevicesOf(gpus)
	for i, d := range devices {
		switch files := strings.Join(gpus[i].Files, ","); {
		case d.GPU == nil:
			return files + " is not one of its NVIDIA devices " +
				"(a node that also has another vendor's GPUs has to be migrated by hand)"
		case d.GPU.MIG && d.Slice == nil:
			return files + " is offered whole but is in MIG mode"
		case slices.Contains(devices[:i], d):
			return files + " is offered twice"
		}
	}
	return ""
}

func (s *syncer) tellOfMigration(n *node) {
	if n.model.HasGapInCPUNumbers() {
		s.notices.Warn(n.Name, "offline CPUs leave gaps in the CPU numbers, so AutoDetect may have found wrong cores, "+
			"or missed GPUs", "the new lines follow the hardware, so compare them with today's `slurmd -G`")
	}
	if !n.plan.StableNames {
		s.notices.Hint(n.Name, "minors can move between boots",
			"enable gresgen-check.service on the nodes, or migrate with --device-names stable instead")
	}
	for _, held := range n.model.Held(slurm.GPU) {
		if gpu := held.Device.GPU; gpuname.HasActiveDisplay(gpu) {
			s.notices.Hint(n.Name, inventory.Device{GPU: gpu}.String()+" drives a display and is still offered",
				"afterwards, `gresgen sync --exclude "+string(gpu.PCI)+"` hides it")
		}
	}
}

// withWholeSockets keeps a detected Cores= that gresgen would not write but this Slurm accepts:
// several whole sockets and not all, as for a NUMA node under l3cache_as_socket.
func (r *reconciler) withWholeSockets(planned []generator.Line) []generator.Line {
	layout := r.model.Layout
	if r.settings.NoCores || !r.keepsAllElse || r.model.Version.Has(slurm.NeedsOneSocket) {
		return planned
	}
	for _, held := range r.model.Held(slurm.GPU) {
		cores, _ := slurm.ParseCores(held.Cores, layout.Cores())
		sockets := map[int]bool{}
		for _, core := range cores {
			sockets[int(core)/layout.CoresPerSocket] = true
		}
		isWhole := len(cores) == len(sockets)*layout.CoresPerSocket
		for i := range planned {
			if isWhole && 1 < len(sockets) && len(sockets) < layout.Sockets && planned[i].PCI == held.Device.GPU.PCI {
				planned[i].Cores = held.Cores
			}
		}
	}
	return planned
}

// sharesWouldMove reports whether a total of shares needs a line for each GPU, for each to keep its
// count. Slurm spreads a total in the order of the GPUs, which explicit lines may change.
func (r *reconciler) sharesWouldMove(old []*slurm.GresLine, planned []generator.Line) bool {
	if len(planned) == 0 || planned[0].File == "" || !r.usesTotal(old, planned[0].Name) {
		return false
	}
	// A line without NodeName= cannot be taken from one node while dynamic nodes may use it.
	isForDynamicNodes := r.model.Site.Dynamic() && len(old) > 0 && !old[0].Scoped
	total, spreadsAsPlanned := r.plannedTotal()
	return total == r.model.Def.Offers.Of(planned[0].Name).Total() && !spreadsAsPlanned && !isForDynamicNodes
}

// ConfigOf returns the gresgen config under which a site's lines are generated again, and what it cannot cover.
func ConfigOf(site *slurm.Site, targets []slurm.Target) ([]byte, []notice.Notice, error) {
	var notices notice.List
	var described []slurm.Target
	for _, target := range targets {
		switch model := site.Resolve(target); {
		case model.Wanted.Of(slurm.GPU).Total() == 0 || site.HasOtherVendors(target.Name) || len(target.Inv.GPUs) == 0:
		case matchesHardware(model) != nil:
			notices.Warn(
				target.Name,
				"the config leaves out the node, since its explicit lines do not fit its hardware",
				"see `gresgen check`",
			)
		default:
			described = append(described, target)
		}
	}
	config, err := choices.Read(site, described, choices.AsIs).Config(described, &notices)
	return config, notices.All(len(targets) > 1), err
}
