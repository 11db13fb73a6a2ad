package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/gpuname"
	"gresgen/internal/slurm"
)

// compare holds the migrated site against today's. It fails if Slurm would refuse
// the result or have other devices under it, and tells of every other difference.
func (m *migration) compare(migrated *slurm.Site) error {
	if len(m.nodes) == 0 {
		return nil
	}
	var targets []slurm.Target
	for _, n := range m.nodes {
		// The links of stable names are created later, as one of the steps.
		target := slurm.Target{Name: n.before.Name, Inv: n.before.Inv}
		if err := m.compareNode(n, migrated.Resolve(target)); err != nil {
			return err
		}
		m.warnOfLosses(n)
		targets = append(targets, target)
	}
	// What Slurm refuses today, such as too large a node line, has nothing to do with the migration.
	isNew := map[string]bool{}
	for _, f := range check.NewErrors(m.site, migrated, targets) {
		isNew[f.Rule] = true
	}
	var refusals []error
	for _, f := range check.Run(migrated, targets, check.Options{}) {
		switch {
		case f.Refused && (isNew[f.Rule] || f.Rule == "cloud-lines" && m.KeepNVML):
			refusals = append(refusals, fmt.Errorf("%s: %s; %s", f.Pos, f.Message, f.Fix))
		case f.Severity != check.Note:
			m.notices.Warn(f.Nodes, f.Message+"; "+f.Fix)
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("nothing is migrated, since Slurm would refuse the result\n%w", errors.Join(refusals...))
	}
	return nil
}

func (m *migration) compareNode(n *node, after *slurm.Node) error {
	name := n.before.Name
	oldGPUs := n.before.Held(slurm.GPU)
	newGPUs := after.Held(slurm.GPU)
	oldOrder := slurm.DevicesOf(oldGPUs)
	var moves []string
	for index, fresh := range newGPUs {
		oldIndex := slices.Index(oldOrder, fresh.Device)
		if len(oldGPUs) != len(newGPUs) || oldIndex < 0 || !strings.EqualFold(oldGPUs[oldIndex].Type, fresh.Type) {
			return fmt.Errorf("%s: the explicit lines would not give Slurm the devices that it has today; "+
				"see `gresgen check`", name)
		}
		if oldIndex != index {
			moves = append(moves, fmt.Sprintf("%d becomes %d", oldIndex, index))
		}
		m.compareCores(n, oldGPUs[oldIndex], fresh)
		m.compareLinks(n, oldGPUs[oldIndex], fresh)
		if gpu := fresh.Device.GPU; gpuname.HasActiveDisplay(gpu) {
			m.notices.Hint(name, inventory.Device{GPU: gpu}.String()+" drives a display and is still offered; "+
				"afterwards, `gresgen sync --exclude "+string(gpu.PCI)+"` hides it")
		}
	}
	if len(moves) > 0 {
		m.rollout.Drain = append(m.rollout.Drain, name)
		m.notices.Warn(name, "devices are renumbered ("+strings.Join(moves, ", ")+"); "+
			"drain the node first, or running jobs will hold other devices than Slurm thinks")
	}
	if sharesMove(n.before, after) {
		m.notices.Warn(name, "the total of shares does not divide evenly, and other devices now get the remainder; "+
			"to avoid that, make it a multiple of the number of devices")
	}
	if !after.NodeLineHasRealSockets() {
		m.notices.Warn(name, fmt.Sprintf("Cores= is left out, since the node line does not have the hardware's sockets; "+
			"to keep jobs near their GPUs, write Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d at %s and migrate again",
			after.Layout.Sockets, after.Layout.CoresPerSocket, after.Layout.ThreadsPerCore, after.Def.Pos))
	}
	return nil
}

func (m *migration) compareCores(n *node, old, fresh slurm.Held) {
	total := n.before.Layout.Cores()
	oldCores, _ := slurm.ParseCores(old.Cores, total)
	newCores, _ := slurm.ParseCores(fresh.Cores, total)
	if n.policy.NoCores || old.Cores == "" || len(oldCores) == total || slices.Equal(oldCores, newCores) && fresh.Cores != "" {
		return
	}
	widened := "Cores=" + fresh.Cores
	if fresh.Cores == "" {
		widened = "all cores"
	}
	m.notices.Warn(n.before.Name, fmt.Sprintf(
		"Cores=%s is widened to %s, since Slurm accepts only whole sockets from %s, and only one or all from %s",
		old.Cores, widened, slurm.FirstWith(slurm.NeedsWholeSockets), slurm.FirstWith(slurm.NeedsOneSocket)))
	m.notices.Hint(n.before.Name, "to keep the narrower locality, see `gresgen --socket-model numa --format slurm.conf`; "+
		"that needs a change in slurm.conf")
}

func (m *migration) compareLinks(n *node, old, fresh slurm.Held) {
	linkCounts := func(row []int) []int {
		return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(row), func(links int) bool { return links <= 0 })))
	}
	if old.Line != nil && old.Line.Links != "" {
		written := slurm.ParseLinks(old.Line.Links)
		if !slices.Equal(linkCounts(written), linkCounts(fresh.Links)) {
			m.notices.Warn(n.before.Name, old.Line.Pos.String()+": Links="+old.Line.Links+
				" is dropped, since the hardware reports other direct links; put it back by hand if you meant it")
		}
	}
	if n.before.Detector == slurm.DetectNVIDIA && old.Links == nil && fresh.Links != nil {
		m.notices.Hint(n.before.Name, "Links= is added, which AutoDetect=nvidia does not find")
	}
}

// sharesByUUID returns each device's count of mps or shard.
func sharesByUUID(n *slurm.Node) map[string]uint64 {
	counts := map[string]uint64{}
	for _, held := range slices.Concat(n.Held(slurm.MPS), n.Held(slurm.Shard)) {
		if held.Device.GPU != nil && held.Count > 0 {
			counts[held.Device.UUID()] = held.Count
		}
	}
	return counts
}

func sharesMove(before, after *slurm.Node) bool {
	return !maps.Equal(sharesByUUID(before), sharesByUUID(after))
}
