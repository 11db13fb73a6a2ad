package generator

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// maxShares is the most mps or shard that one device may have.
const maxShares = 100_000

// ShareRule gives the devices that its selector picks a number of MPS shares or
// shards: a count, or one for so much memory.
type ShareRule struct {
	Selector
	// Either count or bytes is set.
	count, bytes uint64
}

var sizeForm = regexp.MustCompile(`^(?i)(\d+ ?[MGT])(iB|B)?$`)

// parseSize reads a size in units of 1024, as GPU memory is counted, whether it
// is written 4G, 4GB or 4GiB.
func parseSize(s string) (uint64, bool) {
	m := sizeForm.FindStringSubmatch(s)
	if m == nil {
		return 0, false
	}
	return slurm.ParseCount(strings.ReplaceAll(m[1], " ", ""))
}

// ParseShareRule reads [SELECTOR=]AMOUNT.
func ParseShareRule(s string) (ShareRule, error) {
	before, amount, found := strings.Cut(s, "=")
	if !found {
		before, amount = "all", s
	}
	selector, err := ParseSelector(before)
	if err != nil {
		return ShareRule{}, err
	}
	rule := ShareRule{Selector: selector}
	rule.Origin, amount = s, strings.TrimSpace(amount)
	if bytes, ok := parseSize(amount); ok && bytes > 0 {
		rule.bytes = bytes
	} else if rule.count, err = strconv.ParseUint(amount, 10, 32); err != nil || rule.count == 0 || rule.count > maxShares {
		return ShareRule{}, fmt.Errorf("the amount %s must be a count from 1 to %d, or a whole memory size such as 4G or 512M", text.Quote(amount), maxShares)
	}
	return rule, nil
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
		return 0, fmt.Errorf("%s: %s has %dG, which makes %d shares; choose a size that makes 1 to %d, or leave the device out with a selector",
			r.Origin, d.source, d.MemoryGiB, count, maxShares)
	}
	return int(count), nil
}

func (n *nodePlan) addShares() error {
	name, rules := slurm.Shard, n.policy.Shards
	if len(n.policy.MPS) > 0 {
		name, rules = slurm.MPS, n.policy.MPS
	} else if n.policy.MPSSharing != "" && len(n.scheduled) > 0 {
		n.warn("--mps-sharing does nothing without --mps")
	}
	var shared []*device
	for _, d := range n.scheduled {
		i := lastMatch(rules, d.source)
		if i < 0 || name == slurm.MPS && !n.runsMPS(d) {
			continue
		}
		var err error
		if d.Shares, err = rules[i].amount(d); err != nil {
			return err
		}
		shared = append(shared, d)
	}
	isSlice := func(d *device) bool { return d.source.Slice != nil }
	if len(shared) > 0 && n.policy.for2205() && slices.ContainsFunc(n.scheduled, isSlice) {
		n.warn("with mps or shard, Slurm 22.05 counts each MIG slice as three GPUs, so slices cannot be shared and jobs for all but the first slice type fail; 23.02.7 mends that")
	}
	if slices.ContainsFunc(shared, isSlice) {
		return n.addShardTotal(rules[len(rules)-1].Origin)
	}
	if len(shared) > 0 {
		n.addShareLines(name, shared)
	}
	return nil
}

func (n *nodePlan) addShareLines(name string, shared []*device) {
	// Slurm gives every GPU a share record of its type, and from 23.11 marks the
	// node invalid if Gres= has types and lacks one of those.
	typed := !n.policy.UntypedShares
	for _, d := range n.scheduled {
		typed = typed && slices.ContainsFunc(shared, func(s *device) bool { return s.Type == d.Type })
	}
	if !typed && !n.policy.UntypedShares {
		n.hint("since some GPU types get no " + name + ", Slurm takes it only without types here, so jobs ask for " + name + ":N")
	}

	flags := ""
	switch several := len(shared) > 1; {
	case name != slurm.MPS:
	case n.policy.MPSSharing != "":
		if flags = string(n.policy.MPSSharing) + "_sharing"; several && n.policy.MPSSharing == SharingAll {
			shared = append(n.withoutMPS(), shared...)
		}
	case several:
		n.warn("by default only one of the %d MPS GPUs serves MPS jobs at a time, and the rest queue; pass --mps-sharing all to use them all, "+
			"which needs a prolog that runs an MPS server for each GPU, or --mps-sharing one to keep the default", len(shared))
	}
	for _, d := range shared {
		line := d.line(name)
		if line.Count, line.Flags = strconv.Itoa(d.Shares), flags; typed {
			line.Type = d.Type
		}
		n.add(line, uint64(d.Shares))
	}
}

// withoutMPS returns the GPUs that need a line with Count=0. Without one, Slurm
// makes up a record with the default flag, and that cancels all_sharing for the
// node. Such lines come first, since Slurm reads only until it has the total.
func (n *nodePlan) withoutMPS() (idle []*device) {
	for _, d := range n.scheduled {
		if d.source.Slice != nil && !n.policy.for2205() {
			n.warn("on a node with MIG slices, Slurm after 22.05 lets only one GPU serve MPS jobs at a time, in spite of --mps-sharing all")
		} else if d.source.Slice == nil && d.Shares == 0 {
			idle = append(idle, d)
		}
	}
	return idle
}

// runsMPS reports whether the device can serve MPS jobs, and warns if not.
func (n *nodePlan) runsMPS(d *device) bool {
	volta := func(other *device) bool { return other.source.GPU.MPS == inventory.MPSVolta }
	switch {
	case d.source.Slice != nil:
		n.warn("MIG slices get no MPS, which Slurm gives only to whole GPUs; --shards can share them")
	case d.MPS == "":
		n.warn("%s gets no MPS, since its compute capability is unknown", d.source)
	case d.MPS == inventory.MPSNone:
		n.warn("%s gets no MPS, which needs compute capability 3.5", d.source)
	case d.MPS == inventory.MPSPreVolta && slices.ContainsFunc(n.scheduled, volta):
		n.warn("%s gets no MPS: it is pre-Volta, and an MPS server that sees a Volta-class GPU drops the older ones", d.source)
	default:
		return true
	}
	return false
}

// addShardTotal writes the only form in which Slurm shards slices: one total,
// which it spreads evenly over every device.
func (n *nodePlan) addShardTotal(origin string) error {
	first := n.scheduled[0]
	for _, d := range n.scheduled {
		if d.Shares != first.Shares {
			return fmt.Errorf("%s: Slurm can shard MIG slices only by giving every device of the node the same number, but %s would get %d and %s %d; "+
				"give one count for all, or select only whole GPUs", origin, first.source, first.Shares, d.source, d.Shares)
		}
	}
	total := first.Shares * len(n.scheduled)
	n.add(Line{Name: slurm.Shard, Count: strconv.Itoa(total)}, uint64(total))
	return nil
}
