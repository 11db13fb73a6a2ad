package control

import (
	"context"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// Config is what the controller says of its configuration.
type Config struct {
	// SlurmConf is the file that the controller reads, and ReadAt is when it last did.
	SlurmConf string
	ReadAt    time.Time
	// HasOtherText says that the client's slurm.conf is not the text that the controller has read.
	HasOtherText bool
}

// Config asks the controller for its configuration.
func (c Client) Config(ctx context.Context) (Config, error) {
	out, err := c.run(ctx, "scontrol", "show", "config")
	var config Config
	for line := range strings.Lines(out) {
		if seconds, found := strings.CutPrefix(line, "Configuration data as of "); found {
			config.ReadAt = timeOf(seconds)
		}
		key, value, _ := strings.Cut(line, "=")
		switch strings.TrimSpace(key) {
		case "SLURM_CONF":
			config.SlurmConf = strings.TrimSpace(value)
		case "HASH_VAL":
			config.HasOtherText = strings.Contains(value, "Different")
		}
	}
	return config, err
}

// timeOf reads a time in seconds. Anything else, such as None, gives the zero time.
func timeOf(seconds string) time.Time {
	number, err := strconv.ParseInt(strings.TrimSpace(seconds), 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(number, 0)
}

// Node is what the controller holds for a node.
type Node struct {
	Name, Gres           string
	Features, Partitions []string
	// State is the base state, such as IDLE, and Flags are what follows it, such as DRAIN.
	State  string
	Flags  []string
	Reason string
	// StartedAt is when slurmd started. It is zero until the node has registered.
	StartedAt time.Time
}

// Nodes returns some nodes, or with no names, all of them.
func (c Client) Nodes(ctx context.Context, names ...string) ([]Node, error) {
	args := []string{"--all", "--oneliner", "show", "nodes"}
	if len(names) > 0 {
		args = append(args, hostlist.Compress(names))
	}
	out, err := c.run(ctx, "scontrol", args...)
	var nodes []Node
	for line := range strings.Lines(out) {
		if strings.HasPrefix(line, "NodeName=") {
			nodes = append(nodes, parseNode(line))
		}
	}
	return nodes, err
}

func parseNode(line string) Node {
	state := strings.Split(valueIn(line, "State"), "+")
	node := Node{
		Name:       valueIn(line, "NodeName"),
		Gres:       valueIn(line, "Gres"),
		Features:   slurm.Items(valueIn(line, "AvailableFeatures")),
		Partitions: slurm.Items(valueIn(line, "Partitions")),
		State:      state[0],
		Flags:      state[1:],
		StartedAt:  timeOf(valueIn(line, "SlurmdStartTime")),
	}
	// The reason may have spaces. It ends where Slurm says who gave it.
	if _, rest, found := strings.Cut(line, " Reason="); found {
		reason, _, _ := strings.Cut(rest, " [")
		node.Reason = strings.TrimSpace(reason)
	}
	return node
}

// valueIn returns the first value of a key, since free text, which may look like keys, comes last on a line.
func valueIn(line, key string) string {
	for word := range strings.FieldsSeq(line) {
		if value, found := strings.CutPrefix(word, key+"="); found && value != "(null)" {
			return value
		} else if found {
			break
		}
	}
	return ""
}

// Partition is a partition as the controller has it.
type Partition struct {
	Name string
	IsUp bool
	// Tier is its PriorityTier. A job in a higher one can preempt jobs in a lower one.
	Tier int
}

// Partitions returns all partitions, the hidden ones too.
func (c Client) Partitions(ctx context.Context) ([]Partition, error) {
	out, err := c.run(ctx, "scontrol", "--all", "--oneliner", "show", "partitions")
	var partitions []Partition
	for line := range strings.Lines(out) {
		tier, _ := strconv.Atoi(valueIn(line, "PriorityTier"))
		if name := valueIn(line, "PartitionName"); name != "" {
			partitions = append(partitions, Partition{Name: name, IsUp: valueIn(line, "State") == "UP", Tier: tier})
		}
	}
	return partitions, err
}
