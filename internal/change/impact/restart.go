package impact

import (
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// Restart is what it takes to put one node's change into effect.
type Restart struct {
	// Slurmd says that the node must be empty, and that its slurmd must start afresh.
	Slurmd bool `json:"slurmd,omitempty"`
	// Controller says that the controller's picture of the node changes, or that it hands the files out.
	Controller bool `json:"controller,omitempty"`
	// ChangesPicture says that it is the first of those.
	ChangesPicture bool `json:"-"`
	// Leaving and Entering count the GPUs and slices that go out of service, and that come into it.
	Leaving  int `json:"leaving,omitempty"`
	Entering int `json:"entering,omitempty"`
	// LeavingSlices and EnteringSlices count the slices among those.
	LeavingSlices  int `json:"leaving_slices,omitempty"`
	EnteringSlices int `json:"entering_slices,omitempty"`
	// Withdrawn has the numbers under which Slurm knows those that leave, before the change.
	Withdrawn []int `json:"withdrawn,omitempty"`
}

func (c *comparison) restart() Restart {
	old, fresh := c.before, c.after
	if old.def == nil || fresh.def == nil {
		return Restart{
			Slurmd: true, Controller: true, ChangesPicture: true,
			Entering: len(fresh.gpus), EnteringSlices: countSlices(fresh.gpus),
			Leaving: len(old.gpus), LeavingSlices: countSlices(old.gpus),
		}
	}
	isKnown := c.Inv != nil && old.model.GPUsKnown() && fresh.model.GPUsKnown()
	hasOtherLines := slices.ContainsFunc(c.effects, func(effect Effect) bool { return effect.Kind == LinesChanged })
	hasOtherGres := !old.def.Offers.SameAs(fresh.def.Offers) || c.Inv != nil && !old.model.Wanted.SameAs(fresh.model.Wanted)
	// The controller reads the lines of a cloud node itself, and has a copy for configless nodes.
	readsLines := c.After.IsConfigless() || fresh.def.IsCloud()

	r := Restart{Slurmd: hasOtherLines || hasOtherGres}
	r.ChangesPicture = hasOtherGres || !maps.Equal(old.keys, fresh.keys) || hasOtherLines && (!isKnown || !c.keepsPicture())
	r.Controller = r.ChangesPicture || hasOtherLines && readsLines
	if r.Slurmd && isKnown {
		gained := int(fresh.def.Offers.Of(slurm.GPU).Total()) - int(old.def.Offers.Of(slurm.GPU).Total())
		var withdrawn []slurm.Bound
		r.Withdrawn, withdrawn = c.withdrawn()
		r.Leaving = max(len(withdrawn), -gained)
		r.Entering = r.Leaving + gained
		gainedSlices := countSlices(fresh.gpus) - countSlices(old.gpus)
		r.LeavingSlices = min(max(countSlices(withdrawn), -gainedSlices), r.Leaving)
		r.EnteringSlices = min(max(r.LeavingSlices+gainedSlices, 0), r.Entering)
	}
	return r
}

func countSlices(devices []slurm.Bound) (count int) {
	for _, bound := range devices {
		if bound.Multiple || bound.Device.Slice != nil {
			count++
		}
	}
	return count
}

// withdrawn returns the working devices that are offered before the change, and not after it.
func (c *comparison) withdrawn() (numbers []int, devices []slurm.Bound) {
	staying := slurm.DevicesOf(c.after.gpus)
	for number, bound := range c.before.gpus {
		if bound.Device.GPU != nil && !slices.Contains(staying, bound.Device) || bound.Fault != nil {
			numbers = append(numbers, number)
			devices = append(devices, bound)
		}
	}
	return numbers, devices
}

// keepsPicture reports whether each of Slurm's GPU numbers keeps its type, cores, links and shares.
// The controller takes those from a node only once after it has started.
func (c *comparison) keepsPicture() bool {
	cores := c.after.model.TotalCores()
	isSame := func(old, fresh slurm.Bound) bool {
		hasSameCores := old.Cores == fresh.Cores || slices.Equal(coresOf(old, cores), coresOf(fresh, cores))
		return strings.EqualFold(old.Type, fresh.Type) && hasSameCores && maps.Equal(linkedNumbers(old), linkedNumbers(fresh))
	}
	return slices.EqualFunc(c.before.gpus, c.after.gpus, isSame) && slices.Equal(c.before.sharesByNumber(), c.after.sharesByNumber())
}

func linkedNumbers(bound slurm.Bound) (links map[int]int) {
	for number, count := range bound.Links {
		if count <= 0 {
			continue
		}
		if links == nil {
			links = map[int]int{}
		}
		links[number] = count
	}
	return links
}

// share is what the controller knows of one GPU's mps or shard.
type share struct {
	count   uint64
	sharing slurm.Flags
}

func (s state) sharesByNumber() []share {
	byDevice := map[inventory.Device]share{}
	for _, bound := range slices.Concat(s.model.Bound(slurm.MPS), s.model.Bound(slurm.Shard)) {
		byDevice[bound.Device] = share{count: bound.Count, sharing: bound.Flags & slurm.AllSharing}
	}
	shares := make([]share, len(s.gpus))
	for number, bound := range s.gpus {
		shares[number] = byDevice[bound.Device]
	}
	return shares
}
