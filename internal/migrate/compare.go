package migrate

import (
	"cmp"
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
		// The target has no Lookup, since the links of stable names are created later, as one of the steps.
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
		// AutoDetect on a cloud node is an old error, but one that a migration should end.
		keepsCloudError := f.Rule == "cloud-lines" && m.KeepNVML
		switch {
		case f.Refused && (isNew[f.Rule] || keepsCloudError):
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
	newOrder := slurm.DevicesOf(newGPUs)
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
		old := oldGPUs[oldIndex]
		m.compareCores(n, old, fresh)
		m.compareFlags(name, old, fresh)
		m.compareLinks(name, old, oldOrder, linkedPeers(fresh.Links, newOrder))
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
	if n.before.HasGapInCPUNumbers() {
		m.notices.Warn(name, "offline CPUs leave gaps in the CPU numbers, so AutoDetect may have found wrong cores, "+
			"or missed GPUs; the new lines follow the hardware, so compare them with today's `slurmd -G`")
	}
	if !after.NodeLineHasRealSockets() {
		m.notices.Warn(name, fmt.Sprintf(
			"Cores= is left out, since the node line does not have the hardware's sockets; to keep jobs near "+
				"their GPUs, first write Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d at %s",
			after.Layout.Sockets, after.Layout.CoresPerSocket, after.Layout.ThreadsPerCore, after.Def.Pos))
	}
	return nil
}

// coresOf returns the cores near a device. A line without Cores= means all of them.
func coresOf(held slurm.Held, total int) []inventory.Core {
	cores, _ := slurm.ParseCores(cmp.Or(held.Cores, fmt.Sprint("0-", total-1)), total)
	return cores
}

func (m *migration) compareCores(n *node, old, fresh slurm.Held) {
	name := n.before.Name
	total := n.before.Layout.Cores()
	oldCores := coresOf(old, total)
	newCores := coresOf(fresh, total)
	// compareNode says why a whole node gets no Cores=.
	if n.policy.NoCores || slices.Equal(oldCores, newCores) {
		return
	}
	newValue := "Cores=" + fresh.Cores
	if fresh.Cores == "" {
		newValue = "all cores"
	}
	losesCores := slices.ContainsFunc(oldCores, func(core inventory.Core) bool {
		return !slices.Contains(newCores, core)
	})
	switch {
	case old.Cores == "":
		m.notices.Hint(name, "Cores= is added, so that jobs run near their GPUs")
	case losesCores || len(oldCores) == 0:
		m.notices.Warn(name, "Cores="+old.Cores+" becomes "+newValue+", which is where the GPU is")
	default:
		m.notices.Warn(name, fmt.Sprintf(
			"Cores=%s is widened to %s, since Slurm accepts only whole sockets from %s, and only one or all from %s",
			old.Cores, newValue, slurm.FirstWith(slurm.NeedsWholeSockets), slurm.FirstWith(slurm.NeedsOneSocket)))
		if n.before.Counting.Model != inventory.SocketNUMA {
			m.notices.Hint(name, "to keep the narrower locality, see "+
				"`gresgen --socket-model numa --format slurm.conf`; that needs a change in slurm.conf")
		}
	}
}

func (m *migration) compareFlags(name string, old, fresh slurm.Held) {
	const compared = slurm.AnyEnv | slurm.Explicit
	spell := func(flags slurm.Flags) string {
		return "Flags=" + cmp.Or(strings.Join((flags&compared).Names(), ","), "no_gpu_env")
	}
	if old.Flags&compared != fresh.Flags&compared {
		m.notices.Warn(name, spell(old.Flags)+" becomes "+spell(fresh.Flags)+
			", since all of a node's gpu lines must have the same flags")
	}
}

// linkedPeers reads a row of Links=, whose columns are the devices in Slurm's order.
func linkedPeers(row []int, order []inventory.Device) map[inventory.Device]int {
	peers := map[inventory.Device]int{}
	for column, links := range row {
		if links > 0 && column < len(order) {
			peers[order[column]] = links
		}
	}
	return peers
}

func (m *migration) compareLinks(
	name string, old slurm.Held, oldOrder []inventory.Device, newPeers map[inventory.Device]int,
) {
	oldPeers := linkedPeers(old.Links, oldOrder)
	isWritten := old.Line != nil && old.Line.Links != ""
	switch {
	case isWritten && !maps.Equal(linkedPeers(slurm.ParseLinks(old.Line.Links), oldOrder), newPeers):
		m.notices.Warn(name, fmt.Sprintf("%s: Links=%s is dropped, since the hardware reports other direct links; "+
			"put it back by hand if you meant it", old.Line.Pos, old.Line.Links))
	case maps.Equal(oldPeers, newPeers):
	case old.Links == nil:
		m.notices.Hint(name, "Links= is added, so that jobs can get linked GPUs")
	default:
		m.notices.Hint(name, "Links= changes, since AutoDetect's columns point to other devices than the linked ones")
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
