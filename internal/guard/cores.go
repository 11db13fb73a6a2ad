package guard

import (
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

// coresFit is whether new lines' Cores= go with a node's line in slurm.conf.
type coresFit int

const (
	coresFitNodeLine coresFit = iota
	coresNeedOtherSockets
	// coresUnconfirmed means that neither slurm.conf nor the old lines show the node line's sockets.
	coresUnconfirmed
)

// fitOfCores goes by the node line if it is known. Otherwise it goes by the old
// lines, since a valid Cores= is as wide as one socket, or as the whole node.
func fitOfCores(def *slurm.NodeDef, old, fresh []*slurm.GresLine, need generator.Needs) coresFit {
	if def != nil && def.Sockets == need.Sockets && def.CoresPerSocket == need.CoresPerSocket {
		return coresFitNodeLine
	}
	allCores := need.Sockets * need.CoresPerSocket
	oldWidths := coreWidths(old, allCores)
	oldShowsOtherSockets := slices.ContainsFunc(oldWidths, func(width int) bool {
		return width != need.CoresPerSocket && width != allCores
	})
	hasNewWidth := slices.ContainsFunc(coreWidths(fresh, allCores), func(width int) bool {
		return !slices.Contains(oldWidths, width)
	})
	// People often write a Cores= that is not a socket. gresgen does not, so its lines can be believed.
	oldIsGresgens := slices.ContainsFunc(old, func(line *slurm.GresLine) bool { return line.CommentedPCI() != "" })
	needsNewParameter := need.SlurmdParameters != "" && (oldIsGresgens || oldShowsOtherSockets)
	switch {
	case oldIsGresgens && oldShowsOtherSockets:
		return coresNeedOtherSockets
	case !hasNewWidth:
		return coresFitNodeLine
	case def != nil, needsNewParameter:
		return coresNeedOtherSockets
	}
	return coresUnconfirmed
}

func coreWidths(lines []*slurm.GresLine, allCores int) (widths []int) {
	for _, line := range lines {
		if line.Cores != "" {
			cores, _ := slurm.ParseCores(line.Cores, allCores)
			widths = append(widths, len(cores))
		}
	}
	return widths
}

func changeOfSockets(def *slurm.NodeDef, old, fresh []*slurm.GresLine, need generator.Needs) change {
	found := change{
		what:    "the new lines are for other sockets than the old ones, so Slurm could mark the node invalid",
		old:     firstCores(old),
		new:     socketsOf(need) + ", with " + firstCores(fresh),
		instead: useNoCores,
	}
	if def != nil {
		found.what = "the new lines are for other sockets than the node line has, so Slurm could mark the node invalid"
		found.old = countsAsWritten(def) + ", with " + found.old
	}
	return found
}

func socketsOf(need generator.Needs) string {
	sockets := fmt.Sprintf("Sockets=%d CoresPerSocket=%d", need.Sockets, need.CoresPerSocket)
	if need.SlurmdParameters != "" {
		sockets += " and SlurmdParameters=" + need.SlurmdParameters
	}
	return sockets
}

// countsAsWritten keeps to CPUs= for a line that has no other count, although Slurm makes each CPU a socket.
func countsAsWritten(def *slurm.NodeDef) string {
	if def.Sockets == def.CPUs && def.Text("Sockets") == "" {
		return fmt.Sprintf("CPUs=%d", def.CPUs)
	}
	return fmt.Sprintf("Sockets=%d CoresPerSocket=%d", def.Sockets, def.CoresPerSocket)
}

func firstCores(lines []*slurm.GresLine) string {
	for _, line := range lines {
		if line.Cores != "" {
			return "Cores=" + line.Cores
		}
	}
	return "no Cores="
}
