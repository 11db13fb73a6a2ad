package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

func (c *comparison) compareNodeLines() {
	oldConf := c.old.nodes
	freshConf := c.fresh.nodes
	if c.before != nil {
		// NodeName=DEFAULT reaches into the file from slurm.conf, and out of it.
		oldConf = c.before.Conf
		freshConf = c.after.Conf
	}
	freshKeys := map[string]map[string]string{}
	for _, def := range freshConf.Defs {
		for i, keys := range def.KeysByNode() {
			freshKeys[def.Names[i]] = keys
		}
	}
	for _, def := range oldConf.Defs {
		for i, keys := range def.KeysByNode() {
			node := def.Names[i]
			if fresh := freshConf.Def(node); fresh == nil {
				c.add(node, change{what: dropsNode, old: "Gres=" + def.Gres.Value})
			} else {
				c.compareDefs(node, def, fresh)
				c.findLostKeys(node, def, keys, freshKeys[node])
			}
		}
	}
	c.findLostStatements()
}

func (c *comparison) compareDefs(node string, old, fresh *slurm.NodeDef) {
	sameGres := slices.Equal(old.Offers.Sorted(), fresh.Offers.Sorted()) &&
		slices.Equal(old.Offers.Of(slurm.GPU), fresh.Offers.Of(slurm.GPU))
	if !sameGres {
		c.add(node, change{what: changesGres, old: "Gres=" + old.Gres.Value, new: "Gres=" + fresh.Gres.Value})
	}
	if old.Counts() != fresh.Counts() {
		c.add(node, change{what: "the sockets, cores or threads would change", old: old.Counts(), new: fresh.Counts()})
	}
}

// comparedElsewhere are the keys that compareDefs covers, and RealMemory, which a refresh may change.
var comparedElsewhere = []string{
	"nodename", "gres", "cpus", "procs", "boards", "sockets", "socketsperboard", "corespersocket", "threadspercore",
	"realmemory",
}

func (c *comparison) findLostKeys(node string, old *slurm.NodeDef, oldKeys, freshKeys map[string]string) {
	var lost []string
	for _, key := range slices.Sorted(maps.Keys(oldKeys)) {
		isKept := containsAll(freshKeys[key], oldKeys[key])
		if isKept || slices.Contains(comparedElsewhere, key) || isDefault(node, key, oldKeys[key]) {
			continue
		}
		name := key
		if word, known := slurm.NodeKey.Find(key); known {
			name = word.Name
		}
		lost = append(lost, name+"="+old.Text(key))
	}
	if len(lost) > 0 {
		c.add(node, change{what: "keys of the node line would be lost", old: strings.Join(lost, " ")})
	}
}

// isDefault reports whether a key has the value that it would have without being written.
func isDefault(node, key, value string) bool {
	return key == "state" && strings.EqualFold(value, "UNKNOWN") || key == "nodehostname" && value == node
}

// containsAll reports whether one comma-separated list has every item of another.
func containsAll(list, items string) bool {
	have := strings.Split(list, ",")
	return items == "" || !slices.ContainsFunc(strings.Split(items, ","), func(item string) bool {
		return !slices.Contains(have, item)
	})
}

// findLostStatements looks for what is not a node line, such as a PartitionName= line.
func (c *comparison) findLostStatements() {
	for _, old := range c.old.nodes.Statements {
		if c.isReplacedOrKept(old) {
			continue
		}
		var pairs []string
		for _, pair := range old.Pairs {
			pairs = append(pairs, pair.Key+"="+pair.Value)
		}
		c.add("", change{what: fmt.Sprintf("%s: this line would be lost", old.Pos), old: strings.Join(pairs, " ")})
	}
}

func (c *comparison) isReplacedOrKept(old slurm.Statement) bool {
	first := old.Pairs[0]
	switch {
	case first.Is("NodeName"):
		return true
	case first.Is("GresTypes"):
		return containsAll(c.fresh.nodes.Get("GresTypes").Value, first.Value)
	}
	return slices.ContainsFunc(c.fresh.nodes.Statements, func(fresh slurm.Statement) bool {
		return slices.Equal(fresh.Pairs, old.Pairs)
	})
}
