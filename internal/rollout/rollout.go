// Package rollout says how a change of Slurm's files is put into effect on a running
// cluster. It makes one list of steps, which is printed or written as a script.
package rollout

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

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
	forgetTypes
	returnToService
	verify
	followRenames
	release
)

// actions has each one's title, and the function that does it in the script.
var actions = map[action]struct {
	title, function string
	takesNodes      bool
}{
	link:              {"create the links, now and at each boot", "create_links", true},
	hold:              {"keep new jobs off the nodes", "hold", true},
	waitForJobs:       {"wait for their jobs to end", "wait_for_jobs", false},
	install:           {"put the files in place", "install_files", false},
	stopSlurmd:        {"stop slurmd", "stop_slurmd", true},
	restartController: {"restart the controller", "restart_controller", false},
	holdNew:           {"keep jobs off the new nodes", "hold", true},
	startSlurmd:       {"start slurmd", "start_slurmd", true},
	waitForNodes:      {"wait for the nodes to register", "wait_for_nodes", false},
	forgetTypes:       {"make Slurm 23.02 forget the GPUs that it has saved", "forget_types", true},
	returnToService:   {"end the drains that Slurm set for wrong GRES", "return_to_service", true},
	verify:            {"prove that jobs get the right GPUs", "verify_nodes", true},
	followRenames:     {"move pending jobs and limits to the new type names", "follow_renames", false},
	release:           {"give the nodes back", "release", false},
}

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
	// added are the held nodes that are new, and restarted are those whose slurmd must start afresh.
	added, restarted hostlist.Group
}

// For returns the steps that a change needs, and no others.
func For(found *impact.Impact, files slurm.Files) Rollout {
	r := Rollout{impact: found, files: slices.Sorted(maps.Keys(files))}
	r.reservation = r.nameOfChange()
	r.added = found.Nodes(impact.NodeAdded)
	r.held = found.Nodes(impact.NodeAdded, impact.GresChanged, impact.LinesChanged)
	r.restarted = r.held
	// Nodes pass messages on to each other by a list that they all must know.
	if len(r.added) > 0 || found.Has(impact.GresTypesChanged) {
		r.restarted = hostlist.Sorted(found.After.Conf.Nodes)
	}
	existing := without(r.held, r.added)
	hasNew := len(r.added) > 0
	r.steps = slices.Concat(
		on(link, found.Nodes(impact.NeedsLinks)),
		// On a second run the new nodes may be held already, and must stay so.
		when(len(existing) > 0, step{hold, r.held}),
		on(waitForJobs, existing),
		when(true, step{action: install}),
		on(stopSlurmd, r.restarted),
		when(r.needsController(), step{action: restartController}),
		when(hasNew, step{holdNew, r.held}),
		on(startSlurmd, r.restarted),
		on(waitForNodes, r.restarted),
		r.forgetTypesOf(existing),
		on(returnToService, r.held),
		on(verify, r.held),
		when(found.Has(impact.TypeRenamed), step{action: followRenames}),
		on(release, r.held),
	)
	return r
}

// stepsBack put the old files into effect, however far the steps have got.
func (r Rollout) stepsBack() []step {
	existing := without(r.held, r.added)
	remaining := without(r.restarted, r.added)
	return slices.Concat(
		on(hold, r.held),
		on(waitForJobs, r.held),
		on(stopSlurmd, r.restarted),
		// The controller would drop a reservation that has nodes which it no longer knows.
		when(len(r.added) > 0, step{hold, existing}),
		when(true, step{action: install}),
		when(r.needsController(), step{action: restartController}),
		on(startSlurmd, remaining),
		on(waitForNodes, remaining),
		r.forgetTypesOf(existing),
		on(returnToService, existing),
		on(verify, existing),
		on(release, existing),
	)
}

func (r Rollout) forgetTypesOf(nodes hostlist.Group) []step {
	return when(len(nodes) > 0 && r.impact.After.Version.Has(slurm.RestoresGPUTypes), step{forgetTypes, nodes})
}

// ForgetTypes returns a command for a node, where the controller restores the GPUs' types from its saved state.
// It renews them only when their number changes, so the node registers once without any. Unit is slurmd's.
func ForgetTypes(site *slurm.Site, unit string) string {
	dir, _ := filepath.Abs(filepath.Dir(site.Conf.Path))
	if isConfigless(site) {
		dir = slurm.ConfiglessCache
	}
	return `copy=$(mktemp -d) && cp -RL ` + text.ShellWord(dir+"/.") + ` $copy && : >$copy/gres.conf && ` +
		"systemctl stop " + unit + ` && timeout 5 slurmd -D -f $copy/slurm.conf 2>/dev/null; rm -r $copy; ` +
		"systemctl start " + unit
}

func (r Rollout) needsController() bool { return len(r.restarted) > 0 || r.changesSlurmConf() }

// on leaves out a step that has no nodes.
func on(what action, nodes hostlist.Group) []step { return when(len(nodes) > 0, step{what, nodes}) }

func when(isNeeded bool, s step) []step {
	if !isNeeded {
		return nil
	}
	return []step{s}
}

func (r Rollout) backups() []string {
	controllers := r.impact.After.Conf.Controllers()
	return controllers[min(1, len(controllers)):]
}

func without(nodes, others []string) hostlist.Group {
	isOther := hostlist.Set(others)
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return isOther[node] })
}

// isGresFile reports whether a file is gres.conf, or is included by it.
func (r Rollout) isGresFile(path string) bool {
	return slices.Contains(r.impact.After.Gres.Paths, path)
}

func (r Rollout) changesSlurmConf() bool {
	return slices.ContainsFunc(r.files, func(path string) bool { return !r.isGresFile(path) })
}

func isConfigless(site *slurm.Site) bool {
	return site.Conf.Get("SlurmctldParameters").Has("enable_configless")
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
