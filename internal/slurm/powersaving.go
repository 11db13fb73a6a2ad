package slurm

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/text/hostlist"
)

// SuspendTimes returns how long each node may idle before power saving switches it off, even if it is drained and in a
// MAINT reservation. It lacks the nodes for which that never happens. Exceptions gives the value of a SuspendExc key.
func (c *Conf) SuspendTimes(exceptions func(key string) string) map[string]time.Duration {
	times := map[string]time.Duration{}
	isOurState := func(state string) bool { return strings.HasPrefix(state, "DRAIN") || strings.HasPrefix(state, "MAINT") }
	if c.Get("SuspendProgram").Value == "" || slices.ContainsFunc(Items(strings.ToUpper(exceptions("SuspendExcStates"))), isOurState) {
		return times
	}
	// A node has the longest time among the partitions that give one: see power_save_set_timeouts.
	for _, partition := range c.Partitions() {
		value := partition.Value("SuspendTime")
		if slices.Contains(Items(exceptions("SuspendExcParts")), partition.Name) {
			value = "INFINITE"
		}
		for _, node := range partition.Nodes {
			if value != "" {
				times[node] = max(times[node], suspendTime(value))
			}
		}
	}
	// With a count, as in n[1-9]:2, it is not known which nodes stay on.
	var isExempt map[string]bool
	if list := exceptions("SuspendExcNodes"); !strings.Contains(list, ":") {
		isExempt = hostlist.Set(c.membersOf(list))
	}
	for _, node := range c.Nodes {
		times[node] = cmp.Or(times[node], suspendTime(c.Get("SuspendTime").Value))
		if times[node] == never || isExempt[node] {
			delete(times, node)
		}
	}
	return times
}

const never = time.Duration(math.MaxInt64)

func suspendTime(value string) time.Duration {
	seconds, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return never
	}
	return max(time.Duration(seconds)*time.Second, 1)
}
