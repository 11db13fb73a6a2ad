package verify

import (
	"context"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
)

// Where a test job may go. A user's job can start at any moment, so it is not enough that a node looks
// free: the job goes only to a partition and a QOS that can preempt nobody.

// route is a way to submit a job. An empty QOS is the user's default.
type route struct{ partition, qos string }

func (r route) options() []string {
	if r.qos == "" {
		return []string{"--partition=" + r.partition}
	}
	return []string{"--partition=" + r.partition, "--qos=" + r.qos}
}

// mostRoutes bounds the tries for one job, on a site that has many of each.
const mostRoutes = 16

const (
	preemptByPartition = "preempt/partition_prio"
	preemptByQOS       = "preempt/qos"
)

// findHarmlessQOS leaves the list empty if slurmdbd does not answer.
func (c *cluster) findHarmlessQOS(ctx context.Context) {
	if c.config.PreemptType != preemptByQOS || strings.Contains(c.config.PreemptMode, "WITHIN") {
		return
	}
	all, _ := c.Slurm.AllQOS(ctx)
	chosen, isChosen := c.option("--qos", "-q")
	for _, qos := range all {
		if !qos.CanPreempt && (!isChosen || strings.EqualFold(chosen, qos.Name)) {
			c.harmlessQOS = append(c.harmlessQOS, qos.Name)
		}
	}
}

// openPartitions returns those that the user has named, or else the node's that are up, the lowest tier first.
func (c *cluster) openPartitions(node control.Node) []string {
	if chosen, isChosen := c.option("--partition", "-p"); isChosen {
		return slurm.Items(chosen)
	}
	isClosed := func(name string) bool { return !c.partitions[name].IsUp }
	names := slices.DeleteFunc(slices.Clone(node.Partitions), isClosed)
	slices.SortStableFunc(names, func(a, b string) int { return c.partitions[a].Tier - c.partitions[b].Tier })
	return names
}

// harmlessRoutes returns the ways in which a job can be sent to a node without harm to any other.
func (c *cluster) harmlessRoutes(node control.Node) (routes []route) {
	_, hasReservation := c.option("--reservation", "")
	isOursAlone := hasReservation && node.Is("MAINTENANCE") && !c.hasJobs[node.Name]
	allQOS := []string{""}
	if c.config.PreemptType == preemptByQOS && !isOursAlone {
		allQOS = c.harmlessQOS
	}
	for _, qos := range allQOS {
		for _, name := range c.openPartitions(node) {
			if isOursAlone || !c.canDisturb(c.partitions[name], node) {
				routes = append(routes, route{partition: name, qos: qos})
			}
		}
	}
	return routes[:min(len(routes), mostRoutes)]
}

// canDisturb reports whether a job in a partition could preempt or suspend another job on a node.
func (c *cluster) canDisturb(partition control.Partition, node control.Node) bool {
	sharing := partition.Fields["OverSubscribe"]
	sharesCores := strings.HasPrefix(sharing, "FORCE") && sharing != "FORCE:1"
	if sharesCores && strings.Contains(c.config.PreemptMode, "GANG") && c.hasJobs[node.Name] {
		return true
	}
	isPreemptable := func(name string) bool {
		other := c.partitions[name]
		return other.Tier < partition.Tier && other.Fields["PreemptMode"] != "OFF"
	}
	switch c.config.PreemptType {
	case "", preemptByQOS:
		return false
	case preemptByPartition:
		return slices.ContainsFunc(node.Partitions, isPreemptable)
	}
	// A plugin of the site's own may follow any rule.
	return true
}

// option returns the value that the user has given one of srun's options. Short may be empty.
func (c *cluster) option(long, short string) (value string, isGiven bool) {
	for i, word := range c.SrunOptions {
		switch {
		case (word == long || word == short) && i+1 < len(c.SrunOptions):
			value = c.SrunOptions[i+1]
		case strings.HasPrefix(word, long+"="):
			value = word[len(long)+1:]
		case short != "" && strings.HasPrefix(word, short):
			value = word[len(short):]
		}
	}
	return value, value != ""
}
