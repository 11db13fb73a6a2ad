package verify

import (
	"maps"
	"slices"

	"gresgen/internal/change/impact"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/generated"
)

// Whether a node reads the same gres.conf as the controller, an older one, or one of its own.

// compareCopies reports whether it is known which lines the node is meant to have.
func (t *nodeTest) compareCopies() bool {
	others := slurm.Files{}
	for _, path := range t.site.Gres.Paths {
		if found := t.first.copies[path]; found.isOther() && found.text != t.site.Files[path] {
			others[path] = found.text
		}
	}
	if len(others) == 0 {
		return true
	}
	at := slurm.Pos{File: slices.Min(slices.Collect(maps.Keys(others)))}
	own, err := t.site.With(others)
	isReadable := err == nil && slices.Equal(own.Gres.Paths, t.site.Gres.Paths)
	isNamed := slices.ContainsFunc(t.model.Lines, func(line *slurm.GresLine) bool { return line.Scoped })
	// A file that names no node and is generated is its node's own, and so is one beside a file that cannot be.
	keepsOwn := !isNamed && (generated.HasHeader(others[at.File]) || check.Refuses(t.site, slurm.Target{Name: t.Name}))
	switch {
	case keepsOwn && isReadable:
		t.site = own
	case keepsOwn:
		const why = "it has a gres.conf of its own, with includes that are not known here"
		t.skip(why, "run `gresgen verify` on the node")
		return false
	case isReadable && impact.SameLines(t.site, own, t.Name):
		const problem = "the node's copy of this file differs, but not in the node's own lines"
		t.report(filesNewer, at, problem, t.howToRenewCopy(at.File))
	case isNamed || t.first.isConfigless:
		t.hasOldCopy = true
		t.report(oldCopy, at, "the node's copy of this file gives it other lines than the controller's does",
			t.howToRenewCopy(at.File))
	default:
		// A hand-written file of the node's own would look the same, so only a job can show harm.
		t.hasOldCopy = true
		t.report(filesNewer, at, "the node's copy of this file gives it other lines",
			"if it is meant to be the node's own, run `gresgen verify` there; otherwise "+t.howToRenewCopy(at.File))
	}
	return true
}

func (t *nodeTest) howToRenewCopy(path string) string {
	if t.first.isConfigless {
		return restartInOrder
	}
	return "copy " + path + " to the node, and then, " + restartInOrder
}

// changedSinceSlurmdStarted goes by the node's own clock. Times are in whole seconds.
func (t *nodeTest) changedSinceSlurmdStarted() (maybe, surely bool) {
	for _, path := range t.site.Gres.Paths {
		modified := t.first.copies[path].modified
		maybe = maybe || !modified.Before(t.live.StartedAt)
		surely = surely || modified.After(t.live.StartedAt)
	}
	// A configless slurmd writes its copies just after it starts.
	return maybe && !t.first.isConfigless, surely && !t.first.isConfigless
}

// findUnreadChange is for a change that no job shows, such as one of Cores= or Links=.
func (t *nodeTest) findUnreadChange() {
	isUnread := func(path string) bool { return t.first.copies[path].modified.After(t.config.ReadAt) }
	if _, surely := t.changedSinceSlurmdStarted(); surely && slices.ContainsFunc(t.site.Gres.Paths, isUnread) {
		const problem = "the file has changed since slurmd and slurmctld started, so its Cores=, Links= or Flags= may not be in effect"
		t.report(filesNewer, slurm.Pos{File: t.site.Gres.Path}, problem, restartInOrder)
	}
}
