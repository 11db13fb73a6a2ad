package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// What a restart of the controller would change, since it then forgets what `scontrol` has set and reads the files.

// Hazard is one such change.
type Hazard struct {
	What, Fix string
	// IsOfLines says that it is about what gresgen changes: a node's GRES or features, or that it exists.
	IsOfLines bool
}

// RestartHazards compares what the controller holds with what it would read. A hazard that is
// about a partition has no nodes.
func RestartHazards(site *slurm.Site, nodes map[string]control.Node, partitions []control.Partition) *hostlist.Groups[Hazard] {
	var hazards hostlist.Groups[Hazard]
	for _, hazard := range partitionHazards(site, partitions) {
		hazards.Add(hazard)
	}
	partitionsOf := partitionsByNode(site, partitions)
	for _, name := range hostlist.Sorted(slices.Concat(site.Conf.Nodes, slices.Collect(maps.Keys(nodes)))) {
		live, isKnown := nodes[name]
		live.Name = name
		hazard := NodeHazard(site, live)
		switch def := site.Conf.Def(name); {
		case !isKnown && (def.IsCloud() || strings.EqualFold(def.State, "future")):
			continue
		case !isKnown:
			hazard = Hazard{What: "the node is new in slurm.conf, and would be added", Fix: "take it out, or finish adding it first"}
		case def != nil:
			if placement := placementHazard(site, live, partitionsOf); placement.What != "" {
				hazards.Add(placement, name)
			}
		}
		if hazard.What != "" {
			hazard.IsOfLines = true
			hazards.Add(hazard, name)
		}
	}
	return &hazards
}

// partitionsByNode leaves out the partitions that only one side has. It returns nil if a NodeSet
// selects nodes by their features, since gresgen does not evaluate such expressions.
func partitionsByNode(site *slurm.Site, live []control.Partition) map[string][]string {
	selectsByFeature := func(s slurm.Statement) bool { return s.IsNodeSetLine() && s.Value("Feature") != "" }
	if slices.ContainsFunc(site.Conf.Statements, selectsByFeature) {
		return nil
	}
	byNode := map[string][]string{}
	for _, partition := range site.Conf.Partitions() {
		if !slices.ContainsFunc(live, func(p control.Partition) bool { return p.Name == partition.Name }) {
			continue
		}
		for _, node := range partition.Nodes {
			byNode[node] = append(byNode[node], partition.Name)
		}
	}
	return byNode
}

func differs(key, held, written string) Hazard {
	problem := fmt.Sprintf("the controller has %s=%s, but slurm.conf has %s=%s", key, held, key, written)
	return Hazard{What: problem, Fix: "make slurm.conf and the controller agree"}
}

// NodeHazard compares a node's GRES and features, which are what gresgen changes. It returns nothing if they agree.
func NodeHazard(site *slurm.Site, live control.Node) Hazard {
	def := site.Conf.Def(live.Name)
	// Until a node registers, the controller shows the Gres= that it has saved.
	showsItsGres := !live.StartedAt.IsZero() || live.Is("ALLOCATED", "MIXED")
	hasOwnFeatures := site.Conf.Get("NodeFeaturesPlugins").Value != "" || live.Is("DYNAMIC_FUTURE")
	switch {
	case def == nil && live.Is("DYNAMIC", "DYNAMIC_NORM"):
	case def == nil:
		return Hazard{What: "the node is no longer in slurm.conf, and would be removed", Fix: "put it back, or finish removing it first"}
	case showsItsGres && !HoldsSameGres(site, live):
		hazard := differs("Gres", withoutSockets(live.Gres), def.Gres.Value)
		hazard.Fix = "drain the node and let its jobs end, or put its old line back"
		return hazard
	case !hasOwnFeatures && !isSameSet(live.Features, def.Features()):
		return differs("Features", strings.Join(live.Features, ","), def.Text("Features"))
	}
	return Hazard{}
}

// placementHazard compares what else decides which jobs a node gets.
func placementHazard(site *slurm.Site, live control.Node, partitionsOf map[string][]string) Hazard {
	def := site.Conf.Def(live.Name)
	weight, weightErr := strconv.Atoi(cmp.Or(def.Text("Weight"), "1"))
	isUnwritten := func(partition string) bool {
		return !slices.ContainsFunc(site.Conf.Partitions(), func(p slurm.Partition) bool { return p.Name == partition })
	}
	partitions := slices.DeleteFunc(slices.Clone(live.Partitions), isUnwritten)
	switch {
	case weightErr == nil && live.Weight != weight && live.Weight != 0:
		return differs("Weight", strconv.Itoa(live.Weight), strconv.Itoa(weight))
	case def.RealMemory > live.RealMemory && live.RealMemory != 0:
		return differs("RealMemory", strconv.Itoa(live.RealMemory), strconv.Itoa(def.RealMemory))
	case partitionsOf != nil && !live.Is("FUTURE") && !isSameSet(partitions, partitionsOf[live.Name]):
		return differs("Partitions", strings.Join(partitions, ","), strings.Join(partitionsOf[live.Name], ","))
	}
	return Hazard{}
}

func isSameSet(a, b []string) bool { return maps.Equal(hostlist.Set(a), hostlist.Set(b)) }

// partitionKeys are those that decide whether a job may start, with Slurm's defaults. A roll-out
// puts any key back after a restart, but a job could start in the moment before that.
var partitionKeys = []struct {
	name, otherwise string
	// plain returns the same text for all spellings of a value, or "" if it does not understand one.
	plain func(string) string
}{
	{"State", "UP", strings.ToUpper},
	{"MaxTime", "UNLIMITED", plainTime},
	{"MaxNodes", "UNLIMITED", plainNumber},
	{"PriorityTier", "1", plainNumber},
	{"AllowAccounts", "ALL", plainList},
	{"AllowGroups", "ALL", plainList},
	{"AllowQos", "ALL", plainList},
	{"DenyAccounts", "none", plainList},
	{"DenyQos", "none", plainList},
	{"QoS", "N/A", strings.ToUpper},
	{"Hidden", "NO", plainSwitch},
	{"RootOnly", "NO", plainSwitch},
	{"ReqResv", "NO", plainSwitch},
}

func partitionHazards(site *slurm.Site, live []control.Partition) (hazards []Hazard) {
	written := site.Conf.Partitions()
	for _, partition := range live {
		i := slices.IndexFunc(written, func(p slurm.Partition) bool { return p.Name == partition.Name })
		if i < 0 {
			problem := "the partition " + partition.Name + " is not in slurm.conf, and would be removed with its jobs"
			hazards = append(hazards, Hazard{What: problem, Fix: "add it to slurm.conf, or delete it"})
			continue
		}
		for _, key := range partitionKeys {
			value := cmp.Or(written[i].Value(key.name), key.otherwise)
			// Priority= is an older way to set the tier.
			if key.name == "PriorityTier" {
				value = cmp.Or(written[i].Value(key.name), written[i].Value("Priority"), key.otherwise)
			}
			// scontrol shows only one of an Allow and a Deny list.
			held, isShown := partition.Fields[key.name]
			if isShown && key.plain(value) != "" && key.plain(held) != "" && key.plain(value) != key.plain(held) {
				problem := fmt.Sprintf("the partition %s has %s=%s, and would get %s=%s", partition.Name, key.name, held, key.name, value)
				hazards = append(hazards, Hazard{What: problem, Fix: "write the value that you want into slurm.conf, and set it with `scontrol update`"})
			}
		}
	}
	for _, partition := range written {
		if !slices.ContainsFunc(live, func(p control.Partition) bool { return p.Name == partition.Name }) {
			problem := "the partition " + partition.Name + " is only in slurm.conf, and would be created"
			hazards = append(hazards, Hazard{What: problem, Fix: "take it out, or create it now with `scontrol create`"})
		}
	}
	return hazards
}

func plainList(list string) string {
	return strings.Join(slices.Sorted(maps.Keys(hostlist.Set(slurm.Items(strings.ToLower(list))))), ",")
}

func plainSwitch(value string) string {
	yes, _ := slurm.Setting{Value: value}.Bool()
	return strconv.FormatBool(yes)
}

func plainNumber(value string) string {
	if slices.Contains([]string{"UNLIMITED", "INFINITE", "-1"}, strings.ToUpper(value)) {
		return "UNLIMITED"
	}
	if number, err := strconv.Atoi(value); err == nil {
		return strconv.Itoa(number)
	}
	return ""
}

// plainTime returns a time limit in minutes, rounded up as Slurm does.
func plainTime(value string) string {
	days, clock, hasDays := strings.Cut(value, "-")
	if !strings.Contains(value, ":") && (!hasDays || days == "") {
		return plainNumber(value)
	}
	parts := strings.Split(strings.Replace(value, "-", ":", 1), ":")
	units := []int{24 * 3600, 3600, 60, 1}
	if !hasDays || clock == "" {
		// Without days, the last number is the seconds.
		units = units[max(len(units)-len(parts), 0):]
	}
	seconds := 0
	for i, part := range parts {
		number, err := strconv.Atoi(part)
		if err != nil || i >= len(units) {
			return ""
		}
		seconds += number * units[i]
	}
	return strconv.Itoa((seconds + 59) / 60)
}

// findRestartHazards is for those who are about to restart the controller by other means than a roll-out.
func (c *cluster) findRestartHazards() (findings []notice.Notice) {
	names := slices.Sorted(maps.Keys(c.partitions))
	partitions := make([]control.Partition, len(names))
	for i, name := range names {
		partitions[i] = c.partitions[name]
	}
	for hazard, nodes := range RestartHazards(c.Site, c.nodes, partitions).All() {
		hasJobs := func(node string) bool { return c.hasJobs[node] }
		if len(nodes) == 0 || slices.ContainsFunc(nodes, hasJobs) {
			what := notice.Notice{Nodes: nodes.String(), Message: hazard.What}.String()
			problem := "a restart of the controller would change this: " + what
			findings = append(findings, findingOf(restartHazard, slurm.Pos{File: c.Site.Conf.Path}, problem, hazard.Fix))
		}
	}
	return findings
}
