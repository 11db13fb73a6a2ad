package migrate

import (
	"fmt"
	"maps"
	"slices"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

// warnOfLosses names the features that the site uses and that need Slurm's NVML plugin.
func (m *migration) warnOfLosses(n *node) {
	if n.before.Detector == slurm.DetectNVIDIA {
		return
	}
	conf := m.site.Conf
	lose := func(at slurm.Pos, what string) {
		if !m.KeepNVML {
			m.notices.Warn(n.before.Name, fmt.Sprintf("%s: %s will be lost; to keep it, pass --keep-nvml", at, what))
		}
	}
	tres := conf.Get("AccountingStorageTRES")
	accountsForUse := tres.Has("gpumem") || tres.Has("gpuutil") ||
		tres.Has("gres/gpu") && m.site.Version.Has(slurm.AccountsForGPUUse)
	if accountsForUse && !conf.Get("JobAcctGatherParams").Has("DisableGPUAcct") {
		lose(tres.Pos, "GPU accounting of gres/gpumem and gres/gpuutil")
	}
	if frequency := conf.Get("GpuFreqDef"); frequency.Value != "" {
		lose(frequency.Pos, "GPU frequency control (GpuFreqDef and --gpu-freq)")
	}

	gpus := n.before.Held(slurm.GPU)
	if i := slices.IndexFunc(gpus, func(held slurm.Held) bool { return held.Flags.Has(slurm.EnvUUID) }); i >= 0 {
		m.notices.Warn(n.before.Name,
			fmt.Sprintf("%s: Flags=env_uuid needs AutoDetect's UUIDs, and will be lost", gpus[i].Line.Pos))
	}
	if n.losesMIGUUIDs() {
		m.notices.Warn(n.before.Name, "MIG UUIDs in CUDA_VISIBLE_DEVICES will be lost, "+
			"which breaks jobs with several slices; `gresgen task-prolog` gives them back")
	}
}

func (n *node) losesMIGUUIDs() bool {
	return slices.ContainsFunc(n.plan.Groups[0].Lines, func(line generator.Line) bool {
		return line.Name == slurm.GPU && line.MultipleFiles != "" && line.UUID == ""
	})
}

// steps says how to roll the changed files out.
func (m *migration) steps(changed slurm.Files) string {
	if len(m.nodes) == 0 {
		return ""
	}
	rollout := m.rollout
	for _, n := range m.nodes {
		rollout.Restart = append(rollout.Restart, n.before.Name)
	}
	if slices.ContainsFunc(m.nodes, (*node).losesMIGUUIDs) {
		rollout.Before = []string{m.taskPrologStep()}
	}
	for _, file := range slices.Sorted(maps.Keys(changed)) {
		step := "change " + file + " as shown"
		if file == m.site.Gres.Path {
			step = "put the new file in place of " + file + ", on the controller if the cluster is configless"
		}
		rollout.Install = append(rollout.Install, step)
	}
	if m.DeviceNames == generator.NamesStable {
		rollout.Link = rollout.Restart
	} else {
		rollout.After = []string{"minors can move between boots, so enable gresgen-check.service on the nodes, " +
			"or migrate with --device-names stable instead"}
	}
	return rollout.Steps()
}

func (m *migration) taskPrologStep() string {
	if prolog := m.site.Conf.Get("TaskProlog"); prolog.Value != "" {
		return "add the line `gresgen task-prolog || true` to your TaskProlog, " + prolog.Value
	}
	return "copy /usr/libexec/gresgen/task-prolog to a path that exists on every node and in every container, " +
		"since a missing script kills each task, and name that path in TaskProlog="
}
