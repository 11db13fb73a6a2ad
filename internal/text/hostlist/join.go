package hostlist

import (
	"slices"
	"strings"

	"gresgen/internal/text"
)

// Join writes names as a list that Expand gives back in the same order. With
// suffixes, text may follow the brackets, as in gpu[1-4]-ib. Older releases of
// Slurm cannot read that form, so ask for it only where a site already uses it.
func Join(names []string, suffixes bool) string {
	var patterns []string
	for len(names) > 0 {
		first, suffix := cutSuffix(names, suffixes)
		run := []numbered{first}
		for _, name := range names[1:] {
			stem, sameSuffix := strings.CutSuffix(name, suffix)
			next := splitNumber(stem)
			if !sameSuffix || first.digits == "" || next.digits == "" || next.prefix != first.prefix {
				break
			}
			run = append(run, next)
		}
		if len(run) == 1 {
			patterns = append(patterns, names[0])
		} else {
			patterns = append(patterns, first.prefix+"["+ranges(run)+"]"+suffix)
		}
		names = names[len(run):]
	}
	return strings.Join(patterns, ",")
}

// cutSuffix splits the first name after the number in which it differs from the second.
func cutSuffix(names []string, suffixes bool) (stem numbered, suffix string) {
	name := names[0]
	if suffixes && len(names) > 1 {
		end := 0
		for end < min(len(name), len(names[1])) && name[end] == names[1][end] {
			end++
		}
		suffix = strings.TrimLeft(name[end:], "0123456789")
	}
	return splitNumber(strings.TrimSuffix(name, suffix)), suffix
}

// HasSuffixes reports whether a list has text after a pair of brackets.
func HasSuffixes(list string) bool {
	return slices.ContainsFunc(strings.Split(list, "]")[1:], func(after string) bool {
		return after != "" && after[0] != ',' && !strings.Contains(after, "[")
	})
}

// item matches one of a hostlist's parts, between commas outside brackets.
var item = text.LazyRegexp(`(?:[^,\s\[]|\[[^\]]*\])+`)

// AddBeside adds the names that a list lacks, if it has a neighbor. They join a part of the list
// that has their prefix, or else follow the neighbor's part. The other parts stay as they are.
func AddBeside(list, neighbor string, names []string) string {
	present, _ := Expand(list)
	isPresent := Set(present)
	var byPrefix Groups[string]
	for _, name := range Sorted(names) {
		if isPresent[neighbor] && !isPresent[name] {
			byPrefix.Add(splitNumber(name).prefix, name)
		}
	}
	for _, added := range byPrefix.All() {
		list = addToPart(list, neighbor, added)
	}
	return list
}

func addToPart(list, neighbor string, names []string) string {
	afterNeighbor := 0
	for _, part := range item().FindAllStringIndex(list, -1) {
		members, _ := Expand(list[part[0]:part[1]])
		if joined := Compress(slices.Concat(members, names)); len(item().FindAllString(joined, 2)) == 1 {
			return list[:part[0]] + joined + list[part[1]:]
		}
		if slices.Contains(members, neighbor) {
			afterNeighbor = part[1]
		}
	}
	return list[:afterNeighbor] + "," + Compress(names) + list[afterNeighbor:]
}
