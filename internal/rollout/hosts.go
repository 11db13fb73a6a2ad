package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/text/hostlist"
)

// How nodes and other hosts are asked. One that is silent holds the others up only once.

// hostRecords has the one record of each node or other host that has failed to answer in this run.
type hostRecords map[string]*hostRecord

type hostRecord struct {
	// problem is empty once the host has answered again.
	problem string
	// lapses counts how often it has fallen silent.
	lapses         int
	since, askedAt time.Time
	// awaitedUntil is how long its silence counts as a passing one.
	awaitedUntil time.Time
	// reply is set while the host is being asked in the background.
	reply func() (answers map[string]remote.Answer, isThere bool)
}

func (h hostRecords) isSilent(name string) bool { return h[name] != nil && h[name].problem != "" }

// isLost reports whether a host has been silent for so long that nothing waits for it any more.
func (e *engine) isLost(name string) bool {
	return e.hosts.isSilent(name) && !e.cluster.Now().Before(e.hosts[name].awaitedUntil)
}

// willAskAgain gives up a host that answers a short question each time, and then hangs at its task.
func (h hostRecords) willAskAgain(name string) bool {
	return h.isSilent(name) && h[name].lapses < tries
}

// trust has some hosts asked at their next task, whatever they have done before.
func (h hostRecords) trust(names []string) {
	for _, name := range where(names, h.isSilent) {
		h[name].problem = ""
		h[name].reply = nil
	}
}

// hostOf returns the name under which pdsh reaches a node. A run that ends before it has read the files still starts the backup controllers.
func (e *engine) hostOf(node string) string {
	if e.site == nil {
		return node
	}
	return e.site.Conf.HostOf(node)
}

func (e *engine) hostsOf(names []string) []string {
	hosts := make([]string, len(names))
	for i, name := range names {
		hosts[i] = e.hostOf(name)
	}
	return hostlist.Sorted(hosts)
}

// ask does a task on some nodes or other hosts, and returns the answers under their names.
// Those that are silent are not asked.
func (e *engine) ask(names []string, task remote.Task) map[string]remote.Answer {
	return e.askUpTo(1, names, task)
}

// insist is ask with more tries for a connection that is refused or lost.
func (e *engine) insist(names []string, task remote.Task) map[string]remote.Answer {
	return e.askUpTo(tries, names, task)
}

// quickCall is less than any time-out. A host that has not answered a longer call may hang, and gets no second try.
const quickCall = 8 * time.Second

func (e *engine) askUpTo(mostTries int, names []string, task remote.Task) map[string]remote.Answer {
	answers := make(map[string]remote.Answer, len(names))
	unanswered := where(names, func(name string) bool { return !e.hosts.isSilent(name) })
	for try := 1; len(unanswered) > 0; try++ {
		started := e.cluster.Now()
		byHost := e.cluster.OnHosts(e.ctx, e.hostsOf(unanswered), task)
		for _, name := range unanswered {
			answers[name] = byHost[e.hostOf(name)]
		}
		unanswered = where(unanswered, func(name string) bool { return !answers[name].IsWhole })
		if len(unanswered) == 0 || try == mostTries || e.cluster.Now().Sub(started) > quickCall {
			break
		}
		e.cluster.Sleep(e.ctx, time.Second)
	}
	now := e.cluster.Now()
	for _, name := range unanswered {
		earlier := cmp.Or(e.hosts[name], &hostRecord{})
		e.hosts[name] = &hostRecord{problem: answers[name].Problem(), lapses: earlier.lapses + 1, since: now, askedAt: now}
		e.hosts[name].awaitedUntil = now.Add(e.patience)
	}
	for _, name := range where(names, e.hosts.isSilent) {
		answers[name] = remote.Answer{Output: e.hosts[name].problem}
	}
	return answers
}

// askSilentHosts does not wait for their answers. The longer a host has been silent, the less often it is asked.
func (e *engine) askSilentHosts() {
	now := e.cluster.Now()
	var due []string
	for _, name := range where(slices.Sorted(maps.Keys(e.hosts)), e.hosts.isSilent) {
		host := e.hosts[name]
		if host.reply == nil {
			if now.Sub(host.askedAt) >= min(now.Sub(host.since)/10, 10*time.Minute) {
				due = append(due, name)
			}
			continue
		}
		if answers, isThere := host.reply(); isThere {
			host.reply = nil
			host.askedAt = now
			if answers[e.hostOf(name)].IsWhole {
				host.problem = ""
			}
		}
	}
	// A call lasts as long as its slowest host, so the hosts share as few as is practical.
	const mostCalls = 16
	for names := range slices.Chunk(due, len(due)/mostCalls+1) {
		reply := e.cluster.OnHostsLater(e.interrupt, e.hostsOf(names), remote.FindGresgen{})
		for _, name := range names {
			e.hosts[name].reply = reply
		}
	}
}

// do is insist for a task that must succeed everywhere, so it tries silent hosts too. What names it, as in "stop slurmd".
func (e *engine) do(what string, names []string, task remote.Task) error {
	e.hosts.trust(names)
	return failureIn(what, names, e.insist(names, task))
}

func failureIn(what string, names []string, answers map[string]remote.Answer) error {
	failing := where(names, func(name string) bool { return !answers[name].Succeeded() })
	if len(failing) == 0 {
		return nil
	}
	return fmt.Errorf("cannot %s on %s: %s", what, failing, answers[failing[0]].Problem())
}

func unreachable(answer remote.Answer) string { return "it cannot be reached: " + answer.Problem() }
