package impact

import (
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

// compareSockets asks whether the new Cores= goes with the node's line in slurm.conf. Without that
// line it goes by the old lines, since a valid Cores= is as wide as one socket, or as the whole node.
func (c *comparison) compareSockets() {
	def := c.after.def
	need := c.Needs
	if def != nil && def.Sockets == need.Sockets && def.CoresPerSocket == need.CoresPerSocket {
		return
	}
	allCores := need.Sockets * need.CoresPerSocket
	oldWidths := coreWidths(c.before.lines, allCores)
	oldShowsOtherSockets := slices.ContainsFunc(oldWidths, func(width int) bool {
		return width != need.CoresPerSocket && width != allCores
	})
	hasNewWidth := slices.ContainsFunc(coreWidths(c.after.lines, allCores), func(width int) bool {
		return !slices.Contains(oldWidths, width)
	})
	// People often write a Cores= that is not a socket. gresgen does not, so its lines can be believed.
	oldIsGresgens := slices.ContainsFunc(c.before.lines, func(line *slurm.GresLine) bool {
		return line.Address() != ""
	})
	needsNewParameter := need.SlurmdParameters != "" && (oldIsGresgens || oldShowsOtherSockets)
	switch {
	case oldIsGresgens && oldShowsOtherSockets, hasNewWidth && (def != nil || needsNewParameter):
		c.add(c.otherSockets())
	case hasNewWidth:
		c.add(Effect{
			Kind: SocketsUnconfirmed,
			What: "the new Cores= needs " + socketsOf(need) +
				" in slurm.conf, and no node line was found to confirm that",
			Fix: "run `gresgen check` before Slurm reads the file",
		})
	}
}

func (c *comparison) otherSockets() Effect {
	effect := Effect{
		Kind: NeedsOtherSockets,
		What: "the new lines are for other sockets than the old ones, so Slurm could mark the node invalid",
		Old:  firstCores(c.before.lines),
		New:  socketsOf(c.Needs) + ", with " + firstCores(c.after.lines),
		Fix:  "to keep the node line as it is, choose the --socket-model that it has, or pass --no-cores",
	}
	if def := c.after.def; def != nil {
		effect.What = "the new lines are for other sockets than the node line has, so Slurm could mark the node invalid"
		effect.Old = countsAsWritten(def) + ", with " + effect.Old
	}
	return effect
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
