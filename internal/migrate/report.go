package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// reporter gathers what a migration changes, each thing once.
type reporter struct {
	order      []generator.Notice
	hosts      map[generator.Notice][]string
	renumbered []string
	// uncovered are explicit nodes whose lines no config gives.
	uncovered []string
	sliced    bool
}

func (r *reporter) add(level generator.Level, host, message string) {
	notice := generator.Notice{Level: level, Text: text.Line(message)}
	if r.hosts == nil {
		r.hosts = map[generator.Notice][]string{}
	}
	if r.hosts[notice] == nil {
		r.order = append(r.order, notice)
	}
	r.hosts[notice] = append(r.hosts[notice], host)
}

func (r *reporter) notices(withHosts bool) []generator.Notice {
	notices := slices.Clone(r.order)
	for i, notice := range notices {
		if hosts := hostlist.Compress(r.hosts[notice]); withHosts && hosts != "" {
			notices[i].Text = hosts + ": " + notice.Text
		}
	}
	return notices
}

// compare holds the migrated site against today's. It fails if Slurm would
// refuse the result, or have other devices under it.
func (r *reporter) compare(migrated *slurm.Site, nodes []*node) error {
	var targets []check.Target
	for _, n := range nodes {
		after := migrated.Resolve(n.target.Name, n.target.Def, n.target.Inv, migrated.Version)
		if err := r.compareNode(n, after); err != nil {
			return err
		}
		r.addLosses(n)
		targets = append(targets, n.target)
	}
	if len(nodes) == 0 {
		return nil
	}
	var refused []check.Finding
	for _, f := range check.Run(migrated, targets) {
		// The node's size has nothing to do with gres.conf, and is as wrong today.
		if f.Refused && f.Rule != "node-too-small" {
			refused = append(refused, f)
		} else if f.Severity != check.Note {
			r.add(generator.Warning, f.Nodes, f.Message+"; "+f.Fix)
		}
	}
	if err := refusal(refused); err != nil {
		return fmt.Errorf("nothing is migrated, since Slurm would refuse the result; mend this first, as `gresgen check` says\n%w", err)
	}
	return nil
}

func (r *reporter) compareNode(n *node, after *slurm.Node) error {
	name, cores := n.target.Name, after.Layout.Cores()
	old, oldOrder := offered(n.before)
	fresh, newOrder := offered(after)
	if !maps.EqualFunc(old, fresh, func(a, b slurm.Record) bool { return strings.EqualFold(a.Type, b.Type) }) {
		return fmt.Errorf("%s: the explicit lines would not give Slurm the devices that it has today; see `gresgen check`", name)
	}
	var moves []string
	for index, d := range newOrder {
		if was := slices.Index(oldOrder, d); was != index {
			moves = append(moves, fmt.Sprintf("%d becomes %d", was, index))
		}
		if narrow, _ := slurm.ParseCores(old[d].Cores, cores); !n.choices.NoCores && old[d].Cores != "" && len(narrow) < cores && old[d].Cores != fresh[d].Cores {
			widened := "Cores=" + fresh[d].Cores
			if fresh[d].Cores == "" {
				widened = "all cores"
			}
			r.add(generator.Warning, name, fmt.Sprintf("Cores=%s is widened to %s, since Slurm from 24.11 takes only whole sockets", old[d].Cores, widened))
			r.add(generator.Hint, name, "to keep the narrower locality, see `gresgen --socket-model numa --format slurm.conf`; that needs a change in slurm.conf")
		}
		if active := d.GPU.DisplayActive; active != nil && *active {
			r.add(generator.Hint, name, d.String()+" drives a display and is still offered; `gresgen --exclude "+string(d.GPU.PCI)+"` hides it, with a change in slurm.conf")
		}
		if !slices.ContainsFunc(old[d].Links, func(n int) bool { return n > 0 }) && fresh[d].Links != nil && n.before.Detector == slurm.DetectNVIDIA {
			r.add(generator.Hint, name, "Links= is added, which AutoDetect=nvidia does not find")
		}
	}
	if len(moves) > 0 {
		r.renumbered = append(r.renumbered, name)
		r.add(generator.Warning, name, "devices are renumbered ("+strings.Join(moves, ", ")+"); drain the node first, or running jobs will hold other devices than Slurm thinks")
	}
	if n.choices.NoCores {
		r.add(generator.Warning, name, fmt.Sprintf("Cores= is left out, since the node line does not have the hardware's sockets; to keep jobs near their GPUs, write Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d at %s and migrate again",
			after.Layout.Sockets, after.Layout.CoresPerSocket, after.Layout.ThreadsPerCore, after.Def.Pos))
	}
	return nil
}

// addLosses names the features that the site uses and only AutoDetect=nvml gives.
func (r *reporter) addLosses(n *node) {
	if n.before.Detector == slurm.DetectNVIDIA {
		return
	}
	conf, name := n.before.Site.Conf, n.target.Name
	lose := func(setting slurm.Setting, what string) {
		r.add(generator.Warning, name, fmt.Sprintf("%s: %s needs AutoDetect=nvml, and will be lost", setting.Pos, what))
	}
	// From 23.02, tracking gres/gpu also tracks its memory and use.
	tres := conf.Get("AccountingStorageTRES")
	if (tres.Has("gpumem") || tres.Has("gpuutil") || tres.Has("gres/gpu") && n.before.Version >= slurm.V2302) && !conf.Get("JobAcctGatherParams").Has("DisableGPUAcct") {
		lose(tres, "GPU accounting of gres/gpumem and gres/gpuutil")
	}
	if energy := conf.Get("AcctGatherEnergyType"); energy.Has("gpu") {
		lose(energy, "GPU energy accounting")
	}
	if frequency := conf.Get("GpuFreqDef"); frequency.Value != "" {
		lose(frequency, "GPU frequency control (GpuFreqDef and --gpu-freq)")
	}
	records, devices := offered(n.before)
	if i := slices.IndexFunc(devices, func(d inventory.Device) bool { return records[d].Flags.Has(slurm.EnvUUID) }); i >= 0 {
		lose(slurm.Setting{Pos: records[devices[i]].Line.Pos}, "Flags=env_uuid")
	}
	if n.choices.SlurmVersion == "" && slices.ContainsFunc(devices, func(d inventory.Device) bool { return d.Slice != nil }) {
		r.sliced = true
		r.add(generator.Warning, name, "MIG UUIDs in CUDA_VISIBLE_DEVICES will be lost, which breaks jobs with several slices; `gresgen task-prolog` gives them back")
	}
}

// steps says how to roll a result out. Shared says that the file also serves GPU
// nodes that are not migrated.
func (r *reporter) steps(site *slurm.Site, nodes []*node, result *Result, shared bool) []string {
	if len(nodes) == 0 {
		return nil
	}
	var names, steps []string
	for _, n := range nodes {
		names = append(names, n.target.Name)
	}
	if r.sliced {
		step := "add TaskProlog=/usr/libexec/gresgen/task-prolog to " + site.Conf.Path
		if prolog := site.Conf.Get("TaskProlog"); prolog.Value != "" {
			step = "have your TaskProlog, " + prolog.Value + ", run `gresgen task-prolog`"
		}
		steps = append(steps, step)
	}
	drained := hostlist.Compress(r.renumbered)
	if drained != "" {
		steps = append(steps, "drain, and wait for the jobs to end: scontrol update NodeName='"+drained+"' State=DRAIN Reason=gresgen")
	}
	if result.GresConf != site.Files[site.Gres.Path] {
		steps = append(steps, "put the new file in place of "+site.Gres.Path+", on the controller if the cluster is configless")
	}
	for _, file := range slices.Sorted(maps.Keys(result.Included)) {
		steps = append(steps, "change "+file+" as shown")
	}
	steps = append(steps, "run `gresgen check`, then restart slurmctld, and slurmd on "+hostlist.Compress(names))
	if drained != "" {
		steps = append(steps, "resume: scontrol update NodeName='"+drained+"' State=RESUME")
	}
	if shared || len(nodes) > 1 {
		return append(steps, "since minors can move, check the file at each boot; it serves several nodes, so refresh it only with --inventory, under the config from `gresgen migrate --print-config`")
	}
	return append(steps, "keep the output of `gresgen migrate --print-config` as /etc/gresgen/config.yaml, and check or refresh the file at each boot, since minors can move")
}
