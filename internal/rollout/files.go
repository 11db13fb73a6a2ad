package rollout

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/output"
	"gresgen/internal/check"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// How the files get to the controller, and to the hosts that keep copies.

// copyStates has a letter for each of the roll-out's paths, which says what a host's copy needs.
type copyStates string

const (
	copyStays = '-'
	// A host that has the controller's text gets only the difference.
	copyIsCurrent = 'c'
	copyIsOlder   = 'o'
)

// requiredHosts returns those whose copies the wave cannot do without.
func (w *wave) requiredHosts() hostlist.Group {
	if w.restartsController {
		return slices.Concat(w.started(), w.config.RunningBackups)
	}
	return w.started()
}

// hostsWithCopies includes configless nodes only in their own wave, in case they do read files of their own.
func (w *wave) hostsWithCopies() hostlist.Group {
	hosts := slices.Concat(w.requiredHosts(), backupsOf(w.after), w.settings.otherHosts, w.state.StaleHosts)
	if !w.after.IsConfigless() {
		hosts = append(hosts, w.after.Conf.Nodes...)
	}
	return where(hostlist.Sorted(hosts), func(host string) bool { return !w.settings.isSkipped[host] })
}

// compareCopies finds the hosts that need new files. It changes nothing.
func (w *wave) compareCopies() error {
	w.state.Paths = hostlist.Sorted(slices.Concat(w.state.Paths, slices.Collect(maps.Keys(w.changedFiles()))))
	if len(w.state.Paths) == 0 {
		return nil
	}
	isRequired := hostlist.Set(w.requiredHosts())
	hosts := w.hostsWithCopies()
	compare := remote.Compare{Paths: w.state.Paths}
	w.hosts.trust(w.requiredHosts())
	answers := w.insist(where(hosts, func(host string) bool { return isRequired[host] || !w.isAsleep(host) }), compare)

	sums := w.noteVersions()
	var stale hostlist.Groups[string]
	for _, host := range hosts {
		states, err := w.statesOf(host, compare.Read(answers[host]), sums, isRequired[host])
		switch {
		case err == nil:
			w.copies.Add(states, host)
		case !isRequired[host]:
			stale.Add(err.Error(), host)
		case !slices.Contains(w.nodes, host):
			return fmt.Errorf("the backup controller %s cannot get the files, since %w", host, err)
		default:
			// The other nodes' lines were worked out together with its own.
			w.setAside(host, err.Error())
			w.isGivenUp = true
		}
	}
	if w.isGivenUp {
		return nil
	}
	known := w.state.StaleHosts
	w.state.StaleHosts = nil
	for why, hosts := range stale.All() {
		w.noteStale(hosts, known, why)
	}
	return nil
}

// noteStale names the hosts, unless they are known to be stale already.
func (w *wave) noteStale(hosts, known hostlist.Group, why string) {
	w.state.StaleHosts = hostlist.Sorted(slices.Concat(w.state.StaleHosts, hosts))
	if fresh := hostlist.Without(hosts, known); len(fresh) > 0 {
		w.say(fresh.String() + " cannot get the controller's files, since " + why)
	}
}

// fileSums are the checksums of one file before and after a wave.
type fileSums struct{ before, after string }

// noteVersions includes those of other roll-outs, since a host may have missed a wave of theirs.
func (w *wave) noteVersions() (sums []fileSums) {
	for _, other := range w.otherStates() {
		maps.Copy(w.state.Versions, other.Versions)
	}
	for _, path := range w.state.Paths {
		sum := fileSums{before: remote.Sum(w.before.Files[path]), after: remote.Sum(w.after.Files[path])}
		w.state.Versions[sum.before] = true
		w.state.Versions[sum.after] = true
		sums = append(sums, sum)
	}
	return sums
}

var emptySum = remote.Sum("")

// statesOf never has a copy replaced that the controller has not had, since its edits would be lost.
func (w *wave) statesOf(host string, copies []remote.Copy, sums []fileSums, isRequired bool) (copyStates, error) {
	if copies == nil {
		return "", errors.New("it cannot be reached")
	}
	fetchesFiles := w.after.IsConfigless() && w.after.Conf.Def(host) != nil && !w.after.Conf.IsController(host)
	states := make([]byte, len(copies))
	for i, found := range copies {
		path := w.state.Paths[i]
		isGres := w.isGresFile(path)
		isKnown := w.state.Versions[found.Sum]
		switch {
		case found.Sum == sums[i].after, isGres && w.hasOwnGresConf[host]:
			states[i] = copyStays
		case found.Sum == emptySum && (fetchesFiles || !isRequired && len(w.plan.Old[path]) > 0):
			states[i] = copyStays
		case found.Sum == sums[i].before:
			states[i] = copyIsCurrent
		case isKnown || found.Sum == emptySum:
			states[i] = copyIsOlder
		// A gres.conf that names no node is the node's own.
		case fetchesFiles || isGres && !found.NamesNodes:
			states[i] = copyStays
		default:
			return "", errors.New("its copy of " + path + " has been edited there; give it the controller's")
		}
	}
	return copyStates(states), nil
}

// install puts all files in place, or none.
func (w *wave) install() error {
	isEmptied := hostlist.Set(w.emptied)
	for _, node := range w.nodes {
		record := w.state.Nodes[node]
		if record.Phase != tested || isEmptied[node] {
			w.move(changing, node)
		}
		record.Lines = impact.Digest(w.after, node)
	}
	w.awaitedHook = w.state.AwaitHook
	if len(w.changedFiles()) > 0 {
		w.state.AwaitHook = hostlist.Sorted(slices.Concat(w.state.AwaitHook, w.nodes))
	}
	if err := w.save(); err != nil {
		return err
	}
	if err := w.writeFiles(w.before, w.after); err != nil {
		return err
	}
	problems := w.replaceCopies(w.before, w.after)
	for _, host := range w.requiredHosts() {
		if problems[host] == "" {
			continue
		}
		if !slices.Contains(w.nodes, host) {
			return errors.Join(fmt.Errorf("cannot replace the files on %s: %s", host, problems[host]), w.putFilesBack())
		}
		w.setAside(host, "cannot replace the files: "+problems[host])
		w.isGivenUp = true
	}
	if w.isGivenUp {
		return w.putFilesBack()
	}
	return nil
}

func (w *wave) putFilesBack() error {
	if err := w.writeFiles(w.after, w.before); err != nil {
		const problem = "cannot put the earlier files back, so a restart of the controller can requeue jobs on %s: %w"
		return fmt.Errorf(problem, w.nodes, err)
	}
	w.state.AwaitHook = w.awaitedHook
	w.replaceCopies(nil, w.before)
	return nil
}

// writeFiles changes the controller's files, unless another program has done so since they were read.
func (e *engine) writeFiles(from, to *slurm.Site) error {
	changed := slurm.Files{}
	for _, path := range e.state.Paths {
		if from.Files[path] != to.Files[path] {
			changed[path] = to.Files[path]
		}
	}
	if len(changed) > 0 {
		replace := func(dir string) error { return output.ReplaceAll(dir, deliver.Changes(from, changed)) }
		if err := e.inSiteDirectory(replace); err != nil {
			return err
		}
	}
	e.site = to
	// These changes are the roll-out's own.
	e.watchedFiles = sumOf(to.Files)
	return nil
}

// inSiteDirectory takes turns with `gresgen sync --write`.
func (e *engine) inSiteDirectory(act func(dir string) error) error {
	dir := filepath.Dir(e.plan.SlurmConf)
	lock, err := output.LockDir(dir, func(string) { e.say("waiting for another program to unlock " + dir) })
	if err != nil {
		return err
	}
	defer lock.Release()
	return act(dir)
}

// replaceCopies makes one call for each combination of states, however many hosts there are. From may be nil.
// It returns why some hosts have kept their texts, which the next wave or run tries again.
func (w *wave) replaceCopies(from, to *slurm.Site) (problems map[string]string) {
	answers := map[string]remote.Answer{}
	for states, hosts := range w.copies.All() {
		var replace remote.Replace
		for i, path := range w.state.Paths {
			file := remote.File{Path: path, New: to.Files[path]}
			if states[i] == copyIsCurrent && from != nil {
				file.Old = from.Files[path]
			}
			if states[i] != copyStays {
				replace.Files = append(replace.Files, file)
			}
		}
		if len(replace.Files) > 0 {
			maps.Copy(answers, w.insist(hosts, replace))
		}
	}
	problems = map[string]string{}
	var stale hostlist.Groups[string]
	for _, host := range slices.Sorted(maps.Keys(answers)) {
		if !answers[host].Succeeded() {
			problems[host] = answers[host].Problem()
			stale.Add(problems[host], host)
		}
	}
	for why, hosts := range stale.All() {
		w.noteStale(hosts, nil, why)
	}
	return problems
}

// renewStaleCopies gives the hosts that have missed a wave one more try.
func (e *engine) renewStaleCopies() error {
	if len(e.state.StaleHosts) == 0 {
		return nil
	}
	e.hosts.trust(e.state.StaleHosts)
	return e.withLock(func() error {
		if err := e.loadSite(); err != nil {
			return err
		}
		w := &wave{engine: e, scope: scope{before: e.site, after: e.site, hasOwnGresConf: check.NodesWithOwnGresConf(e.site, nil)}}
		return inTurn(w.compareCopies, w.install)
	})
}

func (w *wave) createLinks() error {
	count := len(w.nodes)
	w.doOnEach("create the links", w.linked(), remote.Link{AtEachBoot: true})
	// The files must not get the new lines of a node that has been set aside.
	w.isGivenUp = len(w.nodes) < count
	return nil
}
