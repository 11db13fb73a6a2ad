package check

// Rules about GPUs that fail, come back, or differ from their neighbors.

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

var _ = register(ofHardware, Rule{
	Name: "excluded-gpu-back", Severity: Error, run: excludedGPUBack, hardwareChanged: true,
	Summary:  "A fenced GPU had left the bus, and is back without its fence.",
	Explains: append([]string{"minor-moved"}, staleLineRules...),
})

func excludedGPUBack(j *judge) {
	for _, slot := range j.table.Slots {
		if slot.Reminder != nil && slot.Use == devices.Fence && slot.Works() && !slot.HasFence() {
			pci := string(slot.Reminder.PCI)
			j.report(slot.Reminder.Pos, "the excluded GPU "+pci+" is back, and has no fence",
				runSync+"; if it has been repaired, add --include "+pci)
		}
	}
}

var _ = register(ofSite, Rule{
	Name: "bad-reminder", Severity: Error, run: badReminder,
	Summary: "A `# gresgen:` comment has `NodeName=`, and cannot be read.",
})

func badReminder(j *judge) {
	for _, line := range j.Site.Gres.BadReminders {
		f := j.report(line.Pos, "gresgen cannot read this reminder, so a GPU that it keeps out of service may be offered",
			"write it like `"+slurm.Reminder{Kind: slurm.Exclude, PCI: "0000:3b:00.0"}.CommentFor("gpu003")+"`, or delete it")
		isNamed := hostlist.Set(line.Nodes)
		f.sparesThisNode = !slices.ContainsFunc(j.targets, func(target slurm.Target) bool { return isNamed[target.Name] })
	}
}

// BadReminders returns an error for each reminder that cannot be read.
func BadReminders(site *slurm.Site) error {
	j := newSiteJudge(site, site.Version)
	j.runRule(ruleNamed("bad-reminder"))
	return errorsOf(j.findings)
}

var _ = register(ofRefusals, Rule{
	Name: "gpu-set-changed", Severity: Error, run: gpuSetChanged, hardwareChanged: true,
	Summary:  "The lines were written while a GPU was missing, and the node now has other GPUs.",
	Explains: append([]string{"stale-link", "gpu-gone", "mig-changed", "minor-moved"}, staleLineRules...),
})

func gpuSetChanged(j *judge) {
	if j.Inv == nil {
		return
	}
	for _, line := range j.Lines {
		if len(line.Files) > 0 && devfile.IsPinned(line.Files[0]) &&
			path.Dir(line.Files[0]) != devfile.PinnedDir(j.Inv) {
			const problem = "the lines are only for the GPUs that the node had while one was missing, and it now has others"
			j.refuse(line.Pos, problem, slurmdWaits, runSync)
			return
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "gpu-needs-recovery", Severity: Warning, run: gpuNeedsRecovery, isToldOtherwise: true,
	Summary: "The driver says that a GPU needs a reset or a reboot.",
})

func gpuNeedsRecovery(j *judge) {
	for _, warning := range j.Inv.Warnings {
		if warning.Kind == inventory.WarningNeedsRecovery {
			j.report(j.atGPULines(), warning.Cause(), warning.Remedy()+j.howToDrain(warning.PCI))
		}
	}
}

// howToDrain gives Slurm's own command for one GPU as the end of a fix, where there is one.
func (j *judge) howToDrain(pci inventory.PCIAddress) string {
	var commands []string
	for index, bound := range j.gpus {
		isAt := bound.Device.GPU != nil && bound.Device.GPU.PCI == pci || bound.Fault != nil && bound.Fault.PCI == pci
		if isAt && j.Version.Has(slurm.DrainsSingleGPUs) {
			const problem = "scontrol update TresName=gres/gpu NodeName=%s Index=%d Action=Drain Reason=faulty"
			commands = append(commands, fmt.Sprintf(problem, text.ShellWord(j.Name), index))
		}
	}
	if len(commands) == 0 {
		return ""
	}
	return "; until then, drain only that GPU with `" + strings.Join(commands, "; ") + "`"
}

// LostLinks returns the GPUs that have lost NVLinks which their lines have. It is empty
// if the lines are wrong in any other way, as when they are in another order.
// Only the links between GPUs that count are compared.
func LostLinks(node *slurm.Node, counts func(*inventory.GPU) bool) (suspects []string) {
	if !slices.ContainsFunc(node.Reported[slurm.GPU], func(r slurm.Record) bool { return r.Links != nil }) {
		return nil
	}
	j := newJudge(node)
	table := devices.Bind(node)
	gpus := make([]*inventory.GPU, len(j.gpus))
	for i, bound := range j.gpus {
		// Without an address, a line that leads nowhere leaves open which GPUs the others mean.
		if bound.Line.Address() == "" && bound.Device.GPU == nil && bound.Fault == nil {
			return nil
		}
		if slot := table.Numbered(i); slot != nil && slot.Works() {
			gpus[i] = slot.Device.GPU
		}
	}
	losses := map[string]int{}
	most := 0
	for i, bound := range j.gpus {
		for k, written := range bound.Links {
			if bound.Detected || k >= len(gpus) || gpus[i] == nil || gpus[k] == nil || gpus[i] == gpus[k] ||
				gpus[i].MIG || gpus[k].MIG || !counts(gpus[i]) || !counts(gpus[k]) {
				continue
			}
			switch actual := gpus[i].NVLinks[gpus[k].PCI]; {
			case actual > written:
				return nil
			case actual < written:
				losses[string(gpus[i].PCI)]++
				most = max(most, losses[string(gpus[i].PCI)])
			}
		}
	}
	// Where several GPUs have no direct link at all, the lines describe a switch.
	if len(gpus) > 2 && !j.hasDirectLinks() && len(losses) == len(gpus) {
		return nil
	}
	// Each lost link shows at both of its ends, so the GPU with the most of them is the one to look at.
	isInnocent := func(pci string) bool { return losses[pci] < most }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(losses)), isInnocent)
}

// DescribeLostLinks returns what to say about the GPUs that LostLinks gives, and what to do first.
func DescribeLostLinks(suspects []string) (problem, fix string) {
	return "NVLinks that Links= has are down on GPU " + text.List(suspects),
		"look at the hardware first, with `nvidia-smi nvlink --status` and dmesg"
}

var _ = register(ofSite, Rule{
	Name: "odd-node", Severity: Warning, run: oddNode, isToldOtherwise: true,
	Summary: "A node has another number or size of GPUs than the others on its line.",
})

func oddNode(j *judge) {
	for _, odd := range OddNodes(j.Site, j.targets) {
		j.report(odd.Pos, odd.Message, odd.Fix)
	}
}

// equipment is what nodes that are meant to be the same must share.
type equipment struct {
	gpus int
	// sizes are the GPUs' nominal sizes in GB, each once.
	sizes string
}

func (e equipment) String() string { return text.Count(e.gpus, "GPU") + " of " + e.sizes + " GB" }

func equipmentOf(inv *inventory.Inventory) equipment {
	sizes := map[int]bool{}
	for i := range inv.GPUs {
		// A sliced GPU tells its size only to root.
		if gpu := &inv.GPUs[i]; gpu.MemoryMiB > 0 {
			sizes[gpuname.NominalMemoryGB(inventory.Device{GPU: gpu})] = true
		}
	}
	var words []string
	for _, size := range slices.Sorted(maps.Keys(sizes)) {
		words = append(words, strconv.Itoa(size))
	}
	return equipment{gpus: len(devfile.ListedGPUs(inv)), sizes: strings.Join(words, " and ")}
}

// family is the nodes of one line, or the new nodes that have the same model and number of sockets.
type family struct {
	def     *slurm.NodeDef
	sockets int
	model   string
}

// OddNodes finds the nodes whose GPUs differ in number or size from most of their family's.
func OddNodes(site *slurm.Site, targets []slurm.Target) (findings []Finding) {
	var order []family
	kinds := map[family]*hostlist.Groups[equipment]{}
	for _, target := range targets {
		if target.Inv == nil || len(target.Inv.GPUs) == 0 || equipmentOf(target.Inv).sizes == "" {
			continue
		}
		key := family{def: site.Conf.Def(target.Name)}
		if key.def == nil {
			key.sockets = len(target.Inv.CPU.Packages)
			key.model = gpuname.Short(target.Inv.GPUs[0].Model)
		}
		if kinds[key] == nil {
			kinds[key] = &hostlist.Groups[equipment]{}
			order = append(order, key)
		}
		kinds[key].Add(equipmentOf(target.Inv), target.Name)
	}
	for _, key := range order {
		at := slurm.Pos{File: site.Conf.Path}
		if key.def != nil {
			at = key.def.Pos
		}
		findings = append(findings, oddOnes(at, kinds[key])...)
	}
	return findings
}

func oddOnes(at slurm.Pos, kinds *hostlist.Groups[equipment]) (findings []Finding) {
	var usual equipment
	for kind, nodes := range kinds.All() {
		if more := len(nodes) - len(kinds.Of(usual)); more > 0 || more == 0 && kind.gpus > usual.gpus {
			usual = kind
		}
	}
	for kind, nodes := range kinds.All() {
		if kind != usual {
			findings = append(findings, Finding{
				Pos:      at,
				Severity: Warning,
				Message:  fmt.Sprintf("%s has %s, unlike the %s of %s", nodes, kind, usual, kinds.Of(usual)),
				Fix:      "look for a missing GPU or a wrong board; if it is meant, give the node a line of its own",
			})
		}
	}
	return findings
}
