package generator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"gresgen/generator/inventory"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Generate plans one node. Its lines carry NodeName= only if the policy has one.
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
	groups  map[string]*member
	nodes   map[nodeKey]*Node
	notices map[Notice][]string
	census  census
}

// member is a group while it gathers hosts. Its devices are those of first.
type member struct {
	Group
	first string
	gres  slurm.Gres
}

type nodeKey struct {
	Needs
	threads, memory int
}

// Add plans one more node, whose inventory must be valid. Source names it if
// another claims the same name. Add reports whether the node's lines are
// unlike any before.
func (f *Fleet) Add(source string, inv *inventory.Inventory, policy Policy) (unlike bool, err error) {
	if err := policy.Validate(); err != nil {
		return false, err
	}
	if f.sources == nil {
		f.sources, f.groups, f.nodes, f.notices = map[string]string{}, map[string]*member{}, map[nodeKey]*Node{}, map[Notice][]string{}
	}
	n := &nodePlan{inv: inv, policy: &policy}
	hosts, err := f.claim(source, inv, policy)
	if err = errors.Join(err, n.trust()); err != nil {
		return false, err
	}
	if err := n.plan(); err != nil {
		return false, err
	}
	if len(hosts) > 1 && slices.ContainsFunc(n.scheduled, func(d *device) bool { return d.source.Slice != nil }) {
		if n.lines[0].UUID != "" {
			return false, fmt.Errorf("--node-name %s: lines with UUID= fit only one node; probe each, and merge them with --inventory", policy.NodeName)
		}
		n.warn("MIG instance ids differ between like nodes, so these lines may not fit all of %s; probe each, and merge them with --inventory", policy.NodeName)
	}

	line := n.nodeLine()
	key := nodeKey{line.Needs, line.ThreadsPerCore, line.RealMemory}
	if f.nodes[key] == nil {
		f.nodes[key] = new(line)
	}
	f.nodes[key].Hosts = append(f.nodes[key].Hosts, hosts...)
	for i, notice := range n.notices {
		if !slices.Contains(n.notices[:i], notice) {
			f.notices[notice] = append(f.notices[notice], hosts...)
		}
	}
	f.census.add(n, hosts)
	return f.addToGroup(n, line.Needs, hosts), nil
}

// claim returns the node's names, which no other may have.
func (f *Fleet) claim(source string, inv *inventory.Inventory, policy Policy) (hosts []string, err error) {
	if hosts = []string{inv.Host}; policy.NodeName != "" {
		if hosts, err = nodeNames(policy.NodeName); err != nil {
			return nil, err
		}
	} else if !hostlist.ValidName(inv.Host) {
		return nil, fmt.Errorf("the host name %s cannot be a Slurm node's; give --node-name", text.Quote(inv.Host))
	}
	for _, host := range hosts {
		if other, taken := f.sources[host]; taken && policy.NodeName != "" {
			return nil, fmt.Errorf("node-name makes this %s, like %s; in a fleet, set it only in an override for one host", host, other)
		} else if taken {
			return nil, fmt.Errorf("the host %s is also in %s; keep one inventory for each host", host, other)
		}
		f.sources[host] = source
	}
	return hosts, nil
}

func (f *Fleet) addToGroup(n *nodePlan, needs Needs, hosts []string) (unlike bool) {
	key := make([]byte, 0, 1024)
	key = strconv.AppendInt(append(append(key, needs.Gres...), needs.SlurmdParameters...), int64(needs.Sockets<<16|needs.CoresPerSocket), 10)
	key = strconv.AppendBool(key, needs.ConstrainDevices)
	for _, l := range n.lines {
		for _, field := range [...]string{l.Name, l.Type, l.File, l.MultipleFiles, l.Count, l.Cores, l.Links, l.UUID, l.Flags, string(l.PCI)} {
			key = append(append(key, ' '), field...)
		}
	}
	m := f.groups[string(key)]
	if m == nil {
		m, unlike = &member{Group: Group{Needs: needs, Lines: n.lines}, gres: n.gres}, true
		f.groups[string(key)] = m
	}
	if m.Hosts = append(m.Hosts, hosts...); unlike || hostlist.Compare(hosts[0], m.first) < 0 {
		m.first, m.Devices = hosts[0], n.publicDevices()
	}
	return unlike
}

// Plan returns the plan for the nodes added so far.
func (f *Fleet) Plan() (*Plan, error) {
	plan := &Plan{Generator: "gresgen", Version: 1, Fleet: !f.single, GresTypes: []string{}, AccountingTRES: []string{}}
	for _, node := range f.nodes {
		slices.SortFunc(node.Hosts, hostlist.Compare)
		node.NodeName = hostlist.Compress(node.Hosts)
		plan.Nodes = append(plan.Nodes, *node)
	}
	slices.SortFunc(plan.Nodes, func(a, b Node) int { return hostlist.Compare(a.Hosts[0], b.Hosts[0]) })

	var all slurm.Gres
	for _, m := range slices.SortedFunc(maps.Values(f.groups), func(a, b *member) int { return hostlist.Compare(a.first, b.first) }) {
		slices.SortFunc(m.Hosts, hostlist.Compare)
		m.NodeName = hostlist.Compress(m.Hosts)
		for i := 0; i < len(m.Devices) && len(m.Hosts) > 1; i++ {
			m.Devices[i].UUID = ""
		}
		plan.Groups = append(plan.Groups, m.Group)
		for _, entry := range m.gres {
			all.Add(entry)
		}
	}
	plan.GresTypes = append(plan.GresTypes, all.Names()...)
	if slices.Contains(plan.GresTypes, slurm.MPS) && slices.Contains(plan.GresTypes, slurm.Shard) {
		return nil, errors.New("--mps and --shards apply to different nodes: " + bothShares)
	}
	for _, name := range plan.GresTypes {
		if name == slurm.GPU || slurm.IsShare(name) {
			plan.AccountingTRES = append(plan.AccountingTRES, "gres/"+name)
		}
		for _, entry := range all.Of(name) {
			if entry.Type != "" {
				plan.AccountingTRES = append(plan.AccountingTRES, "gres/"+name+":"+entry.Type)
			}
		}
	}
	plan.Notices = f.mergeNotices(plan)
	return plan, nil
}

// mergeNotices gives each notice once, with the hosts that it is about.
func (f *Fleet) mergeNotices(plan *Plan) []Notice {
	notices := f.census.shortNodes()
	for notice, hosts := range f.notices {
		if !f.single {
			notice.Text = hostlist.Compress(hosts) + ": " + notice.Text
		}
		notices = append(notices, notice)
	}
	if slices.ContainsFunc(plan.Nodes, func(n Node) bool { return n.SlurmdParameters != plan.Nodes[0].SlurmdParameters }) {
		notices = append(notices, Notice{Warning, "the nodes differ in socket model, but SlurmdParameters= holds for all; " +
			"from Slurm 25.11 give each node line its own Parameters=, and before that use one model"})
	}
	slices.SortFunc(notices, func(a, b Notice) int { return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(a.Text, b.Text)) })
	return notices
}
