package generator

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// maxShares is the most mps or shard that one device may have.
const maxShares = 100_000

// ShareRule gives the devices that its selector picks a number of MPS shares or
// shards: a count, or one for so much memory. A count of 0 gives them none.
type ShareRule struct {
	Selector
	// Either count or bytes is set.
	count, bytes uint64
}

var sizeForm = text.LazyRegexp(`^(?i)(\d+ ?[MGT])(iB|B)?$`)

// parseSize reads a size in units of 1024, as GPU memory is counted, whether it
// is written 4G, 4GB or 4GiB. It returns 0 for anything else.
func parseSize(s string) uint64 {
	match := sizeForm().FindStringSubmatch(s)
	if match == nil {
		return 0
	}
	bytes, _ := slurm.ParseCount(strings.ReplaceAll(match[1], " ", ""))
	return bytes
}

// ParseShareRule reads [SELECTOR=]AMOUNT.
func ParseShareRule(s string) (ShareRule, error) {
	devices, amount, hasSelector := strings.Cut(s, "=")
	if !hasSelector {
		devices = "all"
		amount = s
	}
	picker, err := ParseSelector(devices)
	if err != nil {
		return ShareRule{}, err
	}
	picker.Origin = s
	amount = strings.TrimSpace(amount)
	if count, err := strconv.ParseUint(amount, 10, 32); err == nil && count <= maxShares {
		return ShareRule{Selector: picker, count: count}, nil
	}
	if bytes := parseSize(amount); bytes > 0 {
		return ShareRule{Selector: picker, bytes: bytes}, nil
	}
	return ShareRule{}, fmt.Errorf("the amount %s must be a count from 0 to %d, "+
		"or a whole memory size such as 4G or 512M", text.Quote(amount), maxShares)
}

func (r ShareRule) amount(d *device) (int, error) {
	if r.bytes == 0 {
		return int(r.count), nil
	}
	if d.MemoryGiB == 0 {
		return 0, fmt.Errorf("%s: %s does not report its memory; give a count instead", r.Origin, d.source)
	}
	count := uint64(d.MemoryGiB) << 30 / r.bytes
	if count == 0 || count > maxShares {
		return 0, fmt.Errorf("%s: %s has %dG, which makes %d shares; "+
			"choose a size that makes 1 to %d, or leave the device out with a selector",
			r.Origin, d.source, d.MemoryGiB, count, maxShares)
	}
	return int(count), nil
}

func (r ShareRule) givesShares() bool { return r.count > 0 || r.bytes > 0 }

func (p *Policy) rulesFor(share string) []ShareRule {
	if share == slurm.MPS {
		return p.MPS
	}
	return p.Shards
}

// sharesOf returns how many shares of one kind the policy gives a device.
func (n *nodePlan) sharesOf(d *device, name string) (int, error) {
	if rule, isPicked := selector.Last(n.policy.rulesFor(name), d.source); isPicked {
		return rule.amount(d)
	}
	if name == slurm.MPS {
		return n.policy.Devices[d.source.ID()].MPS, nil
	}
	return n.policy.Devices[d.source.ID()].Shards, nil
}

// shareName returns the kind of share that the node has. A rule decides before the choices for single devices.
func (n *nodePlan) shareName() string {
	switch {
	case slices.ContainsFunc(n.policy.MPS, ShareRule.givesShares):
		return slurm.MPS
	case slices.ContainsFunc(n.policy.Shards, ShareRule.givesShares):
		return slurm.Shard
	case slices.ContainsFunc(n.scheduled, n.hadMPS):
		return slurm.MPS
	}
	return slurm.Shard
}

func (n *nodePlan) hadMPS(d *device) bool { return n.policy.Devices[d.source.ID()].MPS > 0 }

// refuseBothShares is for a rule that leaves some devices with the other kind of share that was chosen for them.
func (n *nodePlan) refuseBothShares(name string) error {
	other := slurm.MPS
	if name == slurm.MPS {
		other = slurm.Shard
	}
	for _, d := range n.scheduled {
		_, isPicked := selector.Last(n.policy.rulesFor(name), d.source)
		if count, _ := n.sharesOf(d, other); count > 0 && !isPicked {
			return fmt.Errorf("%s has %s, and other devices would get %s: %s", d.source, other, name, bothShares)
		}
	}
	return nil
}

func (n *nodePlan) addShares() error {
	name := n.shareName()
	if err := n.refuseBothShares(name); err != nil {
		return err
	}
	hasMPS := name == slurm.MPS || slices.ContainsFunc(n.scheduled, n.hadMPS)
	if !hasMPS && n.policy.MPSSharing != "" && len(n.scheduled) > 0 {
		n.warn("--mps-sharing does nothing without --mps")
	}
	var shared []*device
	for _, d := range n.scheduled {
		count, err := n.sharesOf(d, name)
		if name == slurm.MPS && (count > 0 || err != nil) && !n.runsMPS(d) {
			continue
		}
		if err != nil {
			return err
		}
		d.Shares = count
		if count > 0 {
			shared = append(shared, d)
		}
	}
	if len(shared) == 0 {
		return nil
	}
	if version := n.policy.version(); n.schedulesSlices() && !version.Has(slurm.SharesSlices) {
		n.warn("with mps or shard, Slurm %s counts each MIG slice as three GPUs, so slices cannot be shared "+
			"and jobs for all but the first slice type fail; 23.02.7 fixes that", version)
	}
	if slices.ContainsFunc(shared, (*device).isSlice) {
		return n.addShardTotal()
	}
	if name == slurm.MPS {
		n.warnOfHiddenShares(shared)
	}
	n.addShareLines(name, shared)
	return nil
}

func (n *nodePlan) addShareLines(name string, shared []*device) {
	typed := !n.policy.UntypedShares && n.sharesCanHaveTypes(name, shared)
	flags := ""
	if name == slurm.MPS && n.policy.MPSSharing != "" {
		flags = string(n.policy.MPSSharing) + "_sharing"
	}
	if name == slurm.MPS && len(shared) > 1 {
		switch n.policy.MPSSharing {
		case SharingAll:
			unshared := n.withoutMPS()
			n.warnOfCanceledSharing(unshared)
			shared = append(unshared, shared...)
		case SharingOne:
		default:
			n.warn("by default only one of the %d MPS GPUs serves MPS jobs at a time, and the rest queue; "+
				"pass --mps-sharing all to use them all, which needs a prolog that runs an MPS server for each GPU, "+
				"or --mps-sharing one to keep the default", len(shared))
		}
	}
	for _, d := range shared {
		line := n.lineFor(d, name)
		line.Count = strconv.Itoa(d.Shares)
		line.Flags = flags
		if typed {
			line.Type = d.Type
		}
		n.add(line, uint64(d.Shares))
	}
}

// sharesCanHaveTypes reports whether every GPU type gets shares. Slurm gives every
// GPU a share record of its type, and may refuse a typed Gres= that lacks one of those.
func (n *nodePlan) sharesCanHaveTypes(name string, shared []*device) bool {
	for _, d := range n.scheduled {
		if !slices.ContainsFunc(shared, func(other *device) bool { return other.Type == d.Type }) {
			n.hint("since some GPU types get no " + name + ", Slurm accepts it only without types here, " +
				"so jobs ask for " + name + ":N")
			return false
		}
	}
	return true
}

// withoutMPS returns the GPUs that need a line with Count=0. Without one, Slurm
// makes up a record with the default flag, and that cancels all_sharing for the
// node. Such lines come first, since Slurm reads only until it has the total.
func (n *nodePlan) withoutMPS() (unshared []*device) {
	for _, d := range n.scheduled {
		if !d.isSlice() && d.Shares == 0 {
			unshared = append(unshared, d)
		}
	}
	return unshared
}

// warnOfCanceledSharing covers the devices that a line with Count=0 cannot help:
// a slice can have no such line, and Slurm drops it under --keep-nvml.
func (n *nodePlan) warnOfCanceledSharing(unshared []*device) {
	if !n.policy.version().Has(slurm.InventsShareRecords) {
		return
	}
	harm := "Slurm " + slurm.FirstWith(slurm.InventsShareRecords).String() +
		" and later let only one GPU serve MPS jobs at a time, in spite of --mps-sharing all"
	switch {
	case n.schedulesSlices():
		n.warn("on a node with MIG slices, %s", harm)
	case n.policy.KeepNVML && len(unshared) > 0:
		n.warn("with --keep-nvml and a GPU that has no MPS, %s; "+
			"give every GPU shares, or leave --keep-nvml off for this node", harm)
	}
}

// runsMPS reports whether the device can serve MPS jobs, and warns if not.
func (n *nodePlan) runsMPS(d *device) bool {
	isVolta := func(other *device) bool { return other.source.GPU.MPS == inventory.MPSVolta }
	switch {
	case d.isSlice():
		n.warn("MIG slices get no MPS, which Slurm gives only to whole GPUs; --shards can share them")
	case d.MPS == "":
		n.warn("%s gets no MPS, since its compute capability is unknown", d.source)
	case d.MPS == inventory.MPSNone:
		n.warn("%s gets no MPS, which needs compute capability 3.5", d.source)
	case d.MPS == inventory.MPSPreVolta && slices.ContainsFunc(n.scheduled, isVolta):
		n.warn("%s gets no MPS: it is pre-Volta, and an MPS server that sees a Volta-class GPU drops the older ones",
			d.source)
	default:
		return true
	}
	return false
}

// addShardTotal writes the only form in which Slurm shards slices: one total,
// which it spreads evenly over every device.
func (n *nodePlan) addShardTotal() error {
	origin := "--shards"
	if rules := n.policy.Shards; len(rules) > 0 {
		origin = rules[len(rules)-1].Origin
	}
	first := n.scheduled[0]
	for _, d := range n.scheduled {
		if d.Shares != first.Shares {
			return fmt.Errorf("%s: Slurm can shard MIG slices only by giving every device "+
				"of the node the same number, but %s would get %d and %s %d; "+
				"give one count for all, or select only whole GPUs",
				origin, first.source, first.Shares, d.source, d.Shares)
		}
	}
	total := first.Shares * len(n.scheduled)
	n.add(Line{Name: slurm.Shard, Count: strconv.Itoa(total)}, uint64(total))
	return nil
}
