package generator

import (
	"fmt"
	"slices"
	"strconv"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// place gives each scheduled device its Cores= and Links=.
func (n *nodePlan) place() (err error) {
	if len(n.inv.CPU.Packages) == 0 {
		return nil // Only Survey comes here with a node whose CPUs are unknown.
	}
	if n.layout, err = n.layoutFor(n.policy.SocketModel); err != nil {
		return fmt.Errorf("--socket-model %s: %w; use package", n.policy.SocketModel, err)
	}
	if n.layout.Uneven {
		n.warn("the node's sockets or cores differ in size, so Slurm uses only %d x %d cores of %d threads; check for offline CPUs",
			n.layout.Sockets, n.layout.CoresPerSocket, n.layout.ThreadsPerCore)
	}
	linked := !n.policy.NoLinks && n.addLinks()
	// On untyped lines Slurm reads Links= only beside Cores=.
	linksNeedCores := linked && n.scheduled[0].Type == ""
	if n.policy.NoCores {
		if linksNeedCores {
			n.warn("Slurm ignores Links= on lines with neither Type= nor Cores=; drop --no-cores, or pass --no-links")
		}
		return nil
	}
	if !n.addCores() && !linksNeedCores && !n.policy.AllCores {
		for _, d := range n.scheduled {
			d.Cores = ""
		}
	}
	n.hintAtSocketModel()
	return nil
}

func (n *nodePlan) layoutFor(model inventory.SocketModel) (inventory.Layout, error) {
	return n.inv.CPU.Layout(model, n.policy.for2205())
}

// addLinks reports whether any two scheduled GPUs are linked directly.
func (n *nodePlan) addLinks() bool {
	sources, linked := n.sources(), false
	for i, d := range sources {
		linked = linked || len(d.GPU.NVLinks) > 0 && slices.Max(slurm.LinksRow(sources, i)) > 0
	}
	for i, d := range n.scheduled {
		if linked && d.source.Slice == nil {
			d.Links = slurm.FormatLinks(slurm.LinksRow(sources, i))
		}
	}
	return linked
}

// addCores reports whether any device is local to fewer than all cores.
func (n *nodePlan) addCores() (local bool) {
	for _, d := range n.scheduled {
		first, last := n.layout.SocketOf(d.source.GPU.CPUs)
		if d.Cores = strconv.Itoa(int(first)); last > first {
			d.Cores += "-" + strconv.Itoa(int(last))
		}
		local = local || int(last-first)+1 < n.layout.Cores()
	}
	return local
}

// hintAtSocketModel names a model that would keep the locality of a GPU that is
// local to only a part of its socket.
func (n *nodePlan) hintAtSocketModel() {
	width := func(l inventory.Layout, d *device) int {
		first, last := l.SocketOf(d.source.GPU.CPUs)
		return int(last-first) + 1
	}
	narrow := slices.IndexFunc(n.scheduled, func(d *device) bool {
		local := len(n.layout.CoresOf(d.source.GPU.CPUs))
		return 0 < local && local < width(n.layout, d)
	})
	if narrow < 0 {
		return
	}
	d := n.scheduled[narrow]
	for _, model := range []inventory.SocketModel{inventory.SocketNUMA, inventory.SocketL3, inventory.SocketPackage} {
		if other, err := n.layoutFor(model); err == nil && !other.Uneven && width(other, d) < width(n.layout, d) {
			hint := "GPUs are local to fewer cores than Cores= can name under this socket model; --socket-model " + string(model) + " keeps that locality"
			if parameter := slurm.SocketParameter[model]; parameter != "" {
				hint += ", with SlurmdParameters=" + parameter
			}
			n.hint(hint)
			return
		}
	}
}
