package rollout

import (
	"maps"
	"slices"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// step is one thing that a wave does. An admin who has written the files by hand is told the same steps.
type step struct {
	// title is empty for a step that only gresgen needs.
	title string
	// isNeeded is nil for a step that always is.
	isNeeded func(*scope) bool
	// canBreakOff says that no daemon is down before this step, so a signal may end the wave there.
	canBreakOff bool
	do          func(*wave) error
	// byHand returns the command for an admin, or words after "; " where there is none.
	byHand func(*scope) string
}

// The order of the restarts is slurm.RestartOrder.
var steps = []step{
	{do: (*wave).confirmSafe},
	{do: (*wave).probeNodes, canBreakOff: true},
	{do: (*wave).workOutLines},
	{
		title:    "make sure that a restart of the controller changes nothing else",
		isNeeded: func(s *scope) bool { return s.restartsController },
		do:       (*wave).checkRestart,
		byHand:   (*scope).howToCheckRestart,
	},
	{do: (*wave).compareCopies, canBreakOff: true},
	{
		title:    "create the links, now and at each boot",
		isNeeded: func(s *scope) bool { return len(s.linked()) > 0 },
		do:       (*wave).createLinks,
		byHand:   (*scope).howToLink,
	},
	{do: (*wave).keepOthersDown, isNeeded: func(s *scope) bool { return s.restartsController }},
	{do: (*wave).waitUntilSaved},
	{title: "put the files in place", do: (*wave).install, canBreakOff: true, byHand: (*scope).howToInstall},
	{
		title:    "stop slurmd",
		isNeeded: func(s *scope) bool { return len(s.emptied) > 0 },
		do:       (*wave).stopSlurmd,
		byHand:   (*scope).howToStopSlurmd,
	},
	{
		title:    "restart the controller",
		isNeeded: func(s *scope) bool { return s.restartsController },
		do:       (*wave).restartController,
		byHand:   (*scope).howToRestartController,
	},
	{
		title:    "keep jobs off the new nodes",
		isNeeded: func(s *scope) bool { return len(s.added) > 0 },
		do:       (*wave).keepJobsOff,
		byHand:   (*scope).howToReserveNewNodes,
	},
	{title: "start slurmd", isNeeded: (*scope).startsSlurmd, do: (*wave).startSlurmd, byHand: (*scope).howToStartSlurmd},
	{
		title:    "restart the other slurmds in place, so that they learn the new addresses",
		isNeeded: func(s *scope) bool { return len(s.added) > 0 && len(s.otherNodes()) > 0 },
		do:       (*wave).restartOtherSlurmds,
		byHand:   (*scope).howToRestartOtherSlurmds,
	},
	{
		title:    "wait for the nodes to register",
		isNeeded: (*scope).startsSlurmd,
		do:       (*wave).waitForNodes,
		byHand:   (*scope).howToWaitForNodes,
	},
	{
		title:    "make Slurm 23.02 forget the GPUs that it has saved",
		isNeeded: func(s *scope) bool { return len(s.withSavedTypes()) > 0 },
		do:       (*wave).forgetTypes,
		byHand:   (*scope).howToForgetTypes,
	},
	{
		title:    "end the drains that Slurm or gresgen has set",
		isNeeded: (*scope).startsSlurmd,
		do:       (*wave).returnToService,
		byHand:   (*scope).howToReturnToService,
	},
	{
		title:       "prove that jobs get the right GPUs",
		isNeeded:    (*scope).startsSlurmd,
		canBreakOff: true,
		do:          (*wave).verify,
		byHand:      (*scope).howToVerify,
	},
	{do: (*wave).confirm},
	{
		title:    "have each start of slurmd checked, so that a GPU which returns gets no jobs",
		isNeeded: func(s *scope) bool { return len(s.withReturningGPUs()) > 0 },
		do:       (*wave).enableCheck,
		byHand:   (*scope).howToEnableCheck,
	},
	{
		title:    "see that the limits follow the new type names",
		isNeeded: func(s *scope) bool { return s.hasRenames && s.after.HasSlurmdbd() },
		do:       (*wave).checkLimits,
		byHand:   func(*scope) string { return "; `gresgen verify` names each limit that needs `sacctmgr modify`" },
	},
	{do: (*wave).giveBack},
}

// scope is what a change of some nodes takes.
type scope struct {
	nodes         hostlist.Group
	before, after *slurm.Site
	// emptied are the nodes whose slurmd must start afresh. Added are those among them that are new.
	emptied, added     hostlist.Group
	hasOwnGresConf     map[string]bool
	restartsController bool
	hasRenames         bool
}

func scopeOf(found *impact.Impact, nodes []string, restarts map[string]impact.Restart, isNew func(string) bool) scope {
	s := scope{nodes: nodes, before: found.Before, after: found.After, hasOwnGresConf: found.HasOwnGresConf}
	s.emptied = where(nodes, func(node string) bool { return restarts[node].Slurmd })
	s.added = where(s.started(), isNew)
	s.restartsController = slices.ContainsFunc(nodes, func(node string) bool { return restarts[node].Controller })
	return s
}

// started leaves out the nodes that go out of slurm.conf.
func (s *scope) started() hostlist.Group {
	return where(s.emptied, func(node string) bool { return s.after.Conf.Def(node) != nil })
}

func (s *scope) startsSlurmd() bool { return len(s.started()) > 0 }

func (s *scope) otherNodes() hostlist.Group { return hostlist.Without(s.after.Conf.Nodes, s.emptied) }

func (s *scope) linked() hostlist.Group {
	return where(s.started(), func(node string) bool { return impact.HasStableNames(s.after.Gres.For(node)) })
}

func (s *scope) withSavedTypes() hostlist.Group {
	if !s.restartsController || !s.after.Version.Has(slurm.RestoresGPUTypes) {
		return nil
	}
	return hostlist.Without(s.started(), s.added)
}

// withReturningGPUs returns the nodes on which a GPU that is out of service may come back under another's minor.
func (s *scope) withReturningGPUs() hostlist.Group {
	return where(hostlist.Without(s.started(), s.linked()), func(node string) bool {
		return len(s.after.Gres.RemindersOf(node)) > 0 || len(s.after.Resolve(slurm.Target{Name: node}).FenceLines()) > 0
	})
}

// changedFiles returns the new text of each file that differs.
func (s *scope) changedFiles() slurm.Files {
	files := maps.Clone(s.after.Files)
	maps.DeleteFunc(files, func(path, content string) bool { return s.before.Files[path] == content })
	return files
}

func (s *scope) isGresFile(path string) bool { return slices.Contains(s.after.Gres.Paths, path) }
