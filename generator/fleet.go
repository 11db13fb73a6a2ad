package generator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Generate plans one node. Its lines have NodeName= only if the policy has one.
func Generate(inv *inventory.Inventory, policy Policy) (*Plan, error) {
	if err := inv.Validate(); err != nil {
		return nil, err
	}
	fleet := Fleet{single: true}
	if _, err := fleet.Add("", inv, policy); err != nil {
		return nil, err
	}
	plan, err := fleet.Plan()
	if err == nil && policy.NodeName == "" {
		plan.Groups[0].NodeName = ""
	}
	return plan, err
}

// Fleet merges many nodes into one plan, whatever their order. It keeps only
// what differs between them. The zero value is ready to use.
type Fleet struct {
	single  bool
	sources map[string]string // by node name
	groups  map[groupKey]*growingGroup
	nodes   map[nodeKey]*Node
	notices hostlist.Groups[Notice]
	census  census
	usage   selector.Usage
}

// growingGroup is a group while it gathers hosts. Its devices are those of firstHost.
type growingGroup struct {
	Group
	firstHost string
	gres      slurm.Gres
}

// groupKey is what nodes must share to have the same gres.conf lines.
type groupKey struct {
	Needs
	autoDetect, lines string
}

// nodeKey is what nodes must share to have the same node line.
type nodeKey struct {
	Needs
	threads, memory int
	features        string
}

// Add plans one more node, whose inventory must be valid. Source names it if
// another claims the same name. Add reports whether the node's lines
// differ from those of all earlier nodes.
func (f *Fleet) Add(source string, inv *inventory.Inventory, policy Policy) (isNew bool, err error) {
	if err := policy.Validate(); err != nil {
		return false, err
	}
	if f.sources == nil {
		f.sources = map[string]string{}
		f.groups = map[groupKey]*growingGroup{}
		f.nodes = map[nodeKey]*Node{}
		f.census = census{}
		f.usage = selector.Usage{}
	}
	n := newNodePlan(inv, policy)
	hosts, nameErr := f.claimNames(source, inv, policy)
	if err := errors.Join(nameErr, n.reasonsToDistrust()); err != nil {
		return false, err
	}
	if err := n.plan(); err != nil {
		return false, err
	}
	if len(hosts) > 1 {
		if err := n.checkFitsOtherNodes(); err != nil {
			return false, err
		}
	}

	node := n.nodeLine()
	f.addToNodeLine(node, hosts)
	for _, notice := range n.notices {
		f.notices.Add(notice, hosts...)
	}
	f.census.add(n, hosts)
	f.usage.Include(n.usage)
	return f.addToGroup(n, node.Needs, hosts), nil
}

// checkFitsOtherNodes is for one probe that stands for a whole hostlist.
func (n *nodePlan) checkFitsOtherNodes() error {
	switch {
	case !n.schedulesSlices() || n.policy.DeviceNames == NamesStable:
	case n.lines[0].UUID != "":
		return fmt.Errorf("--node-name %s: lines with UUID= fit only one node; "+
			"probe each, and merge them with --inventory", n.policy.NodeName)
	default:
		n.warn("MIG instance ids differ between identical nodes, so these lines may not fit all of %s; "+
			"use --device-names stable, or probe each and merge them with --inventory", n.policy.NodeName)
	}
	return nil
}

// claimNames returns the node's names, which no other may have.
func (f *Fleet) claimNames(source string, inv *inventory.Inventory, policy Policy) ([]string, error) {
	hosts := []string{inv.Host}
	if policy.NodeName != "" {
		var err error
		hosts, err = hostlist.Names(policy.NodeName)
		if err != nil {
			return nil, err
		}
	} else if !hostlist.ValidName(inv.Host) {
		return nil, fmt.Errorf("the host name %s cannot be a Slurm node's; give --node-name", text.Quote(inv.Host))
	}
	for _, host := range hosts {
		other, taken := f.sources[host]
		if taken && policy.NodeName != "" {
			return nil, fmt.Errorf("node-name names this node %s, and %s too; "+
				"in a fleet, set it only in an override for one host", host, other)
		}
		if taken {
			return nil, fmt.Errorf("the host %s is also in %s; keep one inventory for each host", host, other)
		}
		f.sources[host] = source
	}
	return hosts, nil
}

func (f *Fleet) addToNodeLine(node Node, hosts []string) {
	key := nodeKey{
		Needs:    node.Needs,
		threads:  node.ThreadsPerCore,
		memory:   node.RealMemory,
		features: strings.Join(node.Features, ","),
	}
	if f.nodes[key] == nil {
		f.nodes[key] = new(node)
	}
	f.nodes[key].Hosts = append(f.nodes[key].Hosts, hosts...)
}

func (f *Fleet) addToGroup(n *nodePlan, needs Needs, hosts []string) (isNew bool) {
	var lines strings.Builder
	for _, line := range n.lines {
		lines.WriteString(line.String() + "\n")
	}
	key := groupKey{Needs: needs, autoDetect: n.autoDetect(), lines: lines.String()}
	group, known := f.groups[key]
	if !known {
		group = &growingGroup{gres: n.gres}
		group.Needs = needs
		group.AutoDetect = key.autoDetect
		group.StableNames = n.policy.DeviceNames == NamesStable && len(n.lines) > 0
		group.Lines = n.lines
		f.groups[key] = group
	}
	group.Hosts = append(group.Hosts, hosts...)
	if !known || hostlist.Compare(hosts[0], group.firstHost) < 0 {
		group.firstHost = hosts[0]
		group.Devices = n.publicDevices()
	}
	return !known
}

// Plan returns the plan for the nodes added so far.
func (f *Fleet) Plan() (*Plan, error) {
	plan := &Plan{Generator: "gresgen", Version: 1, Fleet: !f.single}
	for _, node := range f.nodes {
		slices.SortFunc(node.Hosts, hostlist.Compare)
		node.NodeName = hostlist.Compress(node.Hosts)
		plan.Nodes = append(plan.Nodes, *node)
	}
	slices.SortFunc(plan.Nodes, func(a, b Node) int { return hostlist.Compare(a.Hosts[0], b.Hosts[0]) })

	var all slurm.Gres
	byFirstHost := func(a, b *growingGroup) int { return hostlist.Compare(a.firstHost, b.firstHost) }
	for _, group := range slices.SortedFunc(maps.Values(f.groups), byFirstHost) {
		plan.Groups = append(plan.Groups, group.finish())
		for _, entry := range group.gres {
			all.Add(entry)
		}
	}
	plan.GresTypes = append([]string{}, all.Names()...)
	if slices.Contains(plan.GresTypes, slurm.MPS) && slices.Contains(plan.GresTypes, slurm.Shard) {
		return nil, errors.New("--mps and --shards apply to different nodes: " + bothShares)
	}
	plan.AccountingTRES = accountingTRES(all)
	plan.Notices = f.mergeNotices(plan)
	return plan, nil
}

func (g *growingGroup) finish() Group {
	slices.SortFunc(g.Hosts, hostlist.Compare)
	g.NodeName = hostlist.Compress(g.Hosts)
	if len(g.Hosts) > 1 {
		for i := range g.Devices {
			g.Devices[i].UUID = ""
		}
	}
	return g.Group
}

func accountingTRES(all slurm.Gres) []string {
	tres := []string{}
	for _, name := range all.Names() {
		if name == slurm.GPU || slurm.IsShare(name) {
			tres = append(tres, "gres/"+name)
		}
		for _, entry := range all.Of(name) {
			if entry.Type != "" {
				tres = append(tres, "gres/"+name+":"+entry.Type)
			}
		}
	}
	return tres
}

// mergeNotices gives each notice once, with the hosts that it is about. Warnings come first.
func (f *Fleet) mergeNotices(plan *Plan) []Notice {
	notices := f.census.missingGPUs()
	for _, warning := range f.usage.Warnings() {
		notices = append(notices, Notice{Level: Warning, Text: text.Line(warning)})
	}
	for notice, hosts := range f.notices.All() {
		if !f.single {
			notice.Text = hosts.String() + ": " + notice.Text
		}
		notices = append(notices, notice)
	}
	countsOtherwise := func(n Node) bool { return n.SlurmdParameters != plan.Nodes[0].SlurmdParameters }
	if slices.ContainsFunc(plan.Nodes, countsOtherwise) {
		notices = append(notices, Notice{
			Level: Warning,
			Text: "the nodes differ in socket model, but SlurmdParameters= applies to all; " +
				"from Slurm 25.11 give each node line its own Parameters=, and before that use one model",
		})
	}
	levels := []Level{Warning, Hint}
	slices.SortFunc(notices, func(a, b Notice) int {
		return cmp.Or(slices.Index(levels, a.Level)-slices.Index(levels, b.Level), cmp.Compare(a.Text, b.Text))
	})
	return notices
}
