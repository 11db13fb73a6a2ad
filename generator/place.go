package generator

import (
	"fmt"
	"slices"
	"strconv"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// place gives each scheduled device its Cores= and Links=.
func (n *nodePlan) place() error {
	if len(n.inv.CPU.Packages) == 0 {
		return nil // Only Survey comes here with a node whose CPUs are unknown.
	}
	var err error
	n.layout, err = n.policy.counting().Layout(&n.inv.CPU, n.policy.version())
	if err != nil {
		return fmt.Errorf("--socket-model %s: %w; use package", n.policy.SocketModel, err)
	}
	if n.layout.Uneven {
		n.warn("the node's sockets or cores differ in size, so Slurm uses only %d x %d cores of %d threads; "+
			"check for offline CPUs", n.layout.Sockets, n.layout.CoresPerSocket, n.layout.ThreadsPerCore)
	}
	withLinks := n.writesLinks()
	if withLinks {
		n.addLinks()
	}
	// On untyped lines Slurm reads Links= only beside Cores=.
	linksNeedCores := withLinks && n.scheduled[0].Type == "" && slurm.AnyLinked(n.numbered())
	if n.policy.NoCores {
		if linksNeedCores {
			n.warn("Slurm ignores Links= on lines with neither Type= nor Cores=; drop --no-cores, or pass --no-links")
		}
		return nil
	}
	isLocalToOneSocket := func(d *device) bool { return coresNamed(n.layout, d) < n.layout.Cores() }
	if slices.ContainsFunc(n.scheduled, isLocalToOneSocket) || linksNeedCores || n.policy.AllCores {
		n.addCores()
	}
	n.hintAtSocketModel()
	return nil
}

func (n *nodePlan) writesLinks() bool {
	return !n.policy.NoLinks && (slurm.AnyLinked(n.numbered()) || n.needsLinksForOrder())
}

func (n *nodePlan) addLinks() {
	numbered := n.numbered()
	for _, d := range n.scheduled {
		if !d.isSlice() {
			d.Links = slurm.FormatLinks(slurm.LinksRow(numbered, d.Index))
		}
	}
}

func (n *nodePlan) addCores() {
	for _, d := range n.scheduled {
		first, last := n.layout.SocketOf(d.source.GPU.CPUs)
		d.Cores = strconv.Itoa(int(first))
		if last > first {
			d.Cores += "-" + strconv.Itoa(int(last))
		}
	}
}

// coresNamed returns how many cores the device's Cores= has under a layout.
func coresNamed(layout inventory.Layout, d *device) int {
	first, last := layout.SocketOf(d.source.GPU.CPUs)
	return int(last-first) + 1
}

// hintAtSocketModel names a model that would keep the locality of a GPU that is
// local to only a part of its socket.
func (n *nodePlan) hintAtSocketModel() {
	narrow := slices.IndexFunc(n.scheduled, func(d *device) bool {
		local := len(n.layout.CoresOf(d.source.GPU.CPUs))
		return 0 < local && local < coresNamed(n.layout, d)
	})
	if narrow < 0 {
		return
	}
	d := n.scheduled[narrow]
	counting := n.policy.counting()
	for _, model := range []inventory.SocketModel{inventory.SocketNUMA, inventory.SocketL3, inventory.SocketPackage} {
		counting.Model = model
		other, err := counting.Layout(&n.inv.CPU, n.policy.version())
		if err != nil || other.Uneven || coresNamed(other, d) >= coresNamed(n.layout, d) {
			continue
		}
		hint := "GPUs are local to fewer cores than Cores= can name under this socket model; --socket-model " +
			string(model) + " keeps that locality"
		if parameters := counting.Parameters(); parameters != "" {
			hint += ", with SlurmdParameters=" + parameters
		}
		n.hint(hint)
		return
	}
}
