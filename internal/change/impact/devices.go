package impact

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// What a change does to the devices that Slurm has on a node whose hardware is known.

var typeMapChanged = Effect{Kind: TypeMapChanged, What: "Slurm's GPU numbers come to mean other types"}

func (c *comparison) compareDevices() {
	old := c.before.gpus
	fresh := c.after.gpus
	sameType := func(a, b slurm.Bound) bool { return strings.EqualFold(a.Type, b.Type) }
	if !slices.EqualFunc(old, fresh, sameType) {
		c.add(typeMapChanged)
	}
	oldOrder := slurm.DevicesOf(old)
	var moves, droppedLinks []string
	isSameSet := len(old) == len(fresh)
	for index, bound := range fresh {
		oldIndex := slices.Index(oldOrder, bound.Device)
		// AutoDetect gives a whole GPU's type to its new slices too, and that is no name which they have had.
		isNewSlice := bound.Device.Slice != nil && c.before.detects() && len(old) != len(fresh)
		if oldIndex >= 0 && !isNewSlice && isRename(old[oldIndex], bound.Type) {
			c.add(renamed(old[oldIndex].Type, bound.Type))
		}
		if oldIndex < 0 || bound.Device.GPU == nil || !sameType(old[oldIndex], bound) {
			isSameSet = false
			continue
		}
		if oldIndex != index {
			moves = append(moves, strconv.Itoa(oldIndex)+" becomes "+strconv.Itoa(index))
		}
		c.compareCores(old[oldIndex], bound)
		c.compareFlags(old[oldIndex], bound)
		if c.dropsWrittenLinks(old[oldIndex], bound) {
			droppedLinks = append(droppedLinks, "Links="+old[oldIndex].Line.Links)
		} else {
			c.compareLinks(old[oldIndex], bound)
		}
	}
	if suspects := c.lostLinks(); len(suspects) > 0 {
		problem, fix := check.DescribeLostLinks(suspects)
		c.add(Effect{Kind: LinksLost, What: problem + ", so they are dropped", Fix: fix})
	} else if len(droppedLinks) > 0 {
		c.add(Effect{
			Kind: LinksDropped,
			What: "the hardware reports other direct links, so this is dropped: " + text.List(droppedLinks),
			Fix:  "put it back by hand if you meant it",
		})
	}
	if !isSameSet {
		effect := Effect{
			Kind: DevicesChanged,
			What: "Slurm would not have the devices that it has today",
			Fix:  "see `gresgen check`",
		}
		c.add(effect)
	}
	// Any other change of numbers only follows the hardware.
	switchesNumbering := c.before.detector.On() != c.after.detector.On() || c.before.detects() != c.after.detects()
	if len(moves) > 0 && switchesNumbering {
		c.add(Effect{
			Kind: Renumbered,
			What: "devices are renumbered (" + strings.Join(moves, ", ") + ")",
			Fix:  "let the node's jobs end first, or they will hold other devices than Slurm thinks",
		})
	}
	c.compareShares()
	c.compareUUIDs()
	c.findDroppedFences()
}

// lostLinks returns the GPUs whose dead links the new lines would take for the truth.
func (c *comparison) lostLinks() []string {
	staysOffered := func(gpu *inventory.GPU) bool {
		return slices.ContainsFunc(c.after.gpus, func(bound slurm.Bound) bool { return bound.Device.GPU == gpu })
	}
	stillWritten := check.LostLinks(c.after.model, staysOffered)
	// A site may describe a switch by links that NVML does not show, and such lines stay.
	if len(stillWritten) > 0 {
		return nil
	}
	return check.LostLinks(c.before.model, staysOffered)
}

// coresOf returns the cores near a device. A line without Cores= means all of them.
func coresOf(bound slurm.Bound, total int) []inventory.Core {
	cores, _ := slurm.ParseCores(cmp.Or(bound.Cores, fmt.Sprint("0-", total-1)), total)
	return cores
}

func (c *comparison) compareCores(old, fresh slurm.Bound) {
	model := c.after.model
	if old.Cores == fresh.Cores || !model.NodeLineHasRealSockets() {
		return
	}
	oldCores := coresOf(old, model.Layout.Cores())
	newCores := coresOf(fresh, model.Layout.Cores())
	newValue := "Cores=" + fresh.Cores
	if fresh.Cores == "" {
		newValue = "all cores"
	}
	isLost := func(core inventory.Core) bool { return !slices.Contains(newCores, core) }
	switch {
	case slices.Equal(oldCores, newCores):
	case old.Cores == "":
		c.add(Effect{Kind: PlacementGained, What: "Cores= is added, so that jobs run near their GPUs"})
	case len(oldCores) == 0 || slices.ContainsFunc(oldCores, isLost):
		effect := Effect{
			Kind: PlacementChanged,
			What: "Cores=" + old.Cores + " becomes " + newValue + ", which is where the GPU is",
		}
		c.add(effect)
	default:
		effect := Effect{Kind: PlacementChanged, What: fmt.Sprintf(
			"Cores=%s is widened to %s, since Slurm accepts only whole sockets from %s, and only one or all from %s",
			old.Cores, newValue, slurm.FirstWith(slurm.NeedsWholeSockets), slurm.FirstWith(slurm.NeedsOneSocket))}
		c.add(effect)
		if model.Counting.Model != inventory.SocketNUMA {
			c.add(Effect{Kind: PlacementGained, What: "to keep the narrower locality, see " +
				"`gresgen --socket-model numa --format slurm.conf`; that needs a change in slurm.conf"})
		}
	}
}

func (c *comparison) compareFlags(old, fresh slurm.Bound) {
	const compared = slurm.AnyEnv | slurm.Explicit
	spell := func(flags slurm.Flags) string {
		return "Flags=" + cmp.Or(strings.Join((flags&compared).Names(), ","), "no_gpu_env")
	}
	if old.Flags&compared != fresh.Flags&compared {
		c.add(Effect{Kind: PlacementChanged, What: spell(old.Flags) + " becomes " + spell(fresh.Flags) +
			", since all of a node's gpu lines must have the same flags"})
	}
}

// linkedPeers reads a row of Links=, whose columns are the devices in Slurm's order.
func linkedPeers(row []int, order []slurm.Bound) (peers map[inventory.Device]int) {
	for column, links := range row {
		if links <= 0 || column >= len(order) {
			continue
		}
		if peers == nil {
			peers = map[inventory.Device]int{}
		}
		peers[order[column].Device] = links
	}
	return peers
}

// dropsWrittenLinks reports whether a line had links to GPUs that are still there, and no longer has them.
func (c *comparison) dropsWrittenLinks(old, fresh slurm.Bound) bool {
	if old.Line == nil || len(c.before.gpus) != len(c.after.gpus) {
		return false
	}
	newPeers := linkedPeers(fresh.Links, c.after.gpus)
	for peer, links := range linkedPeers(slurm.ParseLinks(old.Line.Links), c.before.gpus) {
		isOffered := slices.ContainsFunc(c.after.gpus, func(bound slurm.Bound) bool { return bound.Device == peer })
		if isOffered && newPeers[peer] != links {
			return true
		}
	}
	return false
}

func (c *comparison) compareLinks(old, fresh slurm.Bound) {
	switch {
	case maps.Equal(linkedPeers(old.Links, c.before.gpus), linkedPeers(fresh.Links, c.after.gpus)):
	case old.Links == nil:
		c.add(Effect{Kind: PlacementGained, What: "Links= is added, so that jobs can get linked GPUs"})
	default:
		c.add(Effect{
			Kind: PlacementGained,
			What: "Links= changes, since AutoDetect's columns point to other devices than the linked ones",
		})
	}
}

// sharesOf returns each device's count of mps or shard.
func sharesOf(n *slurm.Node) map[inventory.Device]uint64 {
	counts := map[inventory.Device]uint64{}
	for _, bound := range slices.Concat(n.Bound(slurm.MPS), n.Bound(slurm.Shard)) {
		if bound.Device.GPU != nil && bound.Count > 0 {
			counts[bound.Device] = bound.Count
		}
	}
	return counts
}

func (c *comparison) compareShares() {
	if !maps.Equal(sharesOf(c.before.model), sharesOf(c.after.model)) {
		c.add(Effect{
			Kind: SharesMoved,
			What: "the total of shares does not divide evenly, and other devices now get the remainder",
			Fix:  "to avoid that, make it a multiple of the number of devices",
		})
	}
}

func (c *comparison) compareUUIDs() {
	isSliceWithout := func(bound slurm.Bound) bool { return bound.Multiple && !bound.GivesUUID() }
	if slices.ContainsFunc(c.after.gpus, isSliceWithout) && !slices.ContainsFunc(c.before.gpus, isSliceWithout) {
		c.add(Effect{
			Kind: UUIDsLost,
			What: "MIG UUIDs will not be in CUDA_VISIBLE_DEVICES, which breaks jobs with several slices",
			Fix:  c.howToAddTaskProlog(),
		})
	}
	asksForUUID := func(bound slurm.Bound) bool { return bound.Flags.Has(slurm.EnvUUID) && !bound.Multiple }
	if slices.ContainsFunc(c.before.gpus, asksForUUID) && !slices.ContainsFunc(c.after.gpus, asksForUUID) {
		c.add(Effect{Kind: UUIDsLost, What: "Flags=env_uuid needs AutoDetect's UUIDs, and will be lost"})
	}
}

func (c *comparison) howToAddTaskProlog() string {
	if prolog := c.After.Conf.Get("TaskProlog"); prolog.Value != "" {
		return "make sure that your TaskProlog, " + prolog.Value + ", has the line `gresgen task-prolog || true`"
	}
	return "`gresgen task-prolog` gives them: first copy /usr/libexec/gresgen/task-prolog to a path that exists " +
		"on every node and in every container, and name that path in TaskProlog="
}

// findDroppedFences is for a fenced GPU that has left the bus, and whose address nothing remembers.
func (c *comparison) findDroppedFences() {
	isGone := func(bound slurm.Bound) bool { return bound.Device.GPU == nil && bound.Fault == nil }
	isRemembered := slices.ContainsFunc(c.After.Gres.RemindersOf(c.Name), func(reminder *slurm.ReminderLine) bool {
		return reminder.Kind == slurm.Exclude
	})
	if len(c.after.fences) < len(c.before.fences) && slices.ContainsFunc(c.before.fences, isGone) && !isRemembered {
		c.add(Effect{
			Kind: FenceDropped,
			What: "a fenced device is gone, so its fence is removed, and every job can open it if it comes back",
			Fix:  "to have it fenced again then, add --exclude with its PCI address",
		})
	}
}
