package guard

import (
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

func (c *comparison) compareNodeLines() {
	freshKeys := map[string]map[string]string{}
	for _, def := range c.fresh.nodes.Defs {
		for i, keys := range def.KeysByNode() {
			freshKeys[def.Names[i]] = keys
		}
	}
	for _, def := range c.old.nodes.Defs {
		for i, keys := range def.KeysByNode() {
			node := def.Names[i]
			if fresh := c.fresh.nodes.Def(node); fresh == nil {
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
		c.add(node, change{
			what: "the GRES, their types, counts or order would change",
			old:  "Gres=" + old.Gres.Value,
			new:  "Gres=" + fresh.Gres.Value,
		})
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
		if slices.Contains(comparedElsewhere, key) || containsAll(freshKeys[key], oldKeys[key]) {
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
		first := old.Pairs[0]
		isKept := slices.ContainsFunc(c.fresh.nodes.Statements, func(fresh slurm.Statement) bool {
			return slices.Equal(fresh.Pairs, old.Pairs)
		})
		switch {
		case first.Is("NodeName") && old.File == c.Path, isKept:
		case first.Is("GresTypes") && containsAll(c.fresh.nodes.Get("GresTypes").Value, first.Value):
		default:
			c.add("", change{what: old.Pos.String() + ": this line would be lost", old: first.Key + "=" + first.Value})
		}
	}
}
