package generator

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

const countOnly = "CountOnly"

// Attr is a no_consume GRES, by which jobs ask for a node whose GPUs have at
// least so much of something.
type Attr struct {
	// Origin names the attribute in messages: a flag, or a file and line.
	Origin string
	name   string
	// fact is empty for a literal.
	fact    string
	literal uint64
}

// facts gives a device's value for each fact, or 0, and a literal in its place.
var facts = map[string]struct {
	of      func(*device) uint64
	example string
}{
	"memory":     {func(d *device) uint64 { return uint64(d.MemoryGiB) << 30 }, "48G"},
	"cuda-cores": {func(d *device) uint64 { return uint64(d.CUDACores) }, "4096"},
}

// ParseAttr reads NAME=memory, NAME=cuda-cores or NAME=AMOUNT.
func ParseAttr(s string) (Attr, error) {
	name, value, found := strings.Cut(s, "=")
	if !found {
		return Attr{}, fmt.Errorf("write NAME=VALUE, such as vram=memory")
	}
	attr := Attr{Origin: s, name: strings.Trim(name, " ")}
	if err := validateGresName(attr.name); err != nil {
		return Attr{}, err
	}
	if strings.EqualFold(attr.name, "nic") {
		return Attr{}, fmt.Errorf("the name nic is reserved for devices; choose another")
	}
	value = strings.Trim(value, " ")
	if _, ok := facts[strings.ToLower(value)]; ok {
		attr.fact = strings.ToLower(value)
		return attr, nil
	}
	// A literal is read as Slurm reads the job's request, so that the two agree.
	if attr.literal, _ = slurm.ParseCount(value); attr.literal == 0 || attr.literal > 1<<50 {
		return Attr{}, fmt.Errorf("the value %s must be memory, cuda-cores, or a whole amount from 1 to 1P such as 48G", text.Quote(value))
	}
	return attr, nil
}

func (n *nodePlan) addAttrs() error {
	for i, attr := range n.policy.Attrs {
		replaced := slices.ContainsFunc(n.policy.Attrs[i+1:], func(later Attr) bool { return later.name == attr.name })
		if replaced || len(n.scheduled) == 0 {
			continue
		}
		value := attr.literal
		if attr.fact != "" {
			var err error
			if value, err = n.smallest(attr); err != nil {
				return err
			}
		}
		n.add(Line{Name: attr.name, Count: slurm.FormatCount(value), Flags: countOnly}, value)
	}
	return nil
}

// smallest returns the value that holds whichever device a job is given.
func (n *nodePlan) smallest(attr Attr) (uint64, error) {
	fact := facts[attr.fact]
	values := make([]uint64, len(n.scheduled))
	for i, d := range n.scheduled {
		if values[i] = fact.of(d); values[i] == 0 {
			return 0, fmt.Errorf("%s: %s does not report its %s; give a literal value instead, such as --attr %s=%s",
				attr.Origin, d.source, attr.fact, attr.name, fact.example)
		}
	}
	least, most := slices.Min(values), slices.Max(values)
	if least != most {
		n.warn("%s: the devices differ, from %s to %s, and the node offers the smallest; jobs can ask for a larger one by type",
			attr.Origin, slurm.FormatCount(least), slurm.FormatCount(most))
	}
	return least, nil
}
