package control

import (
	"context"
	"slices"
	"strings"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Node is what the controller holds for a node.
type Node struct {
	Name, Gres string
	// GresUsed is what jobs have of it, in the same form.
	GresUsed             string
	Features, Partitions []string
	RealMemory, Weight   int
	// State is the base state, such as IDLE, and Flags are what follows it, such as DRAIN.
	State  string
	Flags  []string
	Reason string
	// StartedAt is when slurmd started. It is zero until the node has registered.
	StartedAt time.Time
	// LastBusy is where power saving counts from.
	LastBusy time.Time
	CPUBind  string
}

// Is reports whether the node has any of some states or flags.
func (n Node) Is(states ...string) bool {
	return slices.ContainsFunc(states, func(state string) bool { return n.State == state || slices.Contains(n.Flags, state) })
}

// IsOutOfService reports whether the node gets no new jobs, whatever reservation they have.
func (n Node) IsOutOfService() bool { return n.Is("DOWN", "DRAIN", "FAIL", "INVALID_REG") }

// IsAsleep reports whether the node is off on purpose.
func (n Node) IsAsleep() bool { return n.Is("POWERED_DOWN", "POWERING_DOWN", "FUTURE") }

// Node returns one node.
func (c Client) Node(ctx context.Context, name string) (Node, error) {
	nodes, err := c.showNodes(ctx, name)
	return nodes[name], err
}

// Nodes returns all nodes by name. Slurm 22.05 may leave out cloud nodes that are powered down.
func (c Client) Nodes(ctx context.Context) (map[string]Node, error) { return c.showNodes(ctx) }

func (c Client) showNodes(ctx context.Context, names ...string) (map[string]Node, error) {
	args := []string{"--all", "--future", "--details", "--oneliner", "show", "nodes"}
	out, err := c.run(ctx, "scontrol", append(args, names...)...)
	nodes := map[string]Node{}
	for line := range strings.Lines(out) {
		if strings.HasPrefix(line, "NodeName=") {
			node := parseNode(line)
			nodes[node.Name] = node
		}
	}
	return nodes, err
}

var (
	// endOfReason is where Slurm says who gave a reason, and when.
	endOfReason = text.LazyRegexp(` \[[^] ]+@\d+\].*`)
	// inParentheses is what follows a count in GresUsed=, such as (IDX:0,2).
	inParentheses = text.LazyRegexp(`:\(null\)|\([^)]*\)`)
)

func parseNode(line string) Node {
	fields := fieldsOf(line)
	state := strings.Split(strings.ReplaceAll(fields["State"], "*", "+NOT_RESPONDING"), "+")
	node := Node{
		Name:       fields["NodeName"],
		Gres:       fields["Gres"],
		GresUsed:   inParentheses().ReplaceAllString(fields["GresUsed"], ""),
		Features:   slurm.Items(fields["AvailableFeatures"]),
		Partitions: slurm.Items(fields["Partitions"]),
		RealMemory: fields.number("RealMemory"),
		Weight:     fields.number("Weight"),
		State:      state[0],
		Flags:      state[1:],
		LastBusy:   timeOf(fields["LastBusyTime"]),
		CPUBind:    fields["CpuBind"],
		StartedAt:  timeOf(fields["SlurmdStartTime"]),
	}
	if _, rest, found := strings.Cut(line, " Reason="); found {
		node.Reason = strings.TrimSpace(endOfReason().ReplaceAllString(rest, ""))
	}
	return node
}

// NodeState is a value for `scontrol update State=`.
type NodeState string

// The states that gresgen sets.
const (
	Drain   NodeState = "DRAIN"
	Undrain NodeState = "UNDRAIN"
	Resume  NodeState = "RESUME"
	// ResumeNode leaves single GPUs drained, which a plain RESUME does not.
	ResumeNode NodeState = "RESUME_KEEP_TRES"
)

// SetState changes the state of some nodes. Reason may be empty.
func (c Client) SetState(ctx context.Context, nodes []string, state NodeState, reason string) error {
	for _, part := range Split(nodes) {
		args := []string{"update", "NodeName=" + part.String(), "State=" + string(state)}
		if reason != "" {
			// scontrol takes one pair of quotes off.
			args = append(args, `Reason="`+reason+`"`)
		}
		if _, err := c.run(ctx, "scontrol", args...); err != nil {
			return err
		}
	}
	return nil
}

// Split cuts nodes into lists that fit into an argument of a command twice. Linux allows 128 KiB.
func Split(nodes hostlist.Group) []hostlist.Group {
	const longestList = 60_000
	switch {
	case len(nodes) == 0:
		return nil
	case len(nodes.String()) <= longestList:
		return []hostlist.Group{nodes}
	}
	half := len(nodes) / 2
	return append(Split(nodes[:half]), Split(nodes[half:])...)
}
