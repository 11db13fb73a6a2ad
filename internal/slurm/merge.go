package slurm

import (
	"slices"
	"strings"
)

// merge fits one name's lines to Gres=, as Slurm's _merge_gres does. The types in
// Gres= set the order, and each takes lines until its count is reached. An untyped
// entry takes any line, and drops the line's type.
func (n *Node) merge(name string, flags map[*GresLine]Flags) []Record {
	lines := n.LinesOf(name)
	unused := make([]Record, len(lines))
	for i, line := range lines {
		unused[i] = line.Record()
		unused[i].Flags = flags[line]
		unused[i].Count = n.AmountOf(line)
	}
	merged := make([]Record, 0, len(lines))
	for _, entry := range n.Wanted.Of(name) {
		fits := func(r Record) bool {
			return entry.Type == "" || strings.EqualFold(r.Type, entry.Type) ||
				n.CountsPerGPU(r.Line) && containsType(entry.Type, r.Line)
		}
		for entry.Count > 0 {
			i := slices.IndexFunc(unused, fits)
			if i < 0 {
				merged = append(merged, Record{Type: entry.Type, Count: entry.Count, Flags: DefaultEnv})
				break
			}
			record := unused[i]
			unused = slices.Delete(unused, i, i+1)
			if record.Count > entry.Count {
				var rest Record
				record, rest = record.cut(entry.Count)
				n.Surplus = append(n.Surplus, rest)
			}
			if entry.Type == "" {
				record.Type = ""
			}
			merged = append(merged, record)
			entry.Count -= record.Count
		}
	}
	n.Surplus = append(n.Surplus, unused...)
	return merged
}

// CountsPerGPU reports whether a share line's Count= is for each GPU whose type contains the line's.
func (n *Node) CountsPerGPU(line *GresLine) bool {
	return line != nil && IsShare(strings.ToLower(line.Name)) && line.Type != "" && line.Files == nil &&
		n.Version.Has(CountsSharesPerGPU)
}

func containsType(gpuType string, line *GresLine) bool {
	return strings.Contains(strings.ToLower(gpuType), strings.ToLower(line.Type))
}

// AmountOf returns how much one line gives this node.
func (n *Node) AmountOf(line *GresLine) (amount uint64) {
	if !n.CountsPerGPU(line) {
		return line.Amount()
	}
	for _, entry := range n.Def.Offers.Of(GPU) {
		if containsType(entry.Type, line) || entry.Type == "" {
			amount += line.Amount() * entry.Count
		}
	}
	return amount
}

// TotalOf returns how much some lines give this node.
func (n *Node) TotalOf(lines []*GresLine) (total uint64) {
	for _, line := range lines {
		total += n.AmountOf(line)
	}
	return total
}

// Record returns what the line says by itself.
func (l *GresLine) Record() Record {
	return Record{
		Line:     l,
		Type:     l.Type,
		Count:    l.Amount(),
		Files:    l.Files,
		Multiple: l.Multiple,
		Cores:    l.Cores,
		Links:    ParseLinks(l.Links),
	}
}

// cut divides a record into one of the given count and the rest.
func (r Record) cut(count uint64) (first, rest Record) {
	first, rest = r, r
	first.Count = count
	rest.Count = r.Count - count
	if !r.Multiple && uint64(len(r.Files)) > count {
		first.Files = r.Files[:count]
		rest.Files = r.Files[count:]
	}
	return first, rest
}

// Split returns a record for each device that the records' files stand for.
func Split(records []Record) []Record {
	split := make([]Record, 0, len(records))
	for _, record := range records {
		if record.Multiple {
			split = append(split, record)
			continue
		}
		for i := range record.Files {
			one := record
			one.Files = record.Files[i : i+1]
			one.Count = record.Count / uint64(len(record.Files))
			split = append(split, one)
		}
	}
	return split
}

// byFile returns a record for each file, as if each were a device.
func byFile(records []Record) []Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Multiple = false
		records[i].Count = uint64(len(records[i].Files))
	}
	return Split(records)
}

// Total returns the sum of the records' counts.
func Total(records []Record) (total uint64) {
	for _, record := range records {
		total += record.Count
	}
	return total
}

// tieShares returns a share record for each GPU, with that GPU's type, as Slurm's
// gres_c_s_init_share_devices does. Shares of any other file are lost.
func (n *Node) tieShares(shares, gpus []Record) []Record {
	isLoneTotal := len(shares) == 1 && shares[0].Files == nil
	var tied []Record
	if isLoneTotal && !n.CountsPerGPU(shares[0].Line) {
		tied = spreadEvenly(shares[0], len(gpus))
	} else {
		tied = matchByFile(shares, gpus)
	}
	for i, gpu := range gpus {
		isForType := func(r Record) bool {
			return n.CountsPerGPU(r.Line) && (gpu.Type == "" || containsType(gpu.Type, r.Line))
		}
		if k := slices.IndexFunc(shares, isForType); k >= 0 && tied[i].Line == nil {
			tied[i] = shares[k]
			tied[i].Count = shares[k].Line.Amount()
		}
		tied[i].Type = gpu.Type
		tied[i].Files = gpu.Files
		tied[i].Multiple = gpu.Multiple
		tied[i].Links = nil
		if gpu.Cores != "" || isLoneTotal {
			tied[i].Cores = gpu.Cores
		}
	}
	if Total(tied) == 0 {
		return nil
	}
	return tied
}

// Spread divides a total of shares among GPUs. The last ones get what does not divide.
func Spread(total uint64, gpus int) []uint64 {
	counts := make([]uint64, gpus)
	for i := range counts {
		counts[i] = total / uint64(gpus-i)
		total -= counts[i]
	}
	return counts
}

func spreadEvenly(total Record, gpus int) []Record {
	parts := make([]Record, gpus)
	for i, count := range Spread(total.Count, gpus) {
		parts[i] = total
		parts[i].Count = count
	}
	return parts
}

func matchByFile(shares, gpus []Record) []Record {
	var unused []Record
	for _, share := range shares {
		share.Multiple = false
		unused = append(unused, Split([]Record{share})...)
	}
	matched := make([]Record, len(gpus))
	for i, gpu := range gpus {
		match := slices.IndexFunc(unused, func(share Record) bool { return slices.Equal(share.Files, gpu.Files) })
		if match >= 0 {
			matched[i] = unused[match]
			unused = slices.Delete(unused, match, match+1)
		}
	}
	return matched
}
