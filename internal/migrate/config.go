package migrate

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

// configOf writes the nodes' choices as one config, and reports what it leaves out.
// It goes by the migrated site, so that it is the same before and after.
func configOf(migrated *slurm.Site, nodes []*node, r *reporter) ([]byte, error) {
	var all choices
	var hosts [][]string
	var names []choices
	kinds := map[string]int{}
	for _, n := range nodes {
		after := migrated.Resolve(n.target.Name, n.target.Def, n.target.Inv, migrated.Version)
		whole, missing := withOtherGres(n.choices, after)
		if len(missing) > 0 {
			r.add(generator.Warning, after.Name, "the config does not give "+strings.Join(missing, ", ")+" as Gres= has it, so `gresgen --output` will keep the file; check it at boot instead of refreshing it")
		}
		data, err := whole.yaml()
		if err != nil {
			return nil, err
		}
		kind, known := kinds[string(data)]
		if !known {
			kind, kinds[string(data)] = len(hosts), len(hosts)
			all.Overrides, hosts = append(all.Overrides, whole), append(hosts, nil)
		}
		// A fleet's lines get NodeName= anyway, from the host's name.
		host, scoped := after.Inv.Host, slices.ContainsFunc(after.LinesOf(slurm.GPU), func(l *slurm.GresLine) bool { return l.Scoped })
		if hosts[kind] = append(hosts[kind], host); scoped && (len(nodes) == 1 || host != after.Name) {
			names = append(names, choices{Nodes: host, NodeName: after.Name})
		}
	}
	if len(hosts) == 1 {
		all = all.Overrides[0]
	}
	for kind := range all.Overrides {
		all.Overrides[kind].Nodes = hostlist.Compress(hosts[kind])
	}
	all.Overrides = append(all.Overrides, names...)
	data, err := all.yaml()
	const header = "# The site's choices, from `gresgen migrate --print-config`.\n"
	return append([]byte(header), bytes.TrimPrefix(data, []byte("{}\n"))...), err
}

// withOtherGres adds the node's shares and attributes to its choices, wherever
// gresgen then writes them as Gres= has them. It returns the other names.
func withOtherGres(c choices, n *slurm.Node) (_ choices, missing []string) {
	for _, name := range n.Wanted.Names() {
		more, wanted := c, n.Wanted.Of(name)
		switch {
		case name == slurm.GPU:
			continue
		case slurm.IsShare(name):
			more.addShares(name, n)
		default:
			more.Attr = append(slices.Clone(c.Attr), name+"="+slurm.FormatCount(wanted.Total()))
		}
		if more.gives(n, wanted) {
			c = more
		} else {
			missing = append(missing, name)
		}
	}
	return c, missing
}

func (c *choices) addShares(name string, n *slurm.Node) {
	shares := n.Reported[name]
	var rules []string
	for i, d := range n.Identify(shares) {
		if shares[i].Count > 0 && d.GPU != nil {
			rules = append(rules, d.ID()+"="+strconv.FormatUint(shares[i].Count, 10))
		}
	}
	if len(rules) > 0 && !slices.ContainsFunc(shares, func(r slurm.Record) bool { return r.Count != shares[0].Count }) {
		rules = []string{strconv.FormatUint(shares[0].Count, 10)}
	}
	c.UntypedShares = !n.Wanted.Of(name).Typed() && c.TypeStyle == ""
	if name == slurm.Shard {
		c.Shards = rules
		return
	}
	if c.MPS, c.MPSSharing = rules, string(generator.SharingAll); slices.ContainsFunc(n.Merged[name], func(r slurm.Record) bool { return !r.Flags.Has(slurm.AllSharing) }) {
		c.MPSSharing = string(generator.SharingOne)
	}
}

// gives reports whether gresgen writes these entries of Gres= under the choices.
func (c choices) gives(n *slurm.Node, wanted slurm.Gres) bool {
	policy, err := c.policy()
	if err != nil {
		return false
	}
	policy.NodeName = n.Name
	plan, err := generator.Generate(n.Inv, policy)
	if err != nil {
		return false
	}
	gres, _ := slurm.ParseGres(plan.Nodes[0].Gres)
	return slices.Equal(gres.Of(wanted[0].Name), wanted)
}
