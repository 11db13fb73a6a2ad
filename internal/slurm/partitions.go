package slurm

import (
	"slices"
	"strings"

	"gresgen/internal/text/hostlist"
)

// Partition is a PartitionName= line, with PartitionName=DEFAULT applied.
type Partition struct {
	Name string
	// Nodes are its members, in the order of the node lines.
	Nodes hostlist.Group
	// Prices is its TRESBillingWeights=.
	Prices Setting
	// lines are the PartitionName=DEFAULT lines before it, and its own.
	lines []Statement
}

// Value returns what the partition has for a key, or "".
func (p Partition) Value(key string) string { return p.setting(key).Value }

func (p Partition) setting(key string) Setting {
	for _, line := range slices.Backward(p.lines) {
		if pair, found := line.Find(key); found {
			return Setting{Pos: line.Pos, Value: pair.Value}
		}
	}
	return Setting{}
}

// IsPartitionLine reports whether a statement defines a partition, or the defaults for those.
func (s Statement) IsPartitionLine() bool { return s.Pairs[0].Is("PartitionName") }

// IsNodeSetLine reports whether a statement defines a NodeSet.
func (s Statement) IsNodeSetLine() bool { return s.Pairs[0].Is("NodeSet") }

// Partitions returns the partitions that the files define. The result is shared, and must not be changed.
func (c *Conf) Partitions() []Partition {
	c.partitionsOnce.Do(func() { c.partitions = c.readPartitions() })
	return c.partitions
}

func (c *Conf) readPartitions() (partitions []Partition) {
	var defaults []Statement
	for _, statement := range c.Statements {
		if !statement.IsPartitionLine() {
			continue
		}
		partition := Partition{Name: statement.Pairs[0].Value, lines: append(slices.Clone(defaults), statement)}
		if strings.EqualFold(partition.Name, "DEFAULT") {
			defaults = partition.lines
			continue
		}
		partition.Nodes = c.membersOf(partition.Value("Nodes"))
		partition.Prices = partition.setting("TRESBillingWeights")
		partitions = append(partitions, partition)
	}
	return partitions
}

// membersOf reads a partition's Nodes=, which may name NodeSets too.
func (c *Conf) membersOf(list string) hostlist.Group {
	isNamed := hostlist.Set(ExpandList("Nodes", list))
	selected := map[string]bool{}
	for _, set := range c.Statements {
		if !set.IsNodeSetLine() || !isNamed[set.Pairs[0].Value] {
			continue
		}
		for _, name := range ExpandList("Nodes", set.Value("Nodes")) {
			isNamed[name] = true
		}
		for _, feature := range featuresIn(set) {
			selected[feature] = true
		}
	}
	if isNamed["ALL"] || isNamed["all"] {
		return c.Nodes
	}
	isSelected := func(feature string) bool { return selected[feature] }
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(name string) bool {
		return !isNamed[name] && (len(selected) == 0 || !slices.ContainsFunc(c.byName[name].Features(), isSelected))
	})
}

// featuresIn takes an expression for any of its features, so that no node is wrongly said to be left out.
func featuresIn(set Statement) []string {
	return strings.FieldsFunc(set.Value("Feature"), func(r rune) bool { return strings.ContainsRune(",&|()[]", r) })
}

// SelectsFeature reports whether a NodeSet chooses its nodes by a feature.
func (c *Conf) SelectsFeature(feature string) bool {
	return slices.ContainsFunc(c.Statements, func(s Statement) bool {
		return s.IsNodeSetLine() && slices.Contains(featuresIn(s), feature)
	})
}
