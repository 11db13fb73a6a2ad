package slurm

import (
	"regexp"
	"slices"
	"strings"
)

// Gres is the value of a node's Gres=: an entry for each name and type.
type Gres []GresEntry

// GresEntry is one NAME[:TYPE][:no_consume]:COUNT.
type GresEntry struct {
	Name, Type string
	NoConsume  bool
	Count      uint64
}

// Add counts an entry in. One whose name and type are there already adds to
// that entry, and keeps its place.
func (g *Gres) Add(entry GresEntry) {
	i := slices.IndexFunc(*g, func(e GresEntry) bool { return e.Name == entry.Name && ID(e.Type) == ID(entry.Type) })
	if i < 0 {
		*g = append(*g, entry)
	} else {
		(*g)[i].Count += entry.Count
	}
}

// Of returns the entries of one name.
func (g Gres) Of(name string) Gres {
	return slices.DeleteFunc(slices.Clone(g), func(e GresEntry) bool { return e.Name != name })
}

// Names returns the names, each once.
func (g Gres) Names() []string {
	var names []string
	for _, e := range g {
		if !slices.Contains(names, e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// Total returns the sum of the counts.
func (g Gres) Total() (total uint64) {
	for _, e := range g {
		total += e.Count
	}
	return total
}

// Typed reports whether any entry has a type.
func (g Gres) Typed() bool {
	return slices.ContainsFunc(g, func(e GresEntry) bool { return e.Type != "" })
}

func (g Gres) String() string {
	var out strings.Builder
	for i, e := range g {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(e.Name)
		if e.Type != "" {
			out.WriteString(":" + e.Type)
		}
		if e.NoConsume {
			out.WriteString(":no_consume")
		}
		out.WriteString(":" + FormatCount(e.Count))
	}
	return out.String()
}

// socketSuffix is what scontrol shows after a count. Slurm drops it on reading.
var socketSuffix = regexp.MustCompile(`\(S:[\d,-]*\)`)

// ParseGres reads Gres= as Slurm does. It also returns the entries that Slurm
// reads otherwise than they look: it cuts one at a bracket, and at one with a
// bad count it stops reading that name.
func ParseGres(value string) (gres Gres, misread []string) {
	stopped := map[string]bool{}
	for token := range strings.SplitSeq(socketSuffix.ReplaceAllString(value, ""), ",") {
		name, rest, hasMore := strings.Cut(token, ":")
		if token == "" || stopped[name] {
			continue
		}
		if !hasMore {
			gres = append(slices.DeleteFunc(gres, func(e GresEntry) bool { return e.Name == name && e.Type == "" }), GresEntry{Name: name, Count: 1})
			stopped[name] = true
			continue
		}
		odd := false
		if i := strings.LastIndexByte(rest, '('); i >= 0 {
			rest, odd = rest[:i], true
		}
		entry, fields := GresEntry{Name: name, Count: 1}, strings.Split(rest, ":")
		if last := fields[len(fields)-1]; last != "" && '0' <= last[0] && last[0] <= '9' {
			var ok bool
			if entry.Count, ok = ParseCount(last); !ok {
				misread, stopped[name] = append(misread, token), true
				continue
			}
			fields = fields[:len(fields)-1]
		}
		var types []string
		for _, field := range fields {
			if strings.EqualFold(field, "no_consume") {
				entry.NoConsume = true
			} else if field != "" {
				types = append(types, field)
			}
		}
		if len(types) == 0 {
			gres.Add(entry)
		}
		for _, entry.Type = range types {
			gres.Add(entry)
		}
		if odd || len(types) > 1 {
			misread = append(misread, token)
		}
	}
	return gres, misread
}

// Implied returns the Gres= that takes all of a node's lines, in their order.
func Implied(lines []*GresLine) Gres {
	var gres Gres
	for _, line := range inSlurmOrder(lines) {
		gres.Add(GresEntry{Name: line.Name, Type: line.Type, Count: line.amount()})
	}
	return gres
}

// inSlurmOrder returns the lines that define a GRES. Slurm reads those without
// NodeName= first.
func inSlurmOrder(lines []*GresLine) []*GresLine {
	ordered := make([]*GresLine, 0, len(lines))
	for _, scoped := range []bool{false, true} {
		for _, line := range lines {
			if line.Scoped == scoped && line.Name != "" {
				ordered = append(ordered, line)
			}
		}
	}
	return ordered
}
