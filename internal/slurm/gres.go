package slurm

import (
	"slices"
	"strings"

	"gresgen/internal/text"
)

// Gres is the value of a node's Gres=: an entry for each name and type.
type Gres []GresEntry

// GresEntry is one NAME[:TYPE][:no_consume]:COUNT.
type GresEntry struct {
	Name, Type string
	NoConsume  bool
	Count      uint64
}

// SameKey reports whether Slurm counts two entries together.
func (e GresEntry) SameKey(other GresEntry) bool {
	return e.Name == other.Name && ID(e.Type) == ID(other.Type)
}

// TRES returns the name under which accounting knows the entry, such as gres/gpu:a100.
func (e GresEntry) TRES() string { return strings.TrimSuffix("gres/"+e.Name+":"+e.Type, ":") }

// Add counts an entry in. One whose name and type are there already adds to
// that entry, and keeps its place.
func (g *Gres) Add(entry GresEntry) {
	i := slices.IndexFunc(*g, entry.SameKey)
	if i < 0 {
		*g = append(*g, entry)
	} else {
		(*g)[i].Count += entry.Count
	}
}

// Of returns the entries of one name.
func (g Gres) Of(name string) Gres {
	var entries Gres
	for _, entry := range g {
		if entry.Name == name {
			entries = append(entries, entry)
		}
	}
	return entries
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

// NameList returns the names as the value of GresTypes=.
func (g Gres) NameList() string { return strings.Join(g.Names(), ",") }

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

// Sorted returns the entries with a count, in an order that does not depend on how they were written.
func (g Gres) Sorted() Gres {
	sorted := slices.DeleteFunc(slices.Clone(g), func(e GresEntry) bool { return e.Count == 0 })
	slices.SortFunc(sorted, func(a, b GresEntry) int { return strings.Compare(a.Name+":"+a.Type, b.Name+":"+b.Type) })
	return sorted
}

// socketSuffix is what scontrol shows after a count. Slurm drops it on reading.
var socketSuffix = text.LazyRegexp(`\(S:[\d,-]*\)`)

// GresTokens cuts Gres= into the text of its entries.
func GresTokens(value string) []string {
	if strings.Contains(value, "(") {
		value = socketSuffix().ReplaceAllString(value, "")
	}
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}

// ParseGres reads Gres= as Slurm's _get_gres_cnt does. It also returns the entries
// that Slurm reads differently from how they look.
func ParseGres(value string) (gres Gres, misread []string) {
	// After a bare name or a bad count, Slurm reads no more entries of that name.
	var finished []string
	for _, token := range GresTokens(value) {
		name, rest, hasMore := strings.Cut(token, ":")
		if slices.Contains(finished, name) {
			continue
		}
		if !hasMore {
			bare := GresEntry{Name: name, Count: 1}
			gres = append(slices.DeleteFunc(gres, bare.SameKey), bare)
			finished = append(finished, name)
			continue
		}
		entries := parseGresEntry(name, rest)
		for _, entry := range entries {
			gres.Add(entry)
		}
		if len(entries) == 0 {
			finished = append(finished, name)
		}
		if len(entries) != 1 || strings.Contains(rest, "(") {
			misread = append(misread, token)
		}
	}
	return gres, misread
}

// parseGresEntry reads what follows the name. It gives no entry for a bad count,
// and one for each field that Slurm takes for a type.
func parseGresEntry(name, rest string) []GresEntry {
	if bracket := strings.LastIndexByte(rest, '('); bracket >= 0 {
		rest = rest[:bracket]
	}
	entry := GresEntry{Name: name, Count: 1}
	fields := strings.Split(rest, ":")
	if last := fields[len(fields)-1]; StartsWithDigit(last) {
		count, ok := ParseCount(last)
		if !ok {
			return nil
		}
		entry.Count = count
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
		return []GresEntry{entry}
	}
	var entries []GresEntry
	for _, typ := range types {
		entry.Type = typ
		entries = append(entries, entry)
	}
	return entries
}

// Implied returns the Gres= that offers all of a node's lines, in their order.
func Implied(lines []*GresLine) Gres {
	var gres Gres
	for _, line := range inSlurmOrder(lines) {
		gres.Add(GresEntry{Name: line.Name, Type: line.Type, Count: line.Amount()})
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

// SameAs reports whether two values mean the same. Only for GPUs does the order matter.
func (g Gres) SameAs(other Gres) bool {
	return slices.Equal(g.Sorted(), other.Sorted()) && slices.Equal(g.Of(GPU), other.Of(GPU))
}

// GPUTypes returns the type of each gpu entry that has a count. An entry without a type gives "".
func (g Gres) GPUTypes() (types []string) {
	for _, entry := range g {
		if entry.Name == GPU && entry.Count > 0 {
			types = append(types, entry.Type)
		}
	}
	return types
}
