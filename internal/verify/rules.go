package verify

import (
	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
)

// NotTestedRule names the findings that say why a node, or a part of it, was not tested.
const NotTestedRule = "not-tested"

// The rules of verify's own findings. Their names are stable.
var (
	controllerDiffers = rule("controller-differs", notice.Error,
		"The controller lacks a node, or has another `Gres=` or other features for it than slurm.conf.")
	nodeInvalid = rule("node-invalid", notice.Error, "The controller has marked the node invalid.")
	oldTypeMap  = rule("old-type-map", notice.Error,
		"The controller has the GPUs' types from before a change, so a job gets another type than it asks for.")
	notRestarted = rule("not-restarted", notice.Error, "slurmd still numbers its GPUs by an earlier gres.conf.")
	oldCopy      = rule("old-copy", notice.Error,
		"The node's gres.conf gives it other lines than the controller's does.")
	wrongDevices = rule("wrong-devices", notice.Error, "A job can open other devices than the files promise.")
	notConfined  = rule("not-confined", notice.Error,
		"A job without a GPU can open one, or a fenced GPU is open, although the files say otherwise.")
	wrongVariable = rule("wrong-variable", notice.Error, "`CUDA_VISIBLE_DEVICES` does not mean the job's devices.")
	filesNewer    = rule("files-newer", notice.Warning,
		"Slurm has not read the files since they changed, or a node's copy differs, but jobs get the right devices.")
	impliedLimit = rule("implied-limit", notice.Warning,
		"Jobs are as the files say, and that leaves a device open or a MIG job without UUIDs.")
	unusedLimit = rule("limit-without-type", notice.Warning, "A `sacctmgr` limit names a type that no node has.")
	notTested   = rule(NotTestedRule, notice.Note,
		"A node, or some of its devices, could not be tested.")
	restartHazard = rule("restart-hazard", notice.Note,
		"A restart of the controller would change a partition, or a node that has jobs.")
	filesAlone = rule("files-alone", notice.Note, "A node has no inventory, so its jobs are compared only with the files.")
)

// Rules lists them for the manual.
var Rules = []check.Rule{
	controllerDiffers, nodeInvalid, oldTypeMap, notRestarted, oldCopy, wrongDevices, notConfined, wrongVariable,
	filesNewer, impliedLimit, unusedLimit, notTested, restartHazard, filesAlone,
}

func rule(name string, severity notice.Severity, summary string) check.Rule {
	return check.Rule{Name: name, Severity: severity, Summary: summary}
}

func findingOf(rule check.Rule, at slurm.Pos, message, fix string) notice.Notice {
	return notice.Notice{Pos: at, Severity: rule.Severity, Rule: rule.Name, Message: message, Fix: fix}
}

const restartInOrder = "while the node has no jobs: " + slurm.RestartOrder
