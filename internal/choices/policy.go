package choices

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devfile"
	"gresgen/internal/gpuname"
	"gresgen/internal/slurm"
)

// Policy returns the policy under which the generator makes the site's choices for
// the node, for the site's version of Slurm.
func (n *Node) Policy() (generator.Policy, error) {
	options := n.options()
	options.Type = n.typeRulesByDevice(n.offeredDevices())
	options.NodeName = n.node.Name
	// UUID= lines fit only one node, so they are never written unasked.
	if v := n.node.Version; !v.Has(slurm.ReadsUUIDs) || n.habits.hasUUIDs {
		options.SlurmVersion = version(v)
	}
	return options.Policy()
}

// options returns all of the node's choices but its name and its type rules.
func (n *Node) options() Options {
	o := Options{
		Exclude: n.selectorsFor(func(d deviceChoice) bool { return d.use == fence }),
		Omit:    n.selectorsFor(func(d deviceChoice) bool { return d.use == omit }),
		Include: n.selectorsFor(
			func(d deviceChoice) bool { return d.use == offer && gpuname.IsDisplayCard(d.GPU.Model) },
		),
		TypeOrder:   n.typeOrder,
		SocketModel: n.node.Counting.Model,
		AllowECores: n.node.Counting.AllowEfficiencyCores && !n.node.Inv.CPU.Efficiency.IsZero(),
		AllCores:    n.node.Def.RestrictedCoresPerGPU > 0,
		KeepNVML:    n.habits.keepNVML,
		Attr:        n.attrRules(),
	}
	for _, pci := range n.fencedFaults {
		o.Exclude = append(o.Exclude, string(pci))
	}
	if n.habits.fence != slurm.DefaultFence {
		o.Fence = n.habits.fence
	}
	if !n.isTyped {
		o.TypeStyle = generator.TypeNone
	}
	if n.habits.spelling == devfile.Stable {
		o.DeviceNames = generator.NamesStable
	}
	flags := n.habits.flags
	if !flags.Has(slurm.AnyEnv) {
		flags |= slurm.NoGPUEnv
	}
	if flags != slurm.NVIDIAEnv {
		o.GPUFlags = flags.Names()
	}
	// Cores= is read by the node line's counts, so it can be true only if they are.
	o.NoCores = !n.node.NodeLineHasRealSockets() || n.doesWithoutCores()
	o.NoLinks = n.doesWithoutLinks()
	n.addShareRules(&o)
	return o
}

func (n *Node) hasExplicitLinesWithout(value func(*slurm.GresLine) string) bool {
	lines := n.node.LinesOf(slurm.GPU)
	return n.isConfigured && !n.node.Detects() && len(lines) > 0 &&
		!slices.ContainsFunc(lines, func(line *slurm.GresLine) bool { return value(line) != "" })
}

// doesWithoutCores reports whether the lines have no Cores= although there is something to say.
func (n *Node) doesWithoutCores() bool {
	if !n.hasExplicitLinesWithout(func(line *slurm.GresLine) string { return line.Cores }) {
		return false
	}
	return slices.ContainsFunc(n.devices, func(d deviceChoice) bool {
		first, last := n.node.Layout.SocketOf(d.GPU.CPUs)
		return (n.offered[d.Device] || !n.intact) && int(last-first)+1 < n.node.Layout.Cores()
	})
}

// doesWithoutLinks reports whether the lines have no Links= although their GPUs are linked.
func (n *Node) doesWithoutLinks() bool {
	if !n.hasExplicitLinesWithout(func(line *slurm.GresLine) string { return line.Links }) {
		return false
	}
	return slurm.AnyLinked(
		slices.DeleteFunc(n.node.Inv.Devices(), func(d inventory.Device) bool { return !n.offered[d] }),
	)
}

// selectorsFor picks exactly the wanted devices, with selectors that last as long as they can.
func (n *Node) selectorsFor(isWanted func(deviceChoice) bool) (selectors []string) {
	picksOnlyWanted := func(text string) bool {
		selector, err := generator.ParseSelector(text)
		return err == nil && !slices.ContainsFunc(n.devices, func(d deviceChoice) bool {
			return selector.Matches(d.Device) && !isWanted(d)
		})
	}
	for _, d := range n.devices {
		if !isWanted(d) {
			continue
		}
		candidates := []string{modelSelector(d.GPU.Model), string(d.GPU.PCI), "profile:" + d.Profile(), d.ID()}
		if d.use == fence && !gpuname.IsForDisplay(d.GPU) && len(n.node.Inv.Faults) > 0 {
			// A name would also pick a GPU of the same model that does not answer now.
			candidates = candidates[1:]
		}
		selector := d.ID()
		if i := slices.IndexFunc(candidates, picksOnlyWanted); i >= 0 {
			selector = candidates[i]
		}
		if !slices.Contains(selectors, selector) {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

// modelSelector keeps the model's own spelling, without the characters that mean something in an option.
func modelSelector(model string) string {
	return "name:" + strings.NewReplacer("=", " ", ",", " ").Replace(model)
}

func (n *Node) typeRulesByDevice(devices []*deviceChoice) (rules []string) {
	if !n.isTyped || len(devices) == 0 {
		return nil
	}
	if !slices.ContainsFunc(devices, func(d *deviceChoice) bool { return d.typ != devices[0].typ }) {
		return []string{"all=" + devices[0].typ}
	}
	for _, d := range devices {
		rules = append(rules, d.ID()+"="+d.typ)
	}
	return rules
}

func (n *Node) addShareRules(o *Options) {
	habit := n.habits.shares
	devices := n.offeredDevices()
	var rules []string
	for _, d := range devices {
		if d.shares > 0 {
			rules = append(rules, d.ID()+"="+strconv.FormatUint(d.shares, 10))
		}
	}
	if len(rules) == 0 {
		return
	}
	if !slices.ContainsFunc(devices, func(d *deviceChoice) bool { return d.shares != devices[0].shares }) {
		rules = []string{strconv.FormatUint(devices[0].shares, 10)}
	}
	o.UntypedShares = habit.untyped
	if habit.name == slurm.Shard {
		o.Shards = rules
		return
	}
	o.MPS = rules
	o.MPSSharing = habit.sharing
}

func (n *Node) attrRules() (rules []string) {
	for _, a := range n.habits.attrs {
		value := slurm.FormatCount(a.count)
		switch {
		case a.line == nil:
		case a.line.StatesGPUMemory() && n.followsHardware(a, slurm.MemoryComment, memoryOf):
			value = "memory"
		case a.line.HasComment(slurm.CUDACoresComment) && n.followsHardware(a, slurm.CUDACoresComment, cudaCoresOf):
			value = "cuda-cores"
		}
		rules = append(rules, a.name+"="+value)
	}
	return rules
}

func memoryOf(d inventory.Device) uint64 { return uint64(gpuname.MemoryGiB(d)) << 30 }

func cudaCoresOf(d inventory.Device) uint64 {
	if d.Slice != nil {
		return 0
	}
	return uint64(d.GPU.CUDACores)
}

// followsHardware reports whether an attribute should state a fact of the devices.
// One that an admin has set lower than the hardware stays as it is.
func (n *Node) followsHardware(a attr, comment string, fact func(inventory.Device) uint64) bool {
	var values []uint64
	for _, d := range n.offeredDevices() {
		values = append(values, fact(d.Device))
	}
	if len(values) == 0 || slices.Min(values) == 0 {
		return false
	}
	smallest := slices.Min(values)
	if n.reading == AsIs {
		return a.count == smallest
	}
	return a.count >= smallest || a.line.HasComment(comment) || !n.isConfigured
}
