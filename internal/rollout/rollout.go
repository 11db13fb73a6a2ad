// Package rollout says how a change of Slurm's files is put into effect on a running
// cluster. It makes one list of steps, which is printed or written as a script.
package rollout

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"gresgen/internal/hostlist"
	"gresgen/internal/impact"
	"gresgen/internal/slurm"
)

// Order is the only order of restarts after which the controller has the right type
// for each GPU. It keeps what the first slurmd to register with it says, and a slurmd
// that is still running with the old files registers within seconds.
const Order = "stop slurmd, restart slurmctld, start slurmd, and run `gresgen verify`"

// action is what a step does.
type action int

// The actions, in their order.
const (
	link action = iota
	hold
	waitForJobs
	install
	stopSlurmd
	restartController
	holdNew
	startSlurmd
	waitForNodes
	verify
	release
)

// step is an action on some nodes.
type step struct {
	action action
	nodes  hostlist.Group
}

// Rollout is the steps for one change.
type Rollout struct {
	impact *impact.Impact
	// files are those that change, sorted.
	files []string
	// reservation is named after the change, so that two roll-outs do not share one.
	reservation string
	steps       []step
	// held are the nodes that get no jobs until they have been verified.
	held hostlist.Group
}

// For returns the steps that a change needs, and no others.
func For(found *impact.Impact, files slurm.Files) Rollout {
	r := Rollout{impact: found, files: slices.Sorted(maps.Keys(files))}
	r.reservation = r.nameOfChange()
	added := found.Nodes(impact.NodeAdded)
	r.held = found.Nodes(impact.NodeAdded, impact.GresChanged, impact.LinesChanged)
	existing := without(r.held, added)
	restarted := r.held
	// Nodes pass messages on to each other by a list that they all must know.
	if len(added) > 0 || found.Has(impact.GresTypesChanged) {
		restarted = hostlist.Sorted(found.After.Conf.Nodes)
	}

	r.add(link, found.Nodes(impact.NeedsLinks))
	r.add(hold, existing)
	r.add(waitForJobs, existing)
	r.steps = append(r.steps, step{action: install})
	r.add(stopSlurmd, restarted)
	if len(restarted) > 0 || r.changesSlurmConf() {
		r.steps = append(r.steps, step{action: restartController})
	}
	r.add(holdNew, added)
	r.add(startSlurmd, restarted)
	r.add(waitForNodes, r.held)
	r.add(verify, r.held)
	r.add(release, r.held)
	return r
}

// add leaves out a step that has no nodes.
func (r *Rollout) add(what action, nodes hostlist.Group) {
	if len(nodes) > 0 {
		r.steps = append(r.steps, step{action: what, nodes: nodes})
	}
}

func without(nodes, others []string) hostlist.Group {
	isOther := hostlist.Set(others)
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return isOther[node] })
}

// isGresFile reports whether a file is gres.conf, or is included by it.
func (r Rollout) isGresFile(path string) bool {
	isInFile := func(statement slurm.Statement) bool { return statement.File == path }
	return !slices.ContainsFunc(r.impact.After.Conf.Statements, isInFile)
}

func (r Rollout) changesSlurmConf() bool {
	return slices.ContainsFunc(r.files, func(path string) bool { return !r.isGresFile(path) })
}

func (r Rollout) isConfigless() bool {
	return r.impact.After.Conf.Get("SlurmctldParameters").Has("enable_configless")
}

func (r Rollout) nameOfChange() string {
	digest := sha256.New()
	for _, path := range r.files {
		fmt.Fprintln(digest, r.impact.Before.Files[path], r.impact.After.Files[path])
	}
	return fmt.Sprintf("gresgen-%x", digest.Sum(nil)[:4])
}

// hostsOf returns the names under which pdsh reaches some nodes.
func (r Rollout) hostsOf(nodes []string) hostlist.Group {
	hosts := make([]string, len(nodes))
	for i, node := range nodes {
		hosts[i] = r.impact.After.Conf.HostOf(node)
	}
	return hosts
}
