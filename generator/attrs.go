package generator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/gpu/gpuname"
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
	// fact is nil for a literal.
	fact    *gpuname.Fact
	literal uint64
	// comment is for the line of a literal.
	comment string
}

// FixedAttr returns an attribute with a known amount. The comment goes on its line, and may be empty.
func FixedAttr(name string, amount uint64, comment string) Attr {
	return Attr{Origin: name, name: name, literal: amount, comment: text.Line(comment)}
}

// ParseAttr reads NAME=memory, NAME=nominal-memory, NAME=cuda-cores or NAME=AMOUNT.
func ParseAttr(s string) (Attr, error) {
	name, value, found := strings.Cut(s, "=")
	if !found {
		return Attr{}, errors.New("write NAME=VALUE, such as vram=nominal-memory")
	}
	attr := Attr{Origin: s, name: strings.Trim(name, " ")}
	if err := validateGresName(attr.name); err != nil {
		return Attr{}, err
	}
	if strings.EqualFold(attr.name, slurm.NIC) {
		return Attr{}, errors.New("the name nic is reserved for devices; choose another")
	}
	value = strings.Trim(value, " ")
	if i := slices.IndexFunc(gpuname.Facts, func(f *gpuname.Fact) bool { return strings.EqualFold(f.Name, value) }); i >= 0 {
		attr.fact = gpuname.Facts[i]
		return attr, nil
	}
	// A literal is read as Slurm reads the job's request, so that the two agree.
	attr.literal, _ = slurm.ParseCount(value)
	if attr.literal == 0 || attr.literal > 1<<50 {
		const problem = "the value %s must be memory, nominal-memory, cuda-cores, or a whole amount from 1 to 1P such as 48G"
		return Attr{}, fmt.Errorf(problem, text.Quote(value))
	}
	return attr, nil
}

func (n *nodePlan) addAttrs() error {
	for i, attr := range n.policy.Attrs {
		replaced := slices.ContainsFunc(n.policy.Attrs[i+1:], func(later Attr) bool { return later.name == attr.name })
		if replaced || len(n.scheduled) == 0 {
			continue
		}
		line := Line{Name: attr.name, Flags: countOnly, Comment: attr.comment}
		value := attr.literal
		if attr.fact != nil {
			var err error
			value, err = n.smallest(attr)
			if err != nil {
				return err
			}
			line.Comment = attr.fact.Comment
		}
		line.Count = slurm.FormatCount(value)
		n.add(line, value)
	}
	return nil
}

// smallest returns the value that is true whichever device a job is given.
func (n *nodePlan) smallest(attr Attr) (uint64, error) {
	values := make([]uint64, len(n.scheduled))
	for i, d := range n.scheduled {
		values[i] = attr.fact.Of(d.source)
		if values[i] == 0 {
			return 0, fmt.Errorf("%s: %s does not report its %s; give a literal value instead, such as --attr %s=%s",
				attr.Origin, d.source, attr.fact.Name, attr.name, attr.fact.Example)
		}
	}
	least := slices.Min(values)
	if most := slices.Max(values); most != least {
		n.warn("%s: the devices differ, from %s to %s, and the node offers the smallest; "+
			"jobs can ask for a larger one by type", attr.Origin, slurm.FormatCount(least), slurm.FormatCount(most))
	}
	return least, nil
}
