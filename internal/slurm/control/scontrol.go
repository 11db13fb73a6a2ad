package control

import (
	"context"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/slurm"
)

// Config is what the controller says of its configuration.
type Config struct {
	// SlurmConf is the file that the controller reads, and ReadAt is when it last did.
	SlurmConf string
	ReadAt    time.Time
	// Version is zero if gresgen cannot read it.
	Version slurm.Version
	// HasOtherText says that the client's slurm.conf is not the text that the controller has read.
	HasOtherText bool
	// PreemptType is "" if no job is ever preempted.
	PreemptType, PreemptMode string
	// ReturnsDownNodes says that a node that is DOWN goes back into service whenever its slurmd answers.
	ReturnsDownNodes bool
	// AllowsOverTime says that jobs may run past their time limits.
	AllowsOverTime bool
	// IsPrimaryDown says that a backup controller has given the answer.
	IsPrimaryDown bool
	// RunningBackups are the hosts of the backup controllers that answer.
	RunningBackups []string
	Fields         Fields
}

// Config asks the controller for its configuration.
func (c Client) Config(ctx context.Context) (Config, error) {
	out, err := c.run(ctx, "scontrol", "show", "config")
	config := Config{Fields: Fields{}}
	for line := range strings.Lines(out) {
		if seconds, found := strings.CutPrefix(line, "Configuration data as of "); found {
			config.ReadAt = timeOf(seconds)
		}
		if host, isUp := controllerIn(line, "backup"); isUp {
			config.RunningBackups = append(config.RunningBackups, host)
		}
		if host, isUp := controllerIn(line, "primary"); host != "" {
			config.IsPrimaryDown = !isUp
		}
		key, value, _ := strings.Cut(line, "=")
		value = strings.TrimSpace(value)
		key = strings.TrimSpace(key)
		config.Fields[key] = strings.TrimPrefix(value, none)
		switch key {
		case "SLURM_CONF":
			config.SlurmConf = value
		case "SLURM_VERSION":
			config.Version, _ = slurm.ParseVersion(value)
		case "HASH_VAL":
			config.HasOtherText = strings.Contains(value, "Different")
		case "PreemptType":
			if value != "preempt/none" && value != none {
				config.PreemptType = value
			}
		case "PreemptMode":
			config.PreemptMode = value
		case "OverTimeLimit":
			config.AllowsOverTime = !strings.HasPrefix(value, "0")
		case "ReturnToService":
			config.ReturnsDownNodes = value == "2"
		}
	}
	return config, err
}

// controllerIn reads a line such as "Slurmctld(backup1) at spare is UP".
func controllerIn(line, role string) (host string, isUp bool) {
	words := strings.Fields(line)
	if len(words) < 5 || !strings.HasPrefix(words[0], "Slurmctld("+role) {
		return "", false
	}
	return words[2], words[4] == "UP"
}

// PrimaryAnswers reports whether the primary controller is up.
func (c Client) PrimaryAnswers(ctx context.Context) bool {
	// The command fails if any backup is down.
	out, _ := c.run(ctx, "scontrol", "ping")
	_, isUp := controllerIn(out, "primary")
	return isUp
}

// timeOf reads a time in seconds. Anything else, such as None, gives the zero time.
func timeOf(seconds string) time.Time {
	number, err := strconv.ParseInt(strings.TrimSpace(seconds), 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(number, 0)
}

// none is what scontrol prints for a value that is not set.
const none = "(null)"

// Fields are the values on one line of scontrol's, by their keys.
type Fields map[string]string

// fieldsOf keeps the first value of a key, since free text, which may look like keys, comes last on a line.
func fieldsOf(line string) Fields {
	fields := make(Fields, 48)
	for word := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(word, "=")
		if _, isKnown := fields[key]; !isKnown {
			fields[key] = strings.TrimPrefix(value, none)
		}
	}
	return fields
}

func (f Fields) number(key string) int {
	number, _ := strconv.Atoi(f[key])
	return number
}

// Partition is a partition as the controller has it.
type Partition struct {
	Name string
	IsUp bool
	// Tier is its PriorityTier. A job in a higher one can preempt jobs in a lower one.
	Tier   int
	Fields Fields
}

// AllowsOverTime reports whether the partition's jobs may run past their time limits.
func (p Partition) AllowsOverTime(config Config) bool {
	if own := p.Fields["OverTimeLimit"]; own != "" && own != "NONE" {
		return own != "0"
	}
	return config.AllowsOverTime
}

// Partitions returns all partitions, the hidden ones too.
func (c Client) Partitions(ctx context.Context) ([]Partition, error) {
	out, err := c.run(ctx, "scontrol", "--all", "--oneliner", "show", "partitions")
	var partitions []Partition
	for line := range strings.Lines(out) {
		fields := fieldsOf(line)
		if name := fields["PartitionName"]; name != "" {
			partition := Partition{Name: name, IsUp: fields["State"] == "UP", Tier: fields.number("PriorityTier"), Fields: fields}
			partitions = append(partitions, partition)
		}
	}
	return partitions, err
}
