package slurm

import (
	"slices"
	"strings"
)

// merge fits one name's lines to Gres=. Its types set the order, and each takes
// lines until its count is reached. An untyped entry takes any line, and drops
// the line's type.
func (n *Node) merge(name string, flags map[*GresLine]Flags) []Record {
	var pool, merged []Record
	for _, line := range n.LinesOf(name) {
		pool = append(pool, Record{
			Line: line, Type: line.Type, Count: line.amount(), Files: line.Files, Multiple: line.Multiple,
			Cores: line.Cores, Links: ParseLinks(line.Links), Flags: flags[line],
		})
	}
	for _, want := range n.Wanted.Of(name) {
		for want.Count > 0 {
			i := slices.IndexFunc(pool, func(r Record) bool { return want.Type == "" || strings.EqualFold(r.Type, want.Type) })
			if i < 0 {
				merged = append(merged, Record{Type: want.Type, Count: want.Count, Flags: DefaultEnv})
				break
			}
			record := pool[i]
			pool = slices.Delete(pool, i, i+1)
			if record.Count > want.Count {
				rest := record
				rest.Count, record.Count = record.Count-want.Count, want.Count
				if !record.Multiple && uint64(len(record.Files)) > want.Count {
					record.Files, rest.Files = record.Files[:want.Count], record.Files[want.Count:]
				}
				n.Surplus = append(n.Surplus, rest)
			}
			if want.Type == "" {
				record.Type = ""
			}
			merged = append(merged, record)
			want.Count -= record.Count
		}
	}
	n.Surplus = append(n.Surplus, pool...)
	return merged
}

// Split returns a record for each device that the records' files stand for.
func Split(records []Record) []Record {
	split := make([]Record, 0, len(records))
	for _, r := range records {
		if r.Multiple {
			split = append(split, r)
			continue
		}
		for i := range r.Files {
			one := r
			one.Files, one.Count = r.Files[i:i+1], r.Count/uint64(len(r.Files))
			split = append(split, one)
		}
	}
	return split
}

// byFile returns a record for each file, as if each were a device.
func byFile(records []Record) []Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Multiple, records[i].Count = false, uint64(len(records[i].Files))
	}
	return Split(records)
}

// Total returns the sum of the records' counts.
func Total(records []Record) (total uint64) {
	for _, r := range records {
		total += r.Count
	}
	return total
}

// tieShares returns a share record for each GPU, with that GPU's type. A lone
// total without File= is spread evenly. Shares of any other file are lost.
func tieShares(shares, gpus []Record) []Record {
	spread := len(shares) == 1 && shares[0].Files == nil
	var pool []Record
	var left uint64
	if spread {
		left = shares[0].Count
	} else {
		for _, share := range shares {
			share.Multiple = false
			pool = append(pool, Split([]Record{share})...)
		}
	}
	tied := make([]Record, len(gpus))
	for i, gpu := range gpus {
		if spread {
			tied[i] = shares[0]
			tied[i].Count = left / uint64(len(gpus)-i)
			left -= tied[i].Count
		} else if j := slices.IndexFunc(pool, func(r Record) bool { return slices.Equal(r.Files, gpu.Files) }); j >= 0 {
			tied[i] = pool[j]
			pool = slices.Delete(pool, j, j+1)
		}
		tied[i].Type, tied[i].Files, tied[i].Multiple, tied[i].Links = gpu.Type, gpu.Files, gpu.Multiple, nil
		if gpu.Cores != "" || spread {
			tied[i].Cores = gpu.Cores
		}
	}
	if Total(tied) == 0 {
		return nil
	}
	return tied
}
